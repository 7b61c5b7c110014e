//! The report as one page. The template escapes every value, and the script gets rows as JSON, which
//! it only ever sets as text.

use std::cmp::Reverse;
use std::time::SystemTime;

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};
use tabdelta_core::BoxError;

use crate::Entry;
use crate::review::{TableReport, grouped};

pub(crate) const START: &str = "<!doctype html>\n<!-- A tabdelta report -->";

pub(crate) fn render(entries: &[Entry]) -> Result<String, BoxError> {
    let tables = entries.iter().map(|Entry { name, outcome }| match outcome {
        Ok(report) => table(name, report),
        Err(problem) => json!({"name": name, "problem": problem}),
    });
    let tables: Vec<Value> = tables.collect();
    let page = json!({
        "start": START,
        "style": include_str!("page/report.css"),
        "script": include_str!("page/report.js"),
        "version": env!("CARGO_PKG_VERSION"),
        "made": humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace('T', " ").replace('Z', " UTC"),
        "unlike": tables.iter().filter(|table| table["is_same"] != true).count(),
        "tables": tables,
    });
    let mut templates = Environment::new();
    templates.add_filter("grouped", grouped);
    Ok(templates.render_named_str("report.html", include_str!("page/report.html"), Serde(page))?)
}

fn table(name: &str, report: &TableReport) -> Value {
    let summary = &report.summary;
    let mut changed = summary.changed_columns.clone().unwrap_or_default();
    changed.sort_by_key(|column| Reverse(column.rows));
    let data = json!({"columns": report.columns, "rows": report.rows, "pairs": report.pairs, "pairs_are_partial": report.pairs_are_partial});
    json!({
        "name": name,
        "summary": summary,
        "is_same": summary.is_same(),
        "old_rows": summary.counts.old_rows(),
        "new_rows": summary.counts.new_rows(),
        "changed": changed,
        "facts": report.facts(),
        "cap": report.cap(),
        "has_pairs": !report.pairs.is_empty(),
        "has_rows": !report.rows.is_empty(),
        // Without this one character, nothing can end the element that holds the data.
        "data": data.to_string().replace('<', "\\u003c"),
    })
}

//! The screens of a load and of its capture.

use chrono::{DateTime, SecondsFormat, Utc};
use indicatif::HumanBytes;
use tabdelta::{CaptureStatus, LoadSummary};

use super::summary::{counted, counts, details, facts, names, section};
use super::text::escaped;
use super::{HEADING, paint};

pub fn load(loaded: &LoadSummary) -> String {
    let changes = &loaded.changes;
    let leading = vec![
        ("from", escaped(&changes.new)),
        ("to", format!("{}{}", escaped(&changes.old), if loaded.created { " (new)" } else { "" })),
        ("mode", loaded.mode.to_string()),
        ("state", if loaded.used_state { "used in place of the table's rows" } else { "" }.into()),
        (
            "capture",
            if loaded.incremental { "only the keys that moved were compared" } else { "" }.into(),
        ),
        ("added columns", names(&loaded.added_columns)),
        ("target only", names(&loaded.target_only_columns)),
    ];
    let kept = if loaded.kept > 0 {
        format!(", {} kept that the source lacks", counted(loaded.kept, "row"))
    } else {
        String::new()
    };
    let plan: Vec<String> =
        loaded.plan.iter().filter(|_| loaded.dry_run).map(|sql| escaped(sql)).collect();
    let outcome = match loaded {
        LoadSummary { already_applied: true, .. } => "The table has these changes already.",
        LoadSummary { dry_run: true, .. } => "This was a dry run: nothing was changed.",
        _ if loaded.plan.is_empty() => "The table was up to date.",
        LoadSummary { verified: true, .. } => "Verified and committed.",
        _ => "Committed.",
    };
    let (facts, counts) = (facts(leading, changes), counts(&changes.counts));
    format!(
        "{facts}\n{counts}{kept}\n{}{}\n{}\n",
        details(changes),
        section("Plan", &plan),
        paint(HEADING, outcome)
    )
}

/// One round of `--follow`.
pub fn round(start: DateTime<Utc>, loaded: &LoadSummary) -> String {
    let line = format!(
        "{}  {}\n",
        start.to_rfc3339_opts(SecondsFormat::Secs, true),
        counts(&loaded.changes.counts)
    );
    let unfed =
        loaded.target_only_columns.iter().map(|name| format!("the source does not fill {name}"));
    unfed
        .chain(loaded.changes.notes.clone())
        .fold(line, |lines, note| format!("{lines}  {}\n", escaped(&note)))
}

pub fn capture(status: &CaptureStatus) -> String {
    let bytes = |bytes: Option<u64>| bytes.map(|bytes| HumanBytes(bytes).to_string());
    let lines = [
        ("name", status.name.clone()),
        ("state", Some(status.problem.clone().unwrap_or("ready".into()))),
        (
            "position",
            Some(
                if status.has_position {
                    "stored in the target"
                } else {
                    "none, so the next sync compares every row"
                }
                .into(),
            ),
        ),
        (
            "waiting",
            status.pending_entries.map(|rows| counted(rows, "row") + " of the change table"),
        ),
        ("lag", bytes(status.lag_bytes)),
        ("log held", bytes(status.held_bytes)),
    ];
    lines
        .into_iter()
        .filter_map(|(label, value)| Some(format!("{label:<10}{}\n", escaped(&value?))))
        .collect()
}

/// Some lines under the name of a job's entry.
pub fn entry(name: &str, lines: &str) -> String {
    lines.lines().fold(paint(HEADING, escaped(name)) + "\n", |all, line| format!("{all}  {line}\n"))
}

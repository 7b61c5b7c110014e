//! The screen that sums up a load.

use tabdelta::LoadSummary;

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

//! The table that ends a job.

use indicatif::HumanCount;
use tabdelta::{Counts, Outcome, Status};

use super::summary::section;
use super::text::{escaped, padded, widest};
use super::{DELETE, INSERT, QUIET, UPDATE, paint};

fn status(outcome: &Outcome) -> String {
    let name = serde_json::to_value(outcome.status).unwrap_or_default();
    name.as_str().unwrap_or_default().replace('_', " ")
}

pub fn finished(outcome: &Outcome) -> String {
    paint(QUIET, format!("{}: {}", escaped(&outcome.name), status(outcome)))
}

pub fn job(outcomes: &[Outcome]) -> String {
    let header = ["table", "result", "inserts", "updates", "deletes", "unchanged", "seconds"]
        .map(String::from);
    let row = |outcome: &Outcome| {
        let counts = outcome.counts().map(|Counts { inserts, updates, deletes, unchanged }| {
            [inserts, updates, deletes, unchanged]
        });
        let [a, b, c, d] = counts
            .map(|counts| counts.map(|count| HumanCount(count).to_string()))
            .unwrap_or_default();
        [
            escaped(&outcome.name),
            status(outcome),
            a,
            b,
            c,
            d,
            counts.map(|_| format!("{:.1}", outcome.seconds)).unwrap_or_default(),
        ]
    };
    let rows: Vec<[String; 7]> = [header].into_iter().chain(outcomes.iter().map(row)).collect();
    let widths: [usize; 7] =
        std::array::from_fn(|column| widest(rows.iter().map(|row| &row[column])));
    let styles = [QUIET].into_iter().chain(
        outcomes
            .iter()
            .map(|outcome| [INSERT, UPDATE, DELETE][usize::from(outcome.status.severity())]),
    );
    let lines = rows.iter().zip(styles).map(|(row, style)| {
        let numbers: String = (2..7)
            .map(|column| format!("  {:>width$}", row[column], width = widths[column]))
            .collect();
        let result =
            if numbers.trim().is_empty() { row[1].clone() } else { padded(&row[1], widths[1]) };
        format!("{}  {}{}\n", padded(&row[0], widths[0]), paint(style, result), numbers.trim_end())
    });
    let notes = outcomes.iter().flat_map(|outcome| {
        let skipped = outcome.error.iter().filter(|_| outcome.status == Status::Skipped).cloned();
        let own = outcome.summary.iter().flat_map(|summary| {
            let sides =
                [(&summary.schema.only_in_old, "OLD"), (&summary.schema.only_in_new, "NEW")];
            let one_sided = sides.into_iter().flat_map(|(names, side)| {
                names.iter().map(move |name| format!("{name} is only in {side}"))
            });
            one_sided.chain(summary.notes.clone())
        });
        let unfed = outcome
            .target_only_columns
            .iter()
            .map(|name| format!("the source does not fill {name}"));
        skipped.chain(unfed).chain(own).map(|note| escaped(&format!("{}: {note}", outcome.name)))
    });
    lines.collect::<String>() + &section("Notes", &notes.collect::<Vec<_>>())
}

//! `--follow`: a job that runs again and again, as a service.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};
use tabdelta::internal::{backoff, without_secrets};
use tabdelta::{Error, Progress, Summary};

use super::Failure;
use crate::{render, signals};

/// Where the lines of a service go. Each has the time.
#[derive(Clone, Copy)]
pub struct Journal {
    pub json: bool,
}

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn timed(lines: &str) -> String {
    let now = now();
    lines.lines().fold(String::new(), |all, line| all + &now + "  " + line + "\n")
}

/// A table is kept current whether or not anyone reads what is printed.
impl Journal {
    /// Prints one round: as a line of JSON, or as lines for people.
    pub fn round(self, mut outcome: Value, lag_seconds: f64, lines: &str) {
        outcome["time"] = now().into();
        outcome["lag_seconds"] = ((lag_seconds * 1e3).round() / 1e3).into();
        let text = if self.json { format!("{outcome}\n") } else { timed(lines) };
        let _ = write!(anstream::stdout(), "{text}");
    }

    pub fn trouble(self, lines: &str) {
        let _ = write!(anstream::stderr(), "{}", timed(lines));
    }
}

/// The remarks that have been made on a table, which later rounds do not repeat.
#[derive(Default)]
pub struct Remarks(Option<Vec<String>>);

impl Remarks {
    /// The lines for a table, which are none if it has neither changed nor anything new to say.
    pub fn lines(
        &mut self,
        name: &str,
        summary: &Summary,
        unfed: &[String],
        has_changed: bool,
    ) -> String {
        let unfed = unfed.iter().map(|column| format!("the source does not fill {column}"));
        let mut remarks: Vec<String> = unfed.chain(summary.notes.clone()).collect();
        let earlier = self.0.replace(remarks.clone());
        remarks.retain(|one| {
            one.starts_with("warning")
                || earlier.as_ref().is_none_or(|earlier| !earlier.contains(one))
        });
        match has_changed || earlier.is_none() || !remarks.is_empty() {
            true => render::round(name, &summary.counts, &remarks),
            false => String::new(),
        }
    }
}

/// Starts a round every `interval`, until a signal. A round is given the start of the last that
/// succeeded. If the very first fails, that is likely a mistake, and the end.
pub fn follow(
    interval: Duration,
    progress: &Arc<Progress>,
    journal: Journal,
    mut round: impl FnMut(Option<Instant>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    progress.listen(move |notice| journal.trouble(&render::notice(notice)));
    signals::attend(progress.clone())?;
    let (mut current_at, mut failures) = (None, 0);
    while progress.check().is_ok() {
        let start = Instant::now();
        progress.forget_effects();
        let pause = match (round(current_at), current_at) {
            (Ok(()), _) => {
                (current_at, failures) = (Some(start), 0);
                interval.saturating_sub(start.elapsed())
            }
            (Err(Failure::Job(Error::Cancelled)), _) => break,
            (Err(failure), None) => return Err(failure),
            (Err(failure), Some(since)) => {
                failures += 1;
                let (message, pause) = (failure.to_string(), backoff(failures, interval));
                journal
                    .trouble(&render::error(&format!("{message}\nThe next try is in {pause:?}.")));
                let outcome = json!({"error": without_secrets(&message)});
                journal.round(outcome, since.elapsed().as_secs_f64(), "");
                pause
            }
        };
        let _ = progress.sleep(pause);
    }
    Ok(())
}

//! `--follow`: a job that runs again and again.

use std::io::Write;
use std::time::{Duration, Instant};

use tabdelta::{Error, Progress};

use super::Failure;

/// Starts a round every `interval`, until one fails or returns `false`. A signal is a clean end.
pub fn follow(
    interval: Duration,
    progress: &Progress,
    mut round: impl FnMut(bool) -> Result<bool, Failure>,
) -> Result<(), Failure> {
    let mut is_first = true;
    while progress.check().is_ok() {
        let start = Instant::now();
        progress.forget_effects();
        match round(std::mem::take(&mut is_first)) {
            Ok(true) => {}
            Ok(false) | Err(Failure::Job(Error::Cancelled)) => break,
            Err(failure) => return Err(failure),
        }
        let _ = progress.sleep(interval.saturating_sub(start.elapsed()));
    }
    Ok(())
}

/// Prints one round: as a line of JSON, or as a screen.
pub fn report(outcome: &impl serde::Serialize, json: bool, screen: impl FnOnce() -> String) {
    let text = if json { format!("{}\n", serde_json::json!(outcome)) } else { screen() };
    // A table is kept current whether or not anyone reads this.
    let _ = write!(anstream::stdout(), "{text}");
}

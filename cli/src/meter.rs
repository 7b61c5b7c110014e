//! The progress bar.

use std::io::IsTerminal;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use tabdelta::Progress;

const REFRESH: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

/// Runs `job`, with a bar on standard error if that is a terminal.
pub fn while_running<T>(progress: &Progress, job: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return job();
    }
    std::thread::scope(|scope| {
        let (_running, ended) = channel::<()>();
        scope.spawn(move || {
            let bar = ProgressBar::new(STEPS);
            if let Ok(style) = ProgressStyle::with_template("{prefix:14} {bar:24} {wide_msg}") {
                bar.set_style(style);
            }
            while ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                draw(&bar, progress);
            }
            bar.finish_and_clear();
        });
        job()
    })
}

fn draw(bar: &ProgressBar, progress: &Progress) {
    let Some((stage, time)) = progress.stage() else { return };
    bar.update(|state| state.set_pos((progress.fraction().unwrap_or(0.0) * STEPS as f64) as u64));
    bar.set_prefix(stage.to_string());
    bar.set_message(match progress.rows() {
        0 => String::new(),
        rows => format!(
            "{} rows, {} rows/s",
            HumanCount(rows),
            HumanCount((rows as f64 / time.as_secs_f64()) as u64)
        ),
    });
}

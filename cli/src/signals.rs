//! Turns signals into a clean stop.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use tabdelta::{Error, Progress, Stage};

use crate::commands::Failure;

static RECEIVED: AtomicU8 = AtomicU8::new(0);

static SUCCEEDED: AtomicBool = AtomicBool::new(false);

/// How long a cancelled job has to clean up. A database may be deep in one statement, and it rolls
/// that back when the connection closes.
const GRACE: Duration = Duration::from_secs(3);

/// Cancels the job on the first signal, so that it can clean up, and exits on the second.
pub fn cancel_on_signal(progress: Arc<Progress>) -> Result<(), Failure> {
    watch(progress).map_err(|cause| Failure::Io { doing: "watch for signals", cause })
}

fn watch(progress: Arc<Progress>) -> std::io::Result<()> {
    // Catching SIGXFSZ turns a limit on file size into a write error like any other.
    // SIGHUP is left alone, because a handler would undo nohup.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            if RECEIVED.swap(signal as u8, Relaxed) != 0 {
                std::process::exit(exit_status().into());
            }
            progress.cancel();
            let progress = progress.clone();
            std::thread::spawn(move || {
                std::thread::sleep(GRACE);
                let is_concluding =
                    matches!(progress.stage(), Some((Stage::Commit | Stage::Publish, _)));
                if !is_concluding && !SUCCEEDED.load(Relaxed) {
                    let _ = writeln!(
                        anstream::stderr(),
                        "{}",
                        crate::render::error(&Error::Cancelled.to_string())
                    );
                    std::process::exit(exit_status().into());
                }
            });
        }
    })?;
    Ok(())
}

/// From here on, a signal can no longer mean that nothing was written.
pub fn job_succeeded() {
    SUCCEEDED.store(true, Relaxed);
}

/// The shell's status for the signal that was received.
pub fn exit_status() -> u8 {
    128 + RECEIVED.load(Relaxed)
}

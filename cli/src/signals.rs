//! Turns signals into a clean stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use tabdelta::Progress;

static RECEIVED: AtomicU8 = AtomicU8::new(0);

/// Cancels the job on the first signal, so that it can clean up, and exits on the second.
pub fn cancel_on_signal(progress: Arc<Progress>) -> std::io::Result<()> {
    // Catching SIGXFSZ turns a limit on file size into a write error like any other.
    // SIGHUP is left alone, because a handler would undo nohup.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            if RECEIVED.swap(signal as u8, Relaxed) != 0 {
                std::process::exit(exit_status().into());
            }
            progress.cancel();
        }
    })?;
    Ok(())
}

/// The shell's status for the signal that was received.
pub fn exit_status() -> u8 {
    128 + RECEIVED.load(Relaxed)
}

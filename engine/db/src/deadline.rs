//! Bounds a wait that a driver can't bound itself.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use crate::Result;

/// How long a login may take, unless the address says otherwise.
pub(crate) const LOGIN: Duration = Duration::from_secs(30);

/// Runs `work` on a thread of its own, and returns `None` if it takes longer than `limit`.
///
/// Neither the resolver nor the drivers can be interrupted, so late work is left to end by itself.
/// Its result is then dropped, which closes a connection.
pub(crate) fn within<T: Send + 'static>(
    limit: Option<Duration>,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    let Some(limit) = limit else { return Ok(Some(work())) };
    let (sender, receiver) = channel();
    let thread = std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    match receiver.recv_timeout(limit) {
        Ok(outcome) => Ok(Some(outcome)),
        Err(RecvTimeoutError::Timeout) => Ok(None),
        Err(RecvTimeoutError::Disconnected) => {
            thread.join().map_or_else(|panic| std::panic::resume_unwind(panic), |()| Ok(None))
        }
    }
}

/// The message for a login that `parameter` cut short.
pub(crate) fn too_slow(limit: Option<Duration>, parameter: &str) -> String {
    let seconds = limit.unwrap_or_default().as_secs();
    format!("the login timed out after {seconds} s; the URL's {parameter} sets this limit")
}

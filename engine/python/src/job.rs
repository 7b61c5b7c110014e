//! Runs a job without the GIL, stops it on Ctrl-C, and raises its errors.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::import_exception;
use pyo3::prelude::*;
use tabdelta::internal::catch_panic;
use tabdelta::{Error, Progress};

import_exception!(tabdelta.errors, TabdeltaError);
import_exception!(tabdelta.errors, OptionsError);
import_exception!(tabdelta.errors, ReadError);
import_exception!(tabdelta.errors, DuplicateKeyError);
import_exception!(tabdelta.errors, SchemaError);
import_exception!(tabdelta.errors, WriteError);
import_exception!(tabdelta.errors, LoadError);
import_exception!(tabdelta.errors, CommitError);

/// How often a wait looks for a signal.
const POLL: Duration = Duration::from_millis(50);

pub fn raise(error: Error) -> PyErr {
    let message = tabdelta::internal::without_secrets(&error.to_string());
    match error {
        Error::InvalidOptions(_)
        | Error::Sql { .. }
        | Error::WrongBase { .. }
        | Error::Failed { .. }
        | Error::NoKey { .. }
        | Error::NeedsTimezone { .. } => OptionsError::new_err(message),
        Error::Read { .. }
        | Error::BadValue { .. }
        | Error::Spelling { .. }
        | Error::ChangeSet { .. } => ReadError::new_err(message),
        Error::DuplicateKeys { .. } => DuplicateKeyError::new_err(message),
        Error::UnknownColumn { .. }
        | Error::RepeatedColumn { .. }
        | Error::AmbiguousColumn { .. }
        | Error::Incomparable { .. }
        | Error::DigestMismatch { .. } => SchemaError::new_err(message),
        Error::Write { .. } | Error::TempFile { .. } => WriteError::new_err(message),
        Error::Load { .. } => LoadError::new_err(message),
        Error::Commit { .. } => CommitError::new_err(message),
        Error::Unfinished { cause, .. } => match *cause {
            Error::Commit { .. } => CommitError::new_err(message),
            Error::Load { .. } => LoadError::new_err(message),
            _ => WriteError::new_err(message),
        },
        _ => TabdeltaError::new_err(message),
    }
}

/// Python handles signals only on its main thread, so the job gets another. After a signal it still
/// waits for the job to clean up, unless a second one comes.
pub fn run<T: Send + 'static>(
    python: Python<'_>,
    progress: &Progress,
    job: impl FnOnce() -> tabdelta::Result<T> + Send + 'static,
) -> PyResult<T> {
    let (sender, mut receiver) = channel();
    std::thread::Builder::new().spawn(move || {
        sender.send(catch_panic(job).unwrap_or_else(|panic| Err(Error::Internal(panic)))).is_ok()
    })?;
    let (notifier, notices) = channel();
    progress.listen(move |notice| drop(notifier.send(notice.to_string())));
    let mut interruption = None;
    let interrupted = |signal: PyErr| match progress.effects() {
        Some(effects) => signal
            .value(python)
            .setattr("args", (format!("too late: {effects}"),))
            .err()
            .unwrap_or(signal),
        None => signal,
    };
    // A signal may also be raised while a notice is logged.
    let attend = || {
        for notice in notices.try_iter() {
            let logger = python.import("logging")?.call_method1("getLogger", ("tabdelta",))?;
            logger.call_method1("warning", ("%s", notice))?;
        }
        python.check_signals()
    };
    loop {
        let waiting = &mut receiver;
        match (python.detach(move || waiting.recv_timeout(POLL)), interruption.take()) {
            (Err(RecvTimeoutError::Timeout), earlier) => match (attend(), earlier) {
                (Ok(()), earlier) => interruption = earlier,
                (Err(second), Some(_)) => return Err(interrupted(second)),
                (Err(first), None) => {
                    python.detach(|| progress.cancel());
                    interruption = Some(first);
                }
            },
            (_, Some(interruption)) => return Err(interrupted(interruption)),
            (ended, None) => return ended.unwrap_or(Err(Error::Cancelled)).map_err(raise),
        }
    }
}

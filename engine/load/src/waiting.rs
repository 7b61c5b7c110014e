//! Waiting for other clients without getting in their way.
//!
//! A request for a lock makes later requests queue behind it. So each try is short, and the waiting
//! happens between tries, when we ask for nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tabdelta_core::{BoxError, Error, Progress};

/// How long a wait lasts before a person is told of it.
const UNREMARKABLE: Duration = Duration::from_millis(900);

const LONGEST_TRY: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A failure that another try may well not meet.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    /// Another client holds a lock.
    #[error("another client holds a lock on it")]
    Busy,
    /// What was learnt of a table is no longer true.
    #[error("{0}")]
    Changed(&'static str),
    /// The same, for a table that can be read only together with others.
    #[error("it was rebuilt or altered after the job took its snapshot")]
    Outdated,
}

impl Setback {
    /// The setback that stopped a job, if one did, and the table that met it.
    pub fn behind(error: &Error) -> Option<(&Setback, &str)> {
        let (cause, table) = match error {
            Error::Read { table, error } => (&error.cause, &table.name),
            Error::Load { target, cause } => (cause, target),
            _ => return None,
        };
        Some((cause.downcast_ref()?, table))
    }

    /// Whether a step failed for a lock.
    pub fn is_busy(cause: &BoxError) -> bool {
        let setback = match cause.downcast_ref::<Error>() {
            Some(error) => Setback::behind(error).map(|(setback, _)| setback),
            None => cause.downcast_ref(),
        };
        matches!(setback, Some(Setback::Busy))
    }
}

/// How a job waits.
#[derive(Clone, Debug)]
pub struct Patience {
    /// The longest wait.
    pub limit: Duration,
    /// It hears of the wait, and can end it.
    pub progress: Arc<Progress>,
    /// Whether the job can let go of all that it holds, and start again.
    pub can_restart: bool,
    /// Whether it has done that because something changed.
    pub has_restarted: bool,
}

/// One wait, from its first try on.
pub struct Wait {
    since: Instant,
    /// The tries that have failed.
    pub tries: u32,
    is_announced: bool,
}

impl Default for Wait {
    fn default() -> Self {
        Wait { since: Instant::now(), tries: 0, is_announced: false }
    }
}

impl Wait {
    /// Pauses after a failed try at `what`. Fails once the wait is too long, or the job is cancelled.
    pub fn pause(&mut self, patience: &Patience, what: &str) -> Result<(), BoxError> {
        // Whatever came before the first try was work.
        if self.tries == 0 {
            self.since = self.since.max(Instant::now() - LONGEST_TRY);
        }
        let (waited, limit) = (self.since.elapsed(), patience.limit);
        let Some(left) = limit.checked_sub(waited) else {
            return Err(format!(
                "gave up after waiting {limit:?} for {what}; --lock-timeout allows longer"
            )
            .into());
        };
        let pause = (FIRST_PAUSE * 2u32.pow(self.tries.min(8))).min(LONGEST_PAUSE).min(left);
        if waited + pause > UNREMARKABLE && !std::mem::replace(&mut self.is_announced, true) {
            patience.progress.announce(&format!("waiting up to {limit:?} for {what}"));
        }
        self.tries += 1;
        Ok(patience.progress.sleep(pause)?)
    }
}

impl Patience {
    /// The default for [`Patience::limit`].
    pub const LIMIT: Duration = Duration::from_secs(600);

    /// Tries `step` until it is not [`Setback::Busy`]. It is given the number of earlier tries.
    pub fn persist<T>(
        &self,
        what: &str,
        mut step: impl FnMut(u32) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let mut wait = Wait::default();
        loop {
            match step(wait.tries) {
                Err(cause) if Setback::is_busy(&cause) => wait.pause(self, what)?,
                outcome => return outcome,
            }
        }
    }

    /// The same for a step that may be waiting for a client that waits for us. If the job can start
    /// again, which frees that client, it is left to do the waiting.
    pub fn persist_or_restart<T>(
        &self,
        what: &str,
        mut step: impl FnMut(u32) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        if self.can_restart { step(0) } else { self.persist(what, step) }
    }
}

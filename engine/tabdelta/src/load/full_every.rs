//! How often a sync that could take a shortcut compares every row all the same.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use crate::TimeTolerance;

/// How often a sync compares every row, although it has saved state or a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FullEvery {
    /// On every Nth run.
    Runs(NonZeroU32),
    /// On the first run after this long.
    Time(Duration),
    /// Only when there is no other way.
    Never,
}

impl FullEvery {
    /// The default with a capture.
    pub const WEEK: FullEvery = FullEvery::Time(Duration::from_secs(7 * 86_400));

    /// `runs` includes the last full comparison, which was at `compared_at`.
    pub(super) fn is_due(self, runs: u32, compared_at: u64) -> bool {
        match self {
            FullEvery::Runs(every) => runs >= every.get(),
            // A time far in the future came from a wrong clock.
            FullEvery::Time(every) => seconds_now().abs_diff(compared_at) >= every.as_secs(),
            FullEvery::Never => false,
        }
    }
}

/// The seconds since 1970.
pub(super) fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl FromStr for FullEvery {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text {
            _ if text.eq_ignore_ascii_case("never") => Some(FullEvery::Never),
            _ if text.ends_with(char::is_alphabetic) => {
                text.parse().ok().map(|TimeTolerance(time)| FullEvery::Time(time))
            }
            _ => text.parse().ok().map(FullEvery::Runs),
        };
        parsed.ok_or("it must be a number of runs such as 100, a time such as 12h or 7d, or never")
    }
}

//! How far a target has followed its source. It is stored in the target, as JSON.

use serde::{Deserialize, Serialize};

/// The version of the format that this release writes, and the newest that it reads.
const POSITION_VERSION: u32 = 1;

/// How far a target has followed its source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    format_version: u32,
    /// The name of its capture.
    #[serde(default)]
    pub(crate) capture: String,
    /// A hash of all that must stay the same in the source.
    pub(super) source: String,
    /// The same for the target and the rules.
    pub target: String,
    /// What tells the target's table from one that has taken its place. The load fills it in.
    #[serde(default)]
    pub stamp: String,
    /// The target's live rows.
    pub rows: u64,
    /// The runs since the last full comparison, that one included.
    pub runs: u32,
    /// When that comparison began, in seconds from 1970.
    #[serde(default)]
    pub compared_at: u64,
    /// Whether a check held back rows, which no event will bring again.
    #[serde(default)]
    pub has_rejects: bool,
    /// Whether that comparison found every key spelled in the target as a load would spell it.
    #[serde(default)]
    pub has_plain_keys: bool,
    pub(crate) place: Bookmark,
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "kebab-case")]
pub(crate) enum Bookmark {
    /// No change that is still to come has an earlier cursor, in seconds from 1970.
    Timestamp {
        mark: Option<i64>,
    },
    /// Every entry up to `safe` has been read. So have those up to the candidate's number, once no
    /// transaction is left from the candidate's time.
    LogTable {
        safe: Option<i64>,
        candidate: Option<(i64, f64)>,
        /// The number of the last entry that was seen, and its checksum.
        #[serde(default)]
        anchor: Option<(i64, u64)>,
    },
    /// The source has the same mark if its entries were last consumed for this very state.
    Trigger {
        mark: String,
    },
    Slot {
        lsn: u64,
    },
    /// The time of the file's first event tells it from a later file of the same name.
    Binlog {
        file: String,
        offset: u64,
        created: u32,
    },
}

impl Position {
    pub(super) fn new(capture: String, source: String, place: Bookmark) -> Position {
        Position {
            format_version: POSITION_VERSION,
            capture,
            source,
            target: String::new(),
            stamp: String::new(),
            rows: 0,
            runs: 1,
            compared_at: 0,
            has_rejects: false,
            has_plain_keys: false,
            place,
        }
    }

    pub(crate) fn stamped(self, stamp: String) -> Position {
        Position { stamp, ..self }
    }

    /// The position in a table's mark, if that is what it holds.
    pub fn parse(mark: &str) -> Option<Position> {
        serde_json::from_str(mark)
            .ok()
            .filter(|position: &Position| position.format_version == POSITION_VERSION)
    }

    /// The mark that holds it.
    pub fn to_mark(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_for_each_method_and_a_later_one_does_not() {
        let places = [
            (r#"{"method":"timestamp","mark":5}"#, Bookmark::Timestamp { mark: Some(5) }),
            (
                r#"{"method":"log-table","safe":null,"candidate":[3,1.5]}"#,
                Bookmark::LogTable { safe: None, candidate: Some((3, 1.5)), anchor: None },
            ),
            (r#"{"method":"trigger","mark":"m"}"#, Bookmark::Trigger { mark: "m".into() }),
            (r#"{"method":"slot","lsn":9}"#, Bookmark::Slot { lsn: 9 }),
            (
                r#"{"method":"binlog","file":"b.1","offset":4,"created":7}"#,
                Bookmark::Binlog { file: "b.1".into(), offset: 4, created: 7 },
            ),
        ];
        for (json, place) in places {
            let mark = |version| {
                format!(
                    r#"{{"format_version":{version},"source":"s","target":"","rows":0,"runs":1,"place":{json}}}"#
                )
            };
            assert_eq!(
                [1, 2].map(|version| Position::parse(&mark(version))),
                [Some(Position::new(String::new(), "s".into(), place)), None]
            );
        }
    }
}

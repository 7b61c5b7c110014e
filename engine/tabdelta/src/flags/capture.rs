//! The flags that choose a method of capture.

use crate::{Capture, Error, Result, TimeTolerance};

/// How a sync learns what has moved in its source.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Capture", about = None, long_about = None)]
pub struct CaptureFlags {
    /// After a first full comparison, read only the rows that moved
    #[arg(long, value_name = "METHOD", value_parser = ["timestamp", "log-table", "trigger", "log"])]
    capture: Option<String>,
    /// For timestamp: the time of each row's last change. For log-table: the log's rising number
    /// [default: its primary key]
    #[arg(long, value_name = "COL", requires = "capture")]
    cursor: Option<String>,
    /// For timestamp: how far before the last high mark to start [default: 1m, or 61m without a zone]
    #[arg(long, value_name = "TIME", requires = "capture")]
    overlap: Option<TimeTolerance>,
    /// For timestamp: skip the pass over all keys, and with it every delete
    #[arg(long, requires = "capture")]
    no_key_pass: bool,
    /// For log-table: the table in which the application notes each changed key
    #[arg(long, value_name = "NAME", requires = "capture")]
    log_table: Option<String>,
}

impl CaptureFlags {
    /// The method, if one was chosen.
    pub fn method(&self) -> Result<Option<Capture>> {
        let refuse = |why: &str| Err(Error::InvalidOptions(why.into()));
        let CaptureFlags { capture, cursor, overlap, no_key_pass, log_table } = self.clone();
        match (capture.as_deref(), cursor, log_table) {
            (None, ..) => Ok(None),
            (Some("timestamp"), Some(cursor), None) => Ok(Some(Capture::Timestamp {
                cursor,
                overlap: overlap.map(|time| time.0),
                finds_deletes: !no_key_pass,
            })),
            (Some("timestamp"), None, _) => refuse("--capture timestamp needs --cursor"),
            (Some(method), ..) if method != "timestamp" && (overlap.is_some() || no_key_pass) => {
                refuse("--overlap and --no-key-pass are for --capture timestamp")
            }
            (Some("log-table"), cursor, Some(table)) => {
                Ok(Some(Capture::LogTable { table, cursor }))
            }
            (Some("log-table"), ..) => refuse("--capture log-table needs --log-table"),
            (Some("trigger"), None, None) => Ok(Some(Capture::Trigger)),
            (Some("log"), None, None) => Ok(Some(Capture::Log)),
            (Some(method), ..) => {
                refuse(&format!("--capture {method} has no use for --cursor or --log-table"))
            }
        }
    }
}

//! Changed rows as one stream of text. They wait in temporary files until the diff has succeeded, so
//! that a reader of the stream never acts on a failed one.

use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use arrow_array::RecordBatch;
use serde_json::json;
use tabdelta_core::{ChangeKind, Diff, Error, Pairs, Result, Side, Sink};
use tempfile::{SpooledTempFile, spooled_tempfile_in};

use crate::layout::Layout;
use crate::printer::Printer;
use crate::rows::{RowFormat, RowWriter};

const CHANGE_TYPE: &str = "_change_type";

/// How changes are streamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeedFormat {
    /// Rows that start with `_change_type`, as in Delta's change feed.
    Rows(RowFormat),
    /// Debezium's envelope, one to a line.
    Debezium,
}

impl FeedFormat {
    /// Each format's name on the command line.
    pub const NAMES: [&'static str; 4] = ["csv", "jsonl", "markdown", "debezium"];
}

impl FromStr for FeedFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name {
            "csv" => FeedFormat::Rows(RowFormat::Delimited(',')),
            "jsonl" => FeedFormat::Rows(RowFormat::JsonLines),
            "markdown" => FeedFormat::Rows(RowFormat::Markdown),
            "debezium" => FeedFormat::Debezium,
            _ => return Err(format!("a format is one of {}", Self::NAMES.join(", "))),
        })
    }
}

/// The sink behind `--format`.
pub struct Feed {
    writer: RowWriter,
    layout: Layout,
    /// What ends each of Debezium's envelopes.
    envelope: Option<String>,
    has_before: bool,
    /// The lines of the inserts, the updates and the deletes.
    lines: Mutex<[SpooledTempFile; 3]>,
    folder: PathBuf,
}

impl Feed {
    /// An empty feed for the rows of this diff. `table` names it in Debezium's envelope.
    pub fn new(diff: &Diff<'_>, format: FeedFormat, table: &str) -> Result<Feed> {
        const IN_MEMORY: usize = 1 << 20;
        let (layout, folder) = (Layout::of(diff), diff.options().temp_dir());
        let (writer, envelope) = match format {
            FeedFormat::Rows(_) if layout.names.iter().any(|name| name == CHANGE_TYPE) => {
                return Err(Error::InvalidOptions(format!(
                    "the table has a column {CHANGE_TYPE}, which --format needs for itself; leave it out with --exclude"
                )));
            }
            FeedFormat::Rows(format) => {
                (RowWriter::new(format, [&[CHANGE_TYPE.into()], &layout.names[..]].concat()), None)
            }
            FeedFormat::Debezium => {
                let now =
                    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
                        as u64;
                let source = json!({"connector": "tabdelta", "version": env!("CARGO_PKG_VERSION"), "table": table, "ts_ms": now});
                (
                    RowWriter::new(RowFormat::JsonLines, layout.names.clone()),
                    Some(format!("\"source\":{source},\"ts_ms\":{now}")),
                )
            }
        };
        let lines = Mutex::new([(); 3].map(|()| spooled_tempfile_in(IN_MEMORY, &folder)));
        Ok(Feed {
            writer,
            layout,
            envelope,
            has_before: diff.kinds().contains(&ChangeKind::Before),
            lines,
            folder,
        })
    }

    /// Writes the inserts, then the updates, then the deletes.
    pub fn publish(self, out: &mut dyn Write) -> io::Result<()> {
        self.writer.write_header(out)?;
        for mut lines in self.lines.into_inner().unwrap_or_else(PoisonError::into_inner) {
            lines.rewind()?;
            io::copy(&mut lines, out)?;
        }
        out.flush()
    }

    fn add(&self, kind: ChangeKind, versions: [Option<&RecordBatch>; 2]) -> Result<()> {
        let (change_types, op) = match kind {
            ChangeKind::Inserts => (["", "insert"], "c"),
            ChangeKind::Deletes => (["delete", ""], "d"),
            _ => (["update_preimage", "update_postimage"], "u"),
        };
        let (printers, mut text) = (versions.map(|rows| rows.map(Printer::all)), String::new());
        for row in 0..versions.iter().flatten().next().map_or(0, |rows| rows.num_rows()) {
            let [old, new] = [Side::Old, Side::New].map(|side| {
                let (printers, at) = (printers[side as usize].as_ref()?, side as usize);
                let cells = self
                    .layout
                    .positions
                    .iter()
                    .map(|positions| Some(self.writer.value(&printers[positions[at]?], row)));
                let change_type =
                    self.envelope.is_none().then(|| Some(self.writer.literal(change_types[at])));
                Some(self.writer.line(change_type.into_iter().chain(cells)))
            });
            match &self.envelope {
                None => [old, new].into_iter().flatten().for_each(|line| text += &(line + "\n")),
                Some(rest) => {
                    let [before, after] = [old, new].map(|image| image.unwrap_or("null".into()));
                    text += &format!(
                        "{{\"before\":{before},\"after\":{after},\"op\":\"{op}\",{rest}}}\n"
                    );
                }
            }
        }
        let written = self.lines.lock().unwrap_or_else(PoisonError::into_inner)[kind as usize]
            .write_all(text.as_bytes());
        written
            .map_err(|cause| Error::TempFile { folder: self.folder.clone(), cause: cause.into() })
    }
}

impl Sink for Feed {
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> Result<()> {
        match kind {
            ChangeKind::Before | ChangeKind::Updates if self.has_before => Ok(()),
            ChangeKind::Deletes => self.add(kind, [Some(&rows), None]),
            _ => self.add(kind, [None, Some(&rows)]),
        }
    }

    fn wants_pairs(&self) -> bool {
        self.has_before
    }

    fn write_pairs(&self, pairs: &Pairs) -> Result<()> {
        if self.has_before {
            self.add(ChangeKind::Updates, [Some(&pairs.old), Some(&pairs.new)])
        } else {
            Ok(())
        }
    }
}

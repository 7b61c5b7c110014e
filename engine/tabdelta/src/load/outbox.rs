//! The change set that a sync writes just before its commit.
//!
//! If the run is cut short after that, its change set may be the only record of the changes, and a
//! retry finds none. So a file beside the folder marks it until the run has seen its commit succeed,
//! and a marked change set is never overwritten.

use std::fs;
use std::path::{Path, PathBuf};

use tabdelta_core::{CommitPoint, Diff};
use tabdelta_files::ChangeSetWriter;

use crate::{Error, Output, Progress, Result, Sink, Summary};

pub(crate) struct Outbox {
    output: Output,
    writer: Option<ChangeSetWriter>,
    /// Only a folder on disk that a retry would write again has one.
    marker: Option<PathBuf>,
    note: Option<String>,
}

impl Outbox {
    pub fn new(output: &Output, diff: &Diff<'_>, is_dry_run: bool) -> Result<Outbox> {
        let is_marked =
            !is_dry_run && !output.skips_empty && !tabdelta_files::is_remote(&output.folder);
        Ok(Outbox {
            writer: Some(ChangeSetWriter::create(&output.folder, output.overwrite, diff)?),
            marker: beside(&output.folder, ".", ".unconfirmed").filter(|_| is_marked),
            output: output.clone(),
            note: None,
        })
    }

    pub fn sink(&self) -> Option<&dyn Sink> {
        self.writer.as_ref().map(|writer| writer as _)
    }

    pub fn publish(&mut self, summary: &Summary, point: &mut CommitPoint<'_>) -> Result<()> {
        let (folder, marker) = (&self.output.folder, self.marker.as_deref());
        let is_unconfirmed =
            marker.is_some_and(Path::exists) && folder.join("manifest.json").exists();
        let cut_short = "the last run was cut short around its commit, so its change set";
        if is_unconfirmed && summary.is_same() {
            self.note = Some(format!("{cut_short} stays in {}", folder.display()));
            return Ok(());
        }
        let Some(writer) =
            self.writer.take().filter(|_| !summary.is_same() || !self.output.skips_empty)
        else {
            return Ok(());
        };
        point.step(format!("writing the change set to {}", folder.display()), || {
            let failed = |cause| Error::write(folder, cause);
            let mut free =
                (1..).map_while(|number| beside(folder, "", &format!(".unconfirmed-{number}")));
            if let Some(aside) = free.find(|aside| !aside.exists()).filter(|_| is_unconfirmed) {
                fs::rename(folder, &aside).map_err(failed)?;
                self.note = Some(format!("{cut_short} was moved to {}", aside.display()));
            }
            writer.publish(summary, &Progress::default())?;
            marker.map_or(Ok(()), |marker| fs::File::create(marker)?.sync_all()).map_err(failed)
        })
    }

    /// Call it after the commit. Returns what a person should know.
    pub fn confirm(self) -> Option<String> {
        self.marker.inspect(|marker| drop(fs::remove_file(marker)));
        self.note
    }
}

fn beside(folder: &Path, prefix: &str, suffix: &str) -> Option<PathBuf> {
    let folder = std::path::absolute(folder).ok()?;
    Some(
        folder.with_file_name(format!("{prefix}{}{suffix}", folder.file_name()?.to_string_lossy())),
    )
}

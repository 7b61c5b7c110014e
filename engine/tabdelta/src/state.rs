//! What a sync remembers, so that the next one need not read its target.

use std::fs;
use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tabdelta_db::Target;
use tabdelta_files::Hidden;

use crate::{Error, Options, Result, Source};

/// The version of the format that this release writes, and the newest that it reads.
const STATE_VERSION: u32 = 1;

/// Where syncs keep their state. One folder serves any number of targets.
#[derive(Clone, Debug)]
pub struct State {
    /// The folder. It is made if it is missing.
    pub folder: PathBuf,
    /// Every this many runs, the target is read in full all the same.
    pub full_every: NonZeroU32,
}

impl State {
    /// The default for [`State::full_every`].
    pub const FULL_EVERY: NonZeroU32 = NonZeroU32::new(7).unwrap();
}

/// What the digest beside it is known to describe.
#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    format_version: u32,
    target: String,
    /// How many syncs have saved state, and a random part that no other history shares.
    pub generation: String,
    rows: u64,
    shape: Vec<String>,
    /// The runs since the target was last read, that one included.
    runs: u32,
    digest_seed: u64,
}

/// One target's files in a state folder.
pub(crate) struct Memory {
    pub digest: PathBuf,
    record: PathBuf,
    target: String,
    full_every: u32,
    last: Option<Record>,
}

impl Memory {
    pub fn open(state: &State, target: String) -> Result<Memory> {
        if tabdelta_files::is_remote(&state.folder) {
            return Err(Error::InvalidOptions("--state needs a folder on disk".into()));
        }
        let name = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(target.as_bytes()));
        let [digest, record] =
            ["digest", "json"].map(|extension| state.folder.join(format!("{name}.{extension}")));
        let last = match fs::read(&record) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                return Err(Error::write(&record, cause));
            }
            json => json.ok().and_then(|json| serde_json::from_slice(&json).ok()),
        };
        let last = last
            .filter(|last: &Record| last.format_version == STATE_VERSION && last.target == target);
        Ok(Memory { digest, record, target, full_every: state.full_every.get(), last })
    }

    /// The digest that stands in for the target's rows, or why the target must be read.
    pub fn recall(
        &self,
        target: &Target<'_>,
        options: &Options,
    ) -> Result<Result<Arc<dyn Source>, &'static str>> {
        let Some(last) = &self.last else { return Ok(Err("there is no saved state for it")) };
        let digest = tabdelta_files::open_digest(&self.digest, options);
        let digest = digest.filter(|digest| {
            digest.digest().is_some_and(|info| info.seed == last.digest_seed)
                && digest.confirm_intact().is_ok()
        });
        Ok(match digest {
            _ if target.is_missing()
                || !target.added_columns().is_empty()
                || target.shape() != last.shape =>
            {
                Err("its columns, the mode or the zone have changed")
            }
            _ if target.generation()?.as_ref() != Some(&last.generation) => {
                Err("it was restored, or loaded without this state")
            }
            _ if target.count_rows(false)? != last.rows => Err("its number of rows has changed"),
            _ if last.runs >= self.full_every => Err("a full comparison is due"),
            None => Err("the saved digest is missing or damaged"),
            Some(digest) => Ok(digest.into()),
        })
    }

    /// Makes way for the next digest.
    pub fn prepare(&self, options: &Options) -> Result<()> {
        // A writer replaces only what it can tell is a digest.
        if tabdelta_files::open_digest(&self.digest, options).is_none() {
            let _ = fs::remove_file(&self.digest);
        }
        self.digest.parent().map_or(Ok(()), |folder| {
            fs::create_dir_all(folder).map_err(|cause| Error::write(folder, cause))
        })
    }

    pub fn next_generation(&self) -> String {
        let number = self
            .last
            .as_ref()
            .and_then(|last| last.generation.split_once('-')?.0.parse().ok())
            .unwrap_or(0u64);
        format!("{}-{:016x}", number + 1, crate::Tuning::default().seed)
    }

    /// The record of a run whose transaction is still open.
    pub fn describe(
        &self,
        target: &Target<'_>,
        generation: String,
        digest_seed: u64,
        is_recalled: bool,
    ) -> Result<Record> {
        let runs = self.last.as_ref().filter(|_| is_recalled).map_or(1, |last| last.runs + 1);
        let (rows, shape) = (target.count_rows(true)?, target.shape());
        Ok(Record {
            format_version: STATE_VERSION,
            target: self.target.clone(),
            generation,
            rows,
            shape,
            runs,
            digest_seed,
        })
    }

    /// Call it after the commit. Until the record is in place, the next run reads the target.
    pub fn save(&self, digest: Option<Hidden>, record: &Record) -> Result<()> {
        digest.map_or(Ok(()), Hidden::publish)?;
        let file = Hidden::beside(&self.record)?;
        serde_json::to_writer_pretty(file.file()?, record).map_err(|cause| file.failed(cause))?;
        file.publish()
    }
}

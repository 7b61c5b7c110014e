//! What a sync remembers, so that the next one need not read its target.

use std::fs;
use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tabdelta_files::PendingFile;
use tabdelta_load::Witness;

use super::full_every::{FullEvery, seconds_now};
use crate::{Error, Options, Result, Source};

/// The version of the format that this release writes, and the newest that it reads.
const STATE_VERSION: u32 = 2;

/// Where syncs keep their state. One folder serves any number of targets.
#[derive(Clone, Debug)]
pub struct State {
    /// The folder. It is made if it is missing.
    pub folder: PathBuf,
    /// How often the target is read in full all the same.
    pub full_every: FullEvery,
}

impl State {
    /// The default for [`State::full_every`].
    pub const FULL_EVERY: FullEvery = FullEvery::Runs(NonZeroU32::new(7).unwrap());
}

/// What the digest beside it is known to describe.
#[derive(Serialize, Deserialize)]
struct Record {
    format_version: u32,
    target: String,
    /// A hash of every rule and option, and of both tables' columns. Version 1 has none.
    rules: Option<String>,
    /// The table's, after the load. Version 1 has none.
    witness: Option<Witness>,
    /// The runs since the target was last read, that one included.
    runs: u32,
    /// When that was, in seconds from 1970.
    #[serde(default)]
    compared_at: u64,
    digest_seed: u64,
}

/// One target's files in a state folder.
pub(super) struct StateFiles {
    pub digest: PathBuf,
    record: PathBuf,
    target: String,
    rules: String,
    full_every: FullEvery,
    last: Option<Record>,
}

/// What is saved once the load has committed.
pub(crate) struct NextState {
    pub(super) files: StateFiles,
    /// The table's, from before it was compared.
    pub witness: Witness,
    /// The next digest, unless the last still holds.
    pub digest: Option<PendingFile>,
    pub digest_seed: u64,
    pub was_recalled: bool,
}

impl StateFiles {
    pub fn open(state: &State, target: String, rules: String) -> Result<StateFiles> {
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
            .filter(|last: &Record| last.format_version <= STATE_VERSION && last.target == target);
        Ok(StateFiles { digest, record, target, rules, full_every: state.full_every, last })
    }

    /// The digest that stands in for the rows of a table with this witness, or why they must be read.
    pub fn recall(
        &self,
        witness: &Witness,
        options: &Options,
    ) -> Result<Arc<dyn Source>, &'static str> {
        let last = self.last.as_ref().ok_or("there is no saved state for it")?;
        match (&last.witness, &last.rules) {
            (None, _) => Err("its saved state has no evidence of its rows"),
            (_, rules) if rules.as_ref() != Some(&self.rules) => {
                Err("the columns, the mode or the rules have changed")
            }
            (Some(known), _) if known != witness => {
                Err("it may have been edited, restored, or loaded without this state")
            }
            _ if self.full_every.is_due(last.runs, last.compared_at) => {
                Err("a full comparison is due")
            }
            _ => {
                let digest = tabdelta_files::open_digest(&self.digest, options).filter(|digest| {
                    digest.digest().is_some_and(|info| info.seed == last.digest_seed)
                        && digest.confirm_intact().is_ok()
                });
                digest.map(Arc::from).ok_or("the saved digest is missing or damaged")
            }
        }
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
}

impl NextState {
    /// Until the record is in place, the next run reads the target.
    pub fn save(self, witness: Option<Witness>) -> Result<()> {
        let StateFiles { record: path, target, rules, last, .. } = self.files;
        let last = last.filter(|_| self.was_recalled);
        let (runs, compared_at) =
            last.map_or((1, seconds_now()), |last| (last.runs.saturating_add(1), last.compared_at));
        let record = Record {
            format_version: STATE_VERSION,
            target,
            rules: Some(rules),
            witness,
            runs,
            compared_at,
            digest_seed: self.digest_seed,
        };
        self.digest.map_or(Ok(()), PendingFile::publish)?;
        let file = PendingFile::beside(&path)?;
        serde_json::to_writer_pretty(file.file()?, &record).map_err(|cause| file.failed(cause))?;
        file.publish()
    }
}

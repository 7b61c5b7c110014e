//! Loading a change set.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use tabdelta_core::{Relabelled, fold_name, settle_against};
use tabdelta_db::{Changes, Load, Mode, Session, Target};

use super::compare::stored_in;
use super::final_state::classify;
use super::{LoadSummary, Loader};
use crate::runtime::Attempt;
use crate::{ChangeKind, ChangeSet, Error, Options, Result, Side, Source, Stage, Summary};

impl Loader {
    /// Loads a change set. Of `options`, it uses the excluded columns, the conventions and the
    /// memory. If the table has the changes already, nothing happens;
    /// if it has neither them nor the rows that they replace, they are refused.
    pub fn apply(&self, folder: impl AsRef<Path>, options: &Options) -> Result<LoadSummary> {
        self.with_change_set(folder.as_ref(), options, None)
    }

    /// Checks a change set as a dry run does, and writes the script that would load it.
    pub fn write_script(
        mut self,
        folder: impl AsRef<Path>,
        options: &Options,
        out: &mut (dyn Write + Send),
    ) -> Result<LoadSummary> {
        (self.options.dry_run, self.options.verify) = (true, false);
        self.with_change_set(folder.as_ref(), options, Some(out))
    }

    fn with_change_set(
        &self,
        folder: &Path,
        options: &Options,

        script: Option<&mut (dyn Write + Send)>,
    ) -> Result<LoadSummary> {
        self.runtime.install(|| {
            self.runtime.progress.enter(Stage::Open);
            let change_set = ChangeSet::open_within(folder, options)?;
            let summary = Summary {
                new: folder.display().to_string(),
                ..change_set.manifest().summary.clone()
            };
            let stored = stored_changes(&change_set, self.options.mode)?;
            let read = Attempt::run(&self.runtime, false, |attempt| {
                Ok(attempt.read_options(Side::Old, options.memory))
            })?;
            let session = Session::open(&self.to, self.options.create, read)?;
            let locked = session.lock(&[(&self.to, &self.options)])?.remove(0);
            let (names, map) = (locked.column_names(), &summary.rules.map);
            let has_old_name =
                |old: &String| names.iter().any(|name| fold_name(name) == fold_name(old));
            let renaming = |(old, new): (&String, &String)| {
                if has_old_name(old) {
                    (new.clone(), old.clone())
                } else {
                    (old.clone(), new.clone())
                }
            };
            let renames: BTreeMap<String, String> = map.iter().map(renaming).collect();
            let [inserts, updates, deletes] = [stored.inserts, stored.updates, stored.deletes]
                .map(|rows| Relabelled::mapped(rows, &renames));
            let before = stored.before.map(|rows| Relabelled::mapped(rows, &renames));
            let comparison =
                options.clone().under(&summary.rules).renamed(&renames).within(&inserts.schema());
            let comparison = Options { exclude: options.exclude.clone(), ..comparison };
            let target = Target::new(&session, locked, &inserts, &comparison, &self.options)?;

            // Between two texts the diff had no need to learn how they spell numbers and dates.
            let typed = target.parsed_columns()?;
            let old_rows: Vec<&dyn Source> =
                [&deletes].into_iter().chain(&before).map(|rows| rows as _).collect();
            let old = settle_against(&old_rows, Side::Old, &typed, options)?;
            let new = settle_against(&[&inserts, &updates], Side::New, &typed, options)?;
            let [inserts, updates] =
                [&inserts, &updates].map(|rows| Relabelled::new(rows, new.clone()));
            let (deletes, before) = (
                Relabelled::new(&deletes, old.clone()),
                before.as_ref().map(|rows| Relabelled::new(rows, old)),
            );
            let changes = Changes {
                inserts: &inserts,
                updates: &updates,
                deletes: &deletes,
                before: before.as_ref().map(|rows| rows as _),
                ..stored
            };
            let is_final_state = summary.rules.is_partial
                && !target.is_missing()
                && target.added_columns().is_empty();
            let classified = is_final_state
                .then(|| classify(&target, changes, &self.runtime.progress))
                .transpose()?;
            let (changes, summary) = match &classified {
                Some((store, found)) => (
                    stored_in(store, found, true, false),
                    Summary {
                        counts: found.counts,
                        changed_columns: found.changed_columns.clone(),
                        ..summary
                    },
                ),
                None => (changes, summary),
            };
            let mut loads = [Load::stage(&target, changes)?];
            self.write(&session, std::slice::from_ref(&target), &mut loads, &[None])?;
            match script {
                Some(out) => loads[0].write_script(out)?,
                None if self.options.verify && !self.options.dry_run => loads[0].verify()?,
                None => {}
            }
            let mut loaded = self.summarise(&target, &loads[0], summary);
            let unfilled = loaded
                .changes
                .schema
                .only_in_new
                .iter()
                .filter(|name| !options.exclude.contains(name));
            let notes: Vec<String> = unfilled
                .map(|name| {
                    format!(
                        "the change set has {name:?} only for its own rows; sync fills the rest"
                    )
                })
                .collect();
            loaded.changes.notes.extend(notes);
            self.conclude(session).map(|()| loaded)
        })
    }
}

fn stored_changes(change_set: &ChangeSet, mode: Mode) -> Result<Changes<'_>> {
    let summary = &change_set.manifest().summary;
    let [inserts, updates, deletes, before]: [Option<&dyn Source>; 4] =
        ChangeKind::ALL.map(|kind| change_set.source(kind));
    match (inserts, updates, deletes) {
        _ if mode == Mode::Reload => Err(Error::InvalidOptions(
            "a change set has only the changed rows, so a reload needs sync".into(),
        )),
        (Some(inserts), Some(updates), Some(deletes)) if !summary.rules.key.is_empty() => {
            Ok(Changes {
                inserts,
                updates,
                deletes,
                before,
                counts: summary.counts,
                are_fresh: false,
            })
        }
        _ => Err(Error::InvalidOptions(
            "the change set was made with --no-key, so nothing says which rows to change".into(),
        )),
    }
}

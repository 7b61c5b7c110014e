//! One table of a sync against its source.

use std::collections::BTreeMap;
use std::sync::Arc;

use tabdelta_core::{Diff, Relabelled, RowStore, find_column, settle_against};
use tabdelta_db::{Changes, Locked, Mode, Session, Target};
use tabdelta_files::{ChangeSetWriter, Hidden};

use super::captured::Receipt;
use super::sync::Sync;
use crate::digest::run_and_digest;
use crate::runtime::Attempt;
use crate::state::Memory;
use crate::table::{key_names, with_names};
use crate::{ChangeKind, Error, Options, Result, Side, Sink, Source, Stage, Summary};

/// A table's changes, ready to be staged.
pub(super) struct Compared<'a> {
    pub store: RowStore,
    pub has_before: bool,
    pub summary: Summary,
    /// It is kept only to be verified against.
    pub source: Option<Arc<dyn Source + 'a>>,
    pub rejects: Option<Hidden>,
    pub output: Option<ChangeSetWriter>,
    /// The state to advance, with the next digest unless the last still holds, and its seed.
    pub state: Option<(Memory, Option<Hidden>, u64)>,
    pub used_state: bool,
    pub receipt: Option<Receipt>,
    /// Whether only some keys were compared.
    pub is_partial: bool,
}

impl<'a> Sync<'a> {
    /// Opens the whole source, and matches the table with it.
    pub(super) fn open<'s>(
        &'s self,
        session: &'s Session,
        table: Locked,
        attempt: &Attempt<'_>,
    ) -> Result<(Target<'s>, Arc<dyn Source + 'a>)> {
        let Sync { loader, from, comparison } = self;
        attempt.runtime.progress.enter(Stage::Open);
        let key = if comparison.key.is_empty() { table.primary_key() } else { &comparison.key };
        let source =
            from.open(Side::New, &key_names(key, Side::New, comparison), comparison, attempt)?;
        if source.withheld().is_some() && loader.options.mode == Mode::Reload {
            return Err(Error::InvalidOptions(
                "a reload would delete the rows that --rejects keeps".into(),
            ));
        }
        self.align(session, table, source, comparison)
    }

    /// Gives the source the table's names, and the conventions that the table's types call for.
    pub(super) fn align<'s>(
        &'s self,
        session: &'s Session,
        table: Locked,
        source: Arc<dyn Source + 'a>,
        comparison: &Options,
    ) -> Result<(Target<'s>, Arc<dyn Source + 'a>)> {
        let source = with_names(source, &table.column_names());
        let renames = renames(&*source, comparison)?;
        let (source, mut comparison) =
            (Arc::new(Relabelled::mapped(source, &renames)), comparison.clone().renamed(&renames));
        // What was loaded is spelled plainly, however its source was.
        comparison.reading[Side::Old as usize] = Default::default();
        let target = Target::new(session, table, &*source, &comparison, &self.loader.options)?;
        let spelled =
            settle_against(&[&*source], Side::New, &target.parsed_columns()?, target.comparison())?;
        Ok((target, Arc::new(Relabelled::new(source, spelled))))
    }

    /// Compares the source with the table, or with the saved state that stands in for it.
    pub(super) fn compare_whole(
        &self,
        target: &Target<'_>,
        source: Arc<dyn Source + 'a>,
        distrust: Option<&str>,
        any_used_state: &mut bool,
    ) -> Result<Compared<'a>> {
        let (loader, options) = (self.loader, target.comparison());
        let memory = loader
            .state
            .as_ref()
            .map(|state| Memory::open(state, loader.to.to_string()))
            .transpose()?;
        let recalled = match (&memory, distrust) {
            (Some(memory), None) => memory.recall(target, options)?,
            _ => Err(distrust.unwrap_or_default()),
        };
        let fits = |digest: &Arc<dyn Source>| Diff::new(&**digest, &*source, options).is_ok();
        let recalled = recalled.and_then(|digest| {
            Some(digest).filter(fits).ok_or("the source's columns or the rules have changed")
        });
        let (used_state, why_read) =
            (recalled.is_ok(), recalled.as_ref().err().copied().filter(|_| memory.is_some()));
        *any_used_state |= used_state;
        let rows = recalled.or_else(|_| target.rows().map(|rows| Arc::new(rows) as _))?;
        let mut compared =
            self.compare(target, source, rows, memory.filter(|_| !loader.options.dry_run))?;
        compared
            .summary
            .notes
            .extend(why_read.map(|why| format!("the table was read in full, because {why}")));
        Ok(Compared { used_state, ..compared })
    }

    /// Compares the source with `rows`, and with a `memory` makes its next digest.
    pub(super) fn compare(
        &self,
        target: &Target<'_>,
        source: Arc<dyn Source + 'a>,
        rows: Arc<dyn Source>,
        memory: Option<Memory>,
    ) -> Result<Compared<'a>> {
        let (loader, options, progress) =
            (self.loader, target.comparison(), &self.loader.runtime.progress);
        let diff = Diff::new(&*rows, &*source, options)?;
        let (store, has_before) =
            (RowStore::new(&diff), diff.kinds().contains(&ChangeKind::Before));
        let output = loader
            .output
            .as_ref()
            .map(|output| ChangeSetWriter::create(&output.folder, output.overwrite, &diff))
            .transpose()?;
        let sinks: Vec<&dyn Sink> =
            [&store as _].into_iter().chain(output.as_ref().map(|writer| writer as _)).collect();
        let (summary, digest, seed) = match &memory {
            Some(memory) if !diff.is_unchanged_file()? => {
                memory.prepare(options)?;
                run_and_digest(diff, Some(&sinks), &memory.digest, progress)
                    .map(|(summary, digest, seed)| (summary, Some(digest), seed))?
            }
            _ => (
                diff.run(Some(&sinks), progress)?,
                None,
                rows.digest().map_or(0, |digest| digest.seed),
            ),
        };
        Ok(Compared {
            store,
            has_before,
            summary,
            output,
            rejects: self
                .from
                .write_rejects(&*source, options)?
                .filter(|_| !loader.options.dry_run),
            source: loader.options.verify.then_some(source),
            state: memory.map(|memory| (memory, digest, seed)),
            used_state: false,
            receipt: None,
            is_partial: false,
        })
    }
}

impl Compared<'_> {
    pub fn changes(&self) -> Changes<'_> {
        stored_in(&self.store, &self.summary, self.has_before, !self.is_partial)
    }
}

/// The changes that a diff has put in a store.
pub(super) fn stored_in<'a>(
    store: &'a RowStore,
    summary: &Summary,
    has_before: bool,
    are_fresh: bool,
) -> Changes<'a> {
    let [inserts, updates, deletes, before] = ChangeKind::ALL.map(|kind| store.source(kind));
    Changes {
        inserts,
        updates,
        deletes,
        before: has_before.then_some(before),
        counts: summary.counts,
        are_fresh,
    }
}

/// The names that `--map` gives the source's columns in the target.
pub(super) fn renames(source: &dyn Source, options: &Options) -> Result<BTreeMap<String, String>> {
    let schema = source.schema();
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let inverted = |(old, new): (&String, &String)| {
        Ok((names[find_column("--map", new, &names, source.name())?].into(), old.clone()))
    };
    options.map.iter().map(inverted).collect()
}

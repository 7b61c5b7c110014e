//! The table that a rebuild starts from, and the checks that the changes fit it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tabdelta_core::{
    Diff, READ_THROUGH, Relabelled, RowSet, Rows, first_difference, fold_name, read_all,
};

use super::rewrite::unreadable;
use super::{Rebuild, rows_of};
use crate::runtime::Attempt;
use crate::table::{key_names, with_names};
use crate::{
    ChangeKind, ChangeSet, Error, Options, Progress, ReadError, Result, Side, Source, Summary,
};

pub(super) struct Base<'a> {
    /// It can be read again, and its fields say how its text is spelled.
    pub rows: Arc<dyn Source + 'a>,
    changes: &'a ChangeSet,
    options: Options,
}

/// The base's rows that one kind of change takes away.
pub(super) struct Removal {
    kind: ChangeKind,
    pub places: RowSet,
    /// The rows themselves, once the base has been read.
    pub rows: Rows,
}

impl<'a> Base<'a> {
    pub fn open<'b: 'a>(
        job: &Rebuild<'b>,
        changes: &'a ChangeSet,
        attempt: &Attempt<'_>,
    ) -> Result<Self> {
        let Summary { rules, old, notes, .. } = &changes.manifest().summary;
        let mut options = job.options.clone().under(rules);
        let is_old_itself = job.base.path() == Some(Path::new(old));
        if options.reading[0] == Default::default() && is_old_itself {
            options.reading[0] = rules.old_reading.clone();
        }
        // A change set records its queries only in its notes.
        let through = format!("{}: {READ_THROUGH}", Side::Old);
        if is_old_itself && notes.iter().any(|note| note.starts_with(&through)) {
            let why =
                "that was its rows after --sql. Give a file that holds the query's result".into();
            return Err(Error::WrongBase { base: old.clone(), why });
        }
        #[cfg(feature = "db")]
        let attempt = &attempt.against(rows_of(changes, ChangeKind::Deletes)?.schema());
        let key = key_names(&rules.key, Side::Old, &options);
        let names: Vec<&String> =
            changes.manifest().schemas.old.iter().map(|column| &column.name).collect();
        let rows = with_names(job.base.open(Side::Old, &key, &options, attempt)?, &names);
        let mut base = Base { rows, changes, options };
        if base.rows.digest().is_some() {
            return Err(base.misfit("it is a digest, which has no values".into()));
        }
        // Old rows settle how its text is spelled, and new ones may have a typed key.
        for kind in [ChangeKind::Deletes, ChangeKind::Inserts] {
            if kind == ChangeKind::Deletes || !rules.key.is_empty() {
                let schema = base.diff(&*base.rows, kind, |diff| Ok(diff.schema(Side::Old)))?;
                base.rows = Arc::new(Relabelled::new(base.rows, (*schema).clone()));
            }
        }
        if !base.rows.is_repeatable() {
            let own = &base.rows;
            let copy = Rows::new(own.name(), own.schema(), own.empty_is_null(), &base.options);
            for batch in read_all(&**own) {
                job.runtime.progress.check()?;
                copy.push(batch.map_err(|error| base.failed(error))?)?;
            }
            base.rows = Arc::new(copy);
        }
        Ok(base)
    }

    /// Finds the deleted and the replaced rows. It fails if the base has too many or too few rows,
    /// or has an inserted key.
    pub fn removals(&self, progress: &Progress) -> Result<Vec<Removal>> {
        let Summary { rules, counts, all_old_rows, .. } = &self.changes.manifest().summary;
        let find = |kind, checked| {
            self.diff(&*self.rows, kind, |diff| diff.old_rows_in_new(checked, progress))
        };
        let has_before = self.changes.source(ChangeKind::Before).is_some();
        let replaced = if has_before { ChangeKind::Before } else { ChangeKind::Updates };
        let mut removals = Vec::<Removal>::new();
        for kind in
            [replaced].into_iter().filter(|_| counts.updates > 0).chain([ChangeKind::Deletes])
        {
            if counts.deletes > 0 || removals.is_empty() {
                let own = &self.rows;
                let rows = Rows::new(own.name(), own.schema(), own.empty_is_null(), &self.options);
                removals.push(Removal { kind, places: find(kind, removals.is_empty())?, rows });
            }
        }
        // Where the diff did not count all of OLD's rows, there are at least those that it did.
        let (found, counted) =
            (removals[0].places.table_rows, all_old_rows.filter(|_| !rules.is_partial));
        let is_exact = counted.is_some() || (rules.filter.is_none() && !rules.is_partial);
        let expected = counted.unwrap_or(counts.old_rows());
        if found < expected || (is_exact && found > expected) {
            let more = if is_exact { "" } else { " or more" };
            return Err(self.misfit(format!("it has {found} rows, and that had {expected}{more}")));
        }
        if !rules.key.is_empty()
            && counts.inserts > 0
            && let taken @ 1.. = find(ChangeKind::Inserts, false)?.rows
        {
            return Err(self.misfit(format!("it has {taken} of the inserted keys already")));
        }
        Ok(removals)
    }

    /// Fails unless the removed rows are the very ones that the change set names.
    pub fn verify(&self, removal: &Removal, progress: &Progress) -> Result<()> {
        let found =
            self.diff(&removal.rows, removal.kind, |diff| diff.run(None, &progress.unreported()))?;
        first_difference(&found)
            .map_or(Ok(()), |example| Err(self.misfit(format!("they differ at {example}"))))
    }

    pub fn confirm_intact(&self) -> Result<()> {
        self.rows.confirm_intact().map_err(|error| self.failed(error))
    }

    pub fn failed(&self, error: ReadError) -> Error {
        unreadable(error, Side::Old, &*self.rows)
    }

    fn misfit(&self, why: String) -> Error {
        Error::WrongBase { base: self.rows.name().into(), why }
    }

    /// Plans a diff of some of the base's rows and one kind of changed ones. New versions are
    /// compared by their keys alone.
    fn diff<T>(
        &self,
        table: &dyn Source,
        kind: ChangeKind,
        run: impl FnOnce(Diff<'_>) -> Result<T>,
    ) -> Result<T> {
        let (given, rules) = (&self.options, &self.changes.manifest().summary.rules);
        let to_old: BTreeMap<_, _> =
            rules.map.iter().map(|(old, new)| (new.clone(), old.clone())).collect();
        let rows = Relabelled::mapped(
            rows_of(self.changes, kind)?,
            if kind.side() == Side::New { &to_old } else { const { &BTreeMap::new() } },
        );
        let mut options =
            Options { no_before: true, sample_rows: 1, exclude: Vec::new(), ..given.clone() }
                .renamed(&to_old)
                .within(&rows.schema());
        options.reading[0] = given.reading[0].clone();
        if kind.side() == Side::New {
            let is_key =
                |name: &String| options.key.iter().any(|key| fold_name(key) == fold_name(name));
            let names =
                rows.schema().fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
            options.ignore = names.into_iter().filter(|name| !is_key(name)).collect();
        }
        run(Diff::new(table, &rows, &options)?)
    }
}

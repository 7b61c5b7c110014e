//! Whether the table holds the rows that the changes start from, or those that they end with.

use tabdelta_core::{BoxError, Source, Summary, first_difference, key_of};

use super::stage::Staged;
use super::{Load, Mode, Target};
use crate::error::{Refusal, Result};

#[derive(Clone, Copy, PartialEq)]
enum Compare {
    Keys,
    Values,
}

impl Load<'_> {
    /// Refuses stale changes, and notices ones that were applied already.
    pub(super) fn check_expected(&mut self) -> Result<()> {
        let stale = self.stale()?;
        // In these cases, a table that has the changes can look like one that awaits them.
        let is_ambiguous =
            self.changes.before.is_none() || self.target.options.mode == Mode::Upsert;
        self.is_applied = !self.changes.are_fresh
            && !self.is_idle()
            && (stale.is_some() || is_ambiguous)
            && self.unapplied()?.is_none();
        stale.filter(|_| !self.is_applied).map_or(Ok(()), Err)
    }

    pub(super) fn refuse_changes_to_nothing(&self) -> Result<()> {
        match self.updates.rows + self.deletes.rows + self.changes.counts.unchanged {
            0 => Ok(()),
            _ => Err("the table does not exist, and the change set has only some of its rows; make it with sync --create".into()),
        }
    }

    /// Why the changes don't fit the table, if they don't.
    fn stale(&self) -> Result<Option<BoxError>> {
        let (target, changes) = (self.target, &self.changes);
        let old_versions = changes
            .before
            .map_or((changes.updates, Compare::Keys), |before| (before, Compare::Values));
        for (staged, (expected, compare)) in
            [(&self.deletes, (changes.deletes, Compare::Values)), (&self.updates, old_versions)]
        {
            let Some(found) = self.compare(staged, "TRUE", expected, compare)? else { continue };
            let (absent, differing, other) =
                (&found.sample.inserts, &found.sample.updates, &found.sample.deletes);
            if let Some(row) = absent.first().or(differing.first()) {
                let example = key_of(row);
                return Ok(Some(
                    if changes.are_fresh {
                        Refusal::Unmatched { example }
                    } else {
                        Refusal::Stale { example }
                    }
                    .into(),
                ));
            } else if let Some(row) = other.first() {
                return Ok(Some(target.merged_keys(key_of(row))));
            }
        }
        let present =
            |filter: &str| self.compare(&self.inserts, filter, changes.inserts, Compare::Keys);
        let Some(found) = present("TRUE")? else { return Ok(None) };
        // A row that is about to be deleted counts too: its key was only respelled, as 1 to 1.0 in
        // a text file, and deleting it would lose the table's own columns.
        if found.counts.unchanged > 0 && target.options.mode != Mode::Upsert {
            return Ok(Some(Refusal::Present(found.counts.unchanged).into()));
        }
        let staying = if found.counts.deletes > 0 {
            present(&self.deletes.lacks(target, "t"))?
        } else {
            None
        };
        Ok(staying.and_then(|found| {
            found.sample.deletes.first().map(|other| target.merged_keys(key_of(other)))
        }))
    }

    /// A change that the table does not have, if there is one.
    pub(super) fn unapplied(&self) -> Result<Option<String>> {
        for (staged, expected) in
            [(&self.updates, self.changes.updates), (&self.inserts, self.changes.inserts)]
        {
            if let Some(example) = self
                .compare(staged, "TRUE", expected, Compare::Values)?
                .as_ref()
                .and_then(first_difference)
            {
                return Ok(Some(example));
            }
        }
        let deleted = self.compare(&self.deletes, "TRUE", self.changes.deletes, Compare::Keys)?;
        Ok(deleted
            .filter(|found| found.counts.unchanged > 0)
            .map(|found| format!("{} of the deleted keys", found.counts.unchanged)))
    }

    /// Compares the live rows that have a staged key, as OLD, with `expected`.
    fn compare(
        &self,
        staged: &Staged,
        filter: &str,
        expected: &dyn Source,
        compare: Compare,
    ) -> Result<Option<Summary>> {
        if staged.rows == 0 {
            return Ok(None);
        }
        let target = self.target;
        let wanted = target.columns.iter().enumerate().filter(|(at, column)| {
            target.key.contains(at)
                || (compare == Compare::Values && !column.is_ignored && target.has(&column.to))
        });
        let held = target.read(
            format!("{} AND {filter}", staged.joined(target)),
            wanted.map(|(_, column)| column.to.clone()).collect(),
        )?;
        let key = target.key_columns().map(|column| column.name.clone()).collect();
        target.compare(&held, expected, target.keyed_by(key, &held.schema())).map(Some)
    }
}

impl Target<'_> {
    pub(super) fn merged_keys(&self, example: String) -> BoxError {
        Refusal::MergedKeys {
            columns: self.key_columns().map(|column| column.name.clone()).collect(),
            example,
        }
        .into()
    }
}

//! A sync that compares only the keys that a capture names.

use std::sync::Arc;

use tabdelta_core::{Diff, Relabelled};
use tabdelta_db::{Captured, Consumption, Moved, Position, Prepared};
use tabdelta_load::{Origin, Target, put_aside};

use super::by_key::refuse_strangers;
use super::pipeline::{Produced, Round, drifted};
use super::sync::{TableSync, renames};
use crate::runtime::Attempt;
use crate::stored::StoredRows;
use crate::table::key_names;
use crate::{BoxError, ChangeKind, Counts, Error, Options, Result, Side, Source, TableName};

/// What a captured load leaves to do.
pub(crate) struct Receipt {
    /// It is stored in the load's transaction.
    pub position: Position,
    pub consumption: Consumption,
}

impl<'a> TableSync<'a> {
    /// The step of its capture that comes before the snapshot, if it has one.
    pub(super) fn prepare_capture(&self, attempt: &Attempt<'_>) -> Result<Option<Prepared>> {
        let (Some(method), Some(from)) = (&self.loader.capture, self.from.address()) else {
            return Ok(None);
        };
        let key = key_names(&self.comparison.key, Side::New, self.comparison);
        let prepared =
            Prepared::new([from, self.loader.to.database()], method, &key, &attempt.patience());
        prepared.map(Some).map_err(|cause| self.unreadable(cause))
    }

    fn unreadable(&self, cause: BoxError) -> Error {
        let name = self.from.address().map(ToString::to_string).unwrap_or_default();
        let failed = |cause: BoxError| Error::Read {
            table: TableName { side: Side::New, name },
            error: cause.into(),
        };
        cause.downcast().map_or_else(failed, |error| *error)
    }

    /// Compares what has moved since the table's position, or else everything.
    pub(super) fn capture(
        &self,
        target: &mut dyn Target,
        prepared: Prepared,
        round: &Round<'_>,
    ) -> Result<Produced<'a>> {
        let (attempt, last) = (round.attempt, self.last_position(target, round.distrust)?);
        let comparison = Options { key: prepared.key(), ..self.comparison.clone() };
        let snapshot = attempt
            .snapshot_of(prepared.address(), true)
            .map_err(|error| self.unreadable(error.cause))?;
        let read = attempt.source_options(Side::New, &comparison);
        let captured = prepared.read(
            &snapshot,
            last.as_ref().map_err(String::clone),
            &read,
            comparison.memory,
        );
        let Captured { rows, moved, next: mut position, note, consumption } =
            captured.map_err(|cause| self.unreadable(cause))?;
        if moved.is_ok() {
            round.take_shortcut();
        }
        let renames = renames(&rows, target, &comparison)?;
        let source = self.align(target, Arc::new(rows), &comparison)?;
        position.target = self.rules(target, None);

        let mut produced = match (moved, last) {
            (Ok(_), Ok(last))
                if last.target != position.target || !target.added_columns().is_empty() =>
            {
                return Err(drifted(target, "its columns, the mode or the rules have changed"));
            }
            (Ok(Moved { keys, all_keys }), Ok(last)) => {
                let renamed = |keys| Relabelled::mapped(Box::new(keys), &renames);
                let all_keys = all_keys
                    .map(renamed)
                    .filter(|_| self.loader.options.mode.policy().takes_deletes());
                let all_keys = all_keys.as_ref().map(|keys| keys as _);
                let mut produced = self.compare_moved(
                    target,
                    source,
                    &renamed(keys),
                    all_keys,
                    last.has_plain_keys,
                )?;
                let counts = &mut produced.summary.counts;
                counts.unchanged = last.rows.saturating_sub(counts.updates + counts.deletes);
                (position.runs, position.has_plain_keys) =
                    (last.runs.saturating_add(1), last.has_plain_keys);
                produced
            }
            (Err(why), _) | (_, Err(why)) => {
                let mut produced = self.compare(
                    target,
                    source.clone(),
                    (target.rows()?, Origin::WholeTable),
                    None,
                )?;
                let Counts { unchanged, updates, deletes, .. } = produced.summary.counts;
                // A row that stays although the source lacks it may be spelled in any way.
                let keeps_strays =
                    deletes > 0 && !self.loader.options.mode.policy().takes_deletes();
                position.has_plain_keys =
                    !keeps_strays && target.has_plain_keys(&*source, unchanged + updates)?;
                produced.summary.notes.push(format!("every row was compared, because {why}"));
                produced
            }
        };
        let (counts, takes_deletes) =
            (produced.summary.counts, self.loader.options.mode.policy().takes_deletes());
        position.rows = counts.new_rows() + if takes_deletes { 0 } else { counts.deletes };
        produced.summary.notes.extend(note);
        Ok(Produced { receipt: Some(Receipt { position, consumption }), ..produced })
    }

    /// The table's position, or why it must not be used.
    fn last_position(
        &self,
        target: &dyn Target,
        distrust: Option<&str>,
    ) -> Result<Result<Position, String>> {
        Ok(match (distrust, target.position()?.as_deref().and_then(Position::parse)) {
            (Some(why), _) => Err(why.into()),
            (_, None) => Err("the table has no position in the source's changes".into()),
            (_, Some(last))
                if self.loader.full_every.is_some_and(|every| last.runs >= every.get()) =>
            {
                Err("a full comparison is due".into())
            }
            (_, Some(last)) if last.rows > 0 && target.is_empty()? => {
                Err("the table was emptied".into())
            }
            (_, Some(last)) => Ok(last),
        })
    }

    /// With `all_keys`, a pass over both tables' keys finds the deletes.
    fn compare_moved(
        &self,
        target: &dyn Target,
        rows: Arc<dyn Source + 'a>,
        keys: &dyn Source,
        all_keys: Option<&dyn Source>,
        are_plain: bool,
    ) -> Result<Produced<'a>> {
        let (options, progress) = (target.comparison(), &self.loader.runtime.progress);
        let (keys, count) = put_aside(&[keys], options)?;
        let compare_keys = |all: &dyn Source| {
            let own = target.keys()?;
            let options = Options {
                no_before: true,
                sample_rows: 0,
                ..options.keyed_within(options.key.clone(), &own.schema())
            };
            let diff = Diff::new(&*own, all, &options)?;
            let store = StoredRows::new(&diff);
            let counts = diff.run(Some(&store), progress)?.counts;
            Ok::<_, Error>((store.into_sources().remove(ChangeKind::Deletes as usize), counts))
        };
        let by_key = all_keys.map(compare_keys).transpose()?;
        let vanished = by_key.iter().map(|(keys, counts)| (&**keys, counts.deletes));
        let wanted: Vec<(&dyn Source, u64)> =
            [(&keys as _, count)].into_iter().chain(vanished).collect();
        let produced = self.compare(
            target,
            rows,
            (target.rows_with_keys(&wanted, are_plain)?, Origin::SomeRows),
            None,
        )?;
        let Counts { inserts, deletes, .. } = produced.summary.counts;
        match by_key {
            Some((_, all)) if (all.inserts, all.deletes) != (inserts, deletes) => {
                Err(drifted(target, "the source has keys that its capture did not show"))
            }
            None if deletes > 0 => {
                refuse_strangers(target, produced.changes().deletes, &keys, progress)
                    .map(|()| produced)
            }
            _ => Ok(produced),
        }
    }
}

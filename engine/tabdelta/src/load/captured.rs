//! A sync that compares only the keys that a capture names.

use std::sync::Arc;

use tabdelta_core::{Relabelled, Rules};
use tabdelta_db::{Captured, Consumption, Locked, Moved, Position, Prepared, Session, Target};

use super::compare::{Compared, renames};
use super::sync::Sync;
use crate::runtime::Attempt;
use crate::table::key_names;
use crate::{BoxError, ChangeKind, Counts, Error, Options, Result, Side, Source, Stage, TableName};

/// What a captured load leaves to do.
pub(super) struct Receipt {
    /// It is stored in the load's transaction.
    pub position: Position,
    pub consumption: Consumption,
}

impl<'a> Sync<'a> {
    /// The step of its capture that comes before the snapshot, if it has one.
    pub(super) fn prepare(&self, attempt: &Attempt<'_>) -> Result<Option<Prepared>> {
        let (Some(method), Some(from)) = (&self.loader.capture, self.from.address()) else {
            return Ok(None);
        };
        let (key, read) = (
            key_names(&self.comparison.key, Side::New, self.comparison),
            attempt.read_options(Side::New, self.comparison.memory),
        );
        Prepared::new([from, &self.loader.to], method, &key, &read)
            .map(Some)
            .map_err(|cause| self.unreadable(cause))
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
    pub(super) fn capture<'s>(
        &'s self,
        (session, locked): (&'s Session, Locked),
        prepared: Prepared,
        attempt: &Attempt<'_>,
        distrust: Option<&str>,
        is_partial: &mut bool,
    ) -> Result<(Target<'s>, Compared<'a>)> {
        attempt.runtime.progress.enter(Stage::Open);
        let last = self.last_position(session, &locked, distrust)?;
        let comparison = Options { key: prepared.key(), ..self.comparison.clone() };
        let snapshot = attempt
            .snapshot_of(prepared.address())
            .map_err(|error| self.unreadable(error.cause))?;
        let read = attempt.read_options(Side::New, comparison.memory);
        let captured = prepared.read(
            &snapshot,
            last.as_ref().map_err(String::clone),
            &read,
            comparison.memory,
        );
        let Captured { rows, moved, next: mut position, note, consumption } =
            captured.map_err(|cause| self.unreadable(cause))?;
        let renames = renames(&rows, &comparison)?;
        *is_partial |= moved.is_ok();
        let (target, source) = self.align(session, locked, Arc::new(rows), &comparison)?;
        position.target = shape(&target);

        let mut compared = match (moved, last) {
            (Ok(_), Ok(last))
                if last.target != position.target || !target.added_columns().is_empty() =>
            {
                return Err(target.drifted("its columns, the mode or the rules have changed"));
            }
            (Ok(Moved { keys, all_keys }), Ok(last)) => {
                let renamed = |keys| Relabelled::mapped(Box::new(keys), &renames);
                let mut compared = self.compare_moved(
                    &target,
                    source,
                    &renamed(keys),
                    all_keys.map(renamed).as_ref().map(|keys| keys as _),
                )?;
                let counts = &mut compared.summary.counts;
                counts.unchanged = last.rows.saturating_sub(counts.updates + counts.deletes);
                position.runs = last.runs.saturating_add(1);
                Compared { is_partial: true, ..compared }
            }
            (Err(why), _) | (_, Err(why)) => {
                let mut compared =
                    self.compare(&target, source.clone(), Arc::new(target.rows()?), None)?;
                refuse_respelled_keys(&target, &*source, compared.summary.counts)?;
                compared.summary.notes.push(format!("every row was compared, because {why}"));
                compared
            }
        };
        let counts = compared.summary.counts;
        position.rows = counts.new_rows() + if target.takes_deletes() { 0 } else { counts.deletes };
        compared.summary.notes.extend(note);
        Ok((target, Compared { receipt: Some(Receipt { position, consumption }), ..compared }))
    }

    /// The table's position, or why it must not be used.
    fn last_position(
        &self,
        session: &Session,
        locked: &Locked,
        distrust: Option<&str>,
    ) -> Result<Result<Position, String>> {
        let stored = session.generation(locked)?.as_deref().and_then(Position::parse);
        Ok(match (distrust, stored) {
            (Some(why), _) => Err(why.into()),
            (_, None) => Err("the table has no position in the source's changes".into()),
            (_, Some(last))
                if self.loader.full_every.is_some_and(|every| last.runs >= every.get()) =>
            {
                Err("a full comparison is due".into())
            }
            (_, Some(last)) if last.rows > 0 && session.is_empty(locked)? => {
                Err("the table was emptied".into())
            }
            (_, Some(last)) => Ok(last),
        })
    }

    fn compare_moved(
        &self,
        target: &Target<'_>,
        rows: Arc<dyn Source + 'a>,
        keys: &dyn Source,
        all_keys: Option<&dyn Source>,
    ) -> Result<Compared<'a>> {
        let (keys, count) = target.keep_keys(keys)?;
        let by_key = all_keys
            .filter(|_| target.takes_deletes())
            .map(|all| target.compare_keys(all))
            .transpose()?;
        let vanished = by_key
            .iter()
            .map(|(store, found)| (store.source(ChangeKind::Deletes), found.counts.deletes));
        let wanted: Vec<(&dyn Source, u64)> =
            [(&keys as _, count)].into_iter().chain(vanished).collect();
        let compared =
            self.compare(target, rows, Arc::new(target.rows_with_keys(&wanted)?), None)?;
        let Counts { inserts, deletes, .. } = compared.summary.counts;
        match by_key {
            Some((_, all)) if (all.counts.inserts, all.counts.deletes) != (inserts, deletes) => {
                Err(target.drifted("the source has keys that its capture did not show"))
            }
            // The server may have found a row under another's key.
            None if deletes > 0
                && target.has_spelled_key()
                && target.count_strangers(compared.store.source(ChangeKind::Deletes), &keys)?
                    > 0 =>
            {
                Err(target.drifted("it takes two of the source's keys for one"))
            }
            _ => Ok(compared),
        }
    }
}

/// A hash of what must stay the same, on the target's side, for a position to hold.
fn shape(target: &Target<'_>) -> String {
    let options = target.comparison();
    let rules = Rules {
        key: options.key.clone(),
        ignore: options.ignore.clone(),
        columns: options.columns.clone(),
        new_reading: options.reading[1].clone(),
        ..Rules::default()
    };
    let described = serde_json::json!([target.shape(), rules]).to_string();
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(described.as_bytes()))
}

/// Later runs find rows by the server's own equality, and would take a row that it misses for a new one.
fn refuse_respelled_keys(target: &Target<'_>, source: &dyn Source, counts: Counts) -> Result<()> {
    let shared = counts.unchanged + counts.updates;
    if shared == 0 || !target.has_spelled_key() {
        return Ok(());
    }
    let (keys, count) = target.keep_keys(source)?;
    match target.count_with_keys(&keys, count)? {
        found if found < shared => Err(Error::InvalidOptions(format!(
            "the table spells {} of its keys otherwise than the source, so --capture would not find their rows; load it once with --mode reload",
            shared - found
        ))),
        _ => Ok(()),
    }
}

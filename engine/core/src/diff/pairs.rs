//! Brings the two versions of each updated row together.
//!
//! New versions are found in NEW's order and old ones in OLD's. So the new ones are sorted by their
//! row of OLD, and then meet the old ones as those are fetched.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use super::Job;
use super::confirm::changed_cells;
use super::respelling::Respelling;
use super::scope::{Scope, only};
use crate::rules::{Domain, Plan, is_untyped_text};
use crate::spill::Sorter;
use crate::{ChangedCells, ColumnChanges, Error, Pairs, Result, RowId, Side};

pub(super) struct Pairing<'a> {
    plan: &'a Plan,
    new_versions: Sorter,
    /// For each compared non-key column.
    changes: Vec<u64>,
    respellings: Vec<Option<Respelling>>,
    scope: Option<&'a Scope>,
    pub tally: Tally,
}

/// The rows with unequal fingerprints that are special.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// They differ by no more than the tolerances.
    pub tolerated: u64,
    pub outside_scope: u64,
    /// They are in scope by their old version alone.
    pub left_scope: u64,
}

impl<'a> Pairing<'a> {
    /// There is none unless something needs the values side by side.
    pub fn new(job: &Job<'a>, is_wanted: bool) -> Option<Self> {
        let plan = job.plan;
        let are_text_files =
            job.old.source.text_format().and(job.new.source.text_format()).is_some();
        let respellings: Vec<_> = plan
            .values
            .iter()
            .map(|column| {
                let is_text =
                    |side: usize| is_untyped_text(plan.schemas[side].field(column.positions[side]));
                (are_text_files
                    && matches!(column.domain, Domain::Bytes)
                    && is_text(0)
                    && is_text(1))
                .then(Respelling::new)
            })
            .collect();
        let is_needed =
            is_wanted || plan.rules.defers_updates() || respellings.iter().any(Option::is_some);
        (is_needed && plan.has_before && !job.options.no_key).then(|| Pairing {
            plan,
            new_versions: Sorter::new(&plan.schemas[1], job.options),
            changes: vec![0; respellings.len()],
            respellings,
            scope: job.scope,
            tally: Tally::default(),
        })
    }

    pub fn add_new(&mut self, old_rows: &[RowId], rows: &RecordBatch) -> Result<()> {
        self.new_versions.push(old_rows.iter().map(|row| row.to_word()), rows)
    }

    /// Takes the next old versions, up to the row `last`, and returns the pairs that differ.
    pub fn add_old(&mut self, last: RowId, old: &RecordBatch) -> Result<Pairs> {
        let new = self.new_versions.take_through(last.to_word())?;
        if new.num_rows() != old.num_rows() {
            return Err(Error::Internal("an updated row has lost its other version".into()));
        }
        let mut changed = changed_cells(self.plan, [old, &new]);
        let (mut old, mut new) = (old.clone(), new);
        if self.plan.rules.defers_updates() {
            let count = |rows: &BooleanBuffer| rows.count_set_bits() as u64;
            let mut in_scope = BooleanBuffer::new_set(old.num_rows());
            if let Some(scope) = self.scope {
                let by_new = scope.matches(Side::New, &new)?;
                in_scope = &scope.matches(Side::Old, &old)? | &by_new;
                self.tally.left_scope += count(&in_scope) - count(&by_new);
            }
            let kept = &changed
                .iter()
                .fold(BooleanBuffer::new_unset(old.num_rows()), |any, rows| &any | rows)
                & &in_scope;
            self.tally.outside_scope += count(&!&in_scope);
            self.tally.tolerated += count(&in_scope) - count(&kept);
            changed
                .iter_mut()
                .for_each(|rows| *rows = kept.set_indices().map(|row| rows.value(row)).collect());
            (old, new) = (only(&old, &kept)?, only(&new, &kept)?);
        }
        let cells = self
            .plan
            .values
            .iter()
            .zip(changed)
            .map(|(column, rows)| ChangedCells { positions: column.positions, rows });
        let pairs = Pairs { old, new, cells: cells.collect() };
        self.count_cells(&pairs);
        Ok(pairs)
    }

    fn count_cells(&mut self, pairs: &Pairs) {
        for ((cells, count), respelling) in
            pairs.cells.iter().zip(&mut self.changes).zip(&mut self.respellings)
        {
            *count += cells.rows.count_set_bits() as u64;
            let Some(respelling) =
                respelling.as_mut().filter(|known| !known.is_ruled_out() && cells.rows.has_true())
            else {
                continue;
            };
            let arrays =
                [pairs.old.column(cells.positions[0]), pairs.new.column(cells.positions[1])];
            let [Ok(old), Ok(new)] =
                arrays.map(|array| arrow_cast::cast(array, &DataType::Utf8View))
            else {
                continue;
            };
            for row in cells.rows.set_indices() {
                respelling.weigh([&old, &new].map(|texts| {
                    if texts.is_valid(row) { texts.as_string_view().value(row) } else { "" }
                }));
            }
        }
    }

    pub fn finish(self) -> Vec<ColumnChanges> {
        let columns = self.plan.values.iter().zip(self.changes).zip(self.respellings);
        let changed =
            columns.filter(|((_, rows), _)| *rows > 0).map(|((column, rows), respelling)| {
                ColumnChanges {
                    column: column.name.clone(),
                    rows,
                    ignored_by: respelling.and_then(|respelling| respelling.flags(&column.name)),
                }
            });
        changed.collect()
    }
}

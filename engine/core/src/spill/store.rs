//! Changed rows put aside, to be read again as tables.

use std::sync::Mutex;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::Spool;
use crate::pipeline::lock;
use crate::{
    Diff, Error, Options, ReadError, Result, RowId, Side, Source, Split, Splits, pick_rows,
};

/// Small batches are joined up to this many rows or bytes, since each has a fixed cost later.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

/// A table that is kept in memory and then in a temporary file.
pub struct Rows {
    name: String,
    schema: SchemaRef,
    empty_is_null: bool,
    spool: Spool,
    intake: Mutex<Intake>,
}

#[derive(Default)]
struct Intake {
    open: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    stored: u32,
    /// The first of the stored batches, which are not in the spool.
    held: Vec<RecordBatch>,
    room_to_hold: usize,
}

impl Rows {
    /// An empty table. `name` is what messages call it.
    pub fn new(name: &str, schema: SchemaRef, empty_is_null: bool, options: &Options) -> Self {
        Rows {
            name: name.into(),
            empty_is_null,
            spool: Spool::new(
                (0..schema.fields().len()).collect(),
                options.memory.buffer() / 4,
                options,
            ),
            schema,
            intake: Mutex::default(),
        }
    }

    /// An empty table for rows that come from one side of a diff.
    pub fn of_side(diff: &Diff<'_>, side: Side) -> Self {
        Rows::new(
            diff.sources[side as usize].name(),
            diff.schema(side),
            diff.plan.rules.empty_is_null,
            diff.options,
        )
    }

    /// Holds its first batches as they are, for rows that will be read several times and soon.
    pub fn holding_some(self, options: &Options) -> Self {
        lock(&self.intake).room_to_hold =
            options.memory.held_rows().min(options.tuning.spill_after);
        self
    }

    /// The nth batch, if there are that many.
    pub fn batch(&self, at: u32) -> Result<Option<RecordBatch>> {
        let mut intake = lock(&self.intake);
        self.flush(&mut intake)?;
        let columns: Vec<usize> = (0..self.schema.fields().len()).collect();
        let is_stored = at < intake.stored;
        drop(intake);
        is_stored.then(|| self.stored(at, &columns)).transpose()
    }

    fn stored(&self, at: u32, columns: &[usize]) -> Result<RecordBatch> {
        let held = lock(&self.intake).held.get(at as usize).map(|batch| batch.project(columns));
        match held {
            Some(batch) => batch.map_err(|cause| Error::Internal(cause.to_string())),
            None => self.spool.batch_with(RowId { split: at, row: 0 }, columns),
        }
    }

    /// Adds rows at the end.
    pub fn push(&self, batch: RecordBatch) -> Result<()> {
        let mut intake = lock(&self.intake);
        intake.rows += batch.num_rows();
        intake.bytes += batch.get_array_memory_size();
        intake.open.push(batch);
        if intake.rows < BATCH_ROWS && intake.bytes < BATCH_BYTES {
            Ok(())
        } else {
            self.flush(&mut intake)
        }
    }

    fn flush(&self, intake: &mut Intake) -> Result<()> {
        (intake.rows, intake.bytes) = (0, 0);
        for batch in crate::join_batches(std::mem::take(&mut intake.open)) {
            intake.room_to_hold = intake.room_to_hold.saturating_sub(batch.get_array_memory_size());
            match intake.room_to_hold {
                0 => self.spool.keep(RowId { split: intake.stored, row: 0 }, &batch)?,
                _ => intake.held.push(batch),
            }
            intake.stored += 1;
        }
        Ok(())
    }
}

impl Source for Rows {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let mut intake = lock(&self.intake);
        self.flush(&mut intake)?;
        let columns = columns.to_vec();
        Ok(Box::new((0..intake.stored).map(move |split| {
            let columns = columns.clone();
            Ok(Split::new(move |rows| pick_rows(self.stored(split, &columns)?, rows)))
        })))
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        Ok(())
    }

    fn empty_is_null(&self) -> bool {
        self.empty_is_null
    }
}

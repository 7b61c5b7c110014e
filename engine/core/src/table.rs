//! One side of a running diff: its passes, and the context that its errors need.

use std::ops::ControlFlow;
use std::sync::Mutex;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::take::take_record_batch;

use crate::compact::conform;
use crate::diff::value_text;
use crate::fingerprint::{BadText, Hashes, Hashing, RowHasher};
use crate::pipeline::{lock, run_in_order};
use crate::rules::Plan;
use crate::spool::Spool;
use crate::{
    Error, Place, Progress, ReadError, RecordSource, Result, RowId, Side, Sink, Source, Split,
    Splits, Stage, TableName, Tuning, catch_panic,
};

/// A claim in the join's table has 29 bits for its split.
const MAX_SPLITS: u32 = 1 << 29;

pub(crate) struct Table<'a> {
    pub side: Side,
    source: &'a dyn Source,
    plan: &'a Plan,
    seed: u64,
    progress: &'a Progress,
    sink: Option<&'a dyn Sink>,
    spool: Option<Spool>,
    /// The number of rows in each split that the first pass has committed.
    split_rows: Mutex<Vec<u32>>,
}

/// One batch of the first pass.
pub(crate) struct Hashed<'a> {
    pub first: RowId,
    pub batch: &'a RecordBatch,
    pub hashes: &'a Hashes,
}

impl<'a> Table<'a> {
    pub fn new(
        side: Side,
        source: &'a dyn Source,
        plan: &'a Plan,
        tuning: Tuning,
        progress: &'a Progress,
        sink: Option<&'a dyn Sink>,
    ) -> Self {
        let spool = (!source.is_repeatable()).then(|| {
            // With a key, NEW's changed rows leave in the first pass. Only naming duplicates needs a second.
            let mut columns = plan.key_positions(side);
            if side == Side::Old || columns.is_empty() {
                columns = (0..plan.carried[side as usize].len()).collect();
            }
            columns.sort_unstable();
            Spool::new(columns, tuning.spill_after)
        });
        Table {
            side,
            source,
            plan,
            seed: tuning.seed,
            progress,
            sink,
            spool,
            split_rows: Mutex::default(),
        }
    }

    /// A pass over every row. `visit` gathers each split's batches into an output, and `commit` takes
    /// those in order.
    pub fn scan<Output: Default + Send>(
        &self,
        hashing: Hashing,
        visit: impl Fn(&mut Output, Hashed<'_>, &mut RowHasher<'a>) -> Result<()> + Sync,
        mut commit: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
    ) -> Result<()> {
        let records = self.records();
        let hashing =
            if hashing == Hashing::Whole && records.is_some() { Hashing::Records } else { hashing };
        let (stage, mut columns) = match hashing {
            Hashing::Records => (Stage::Read(self.side), self.plan.key_positions(self.side)),
            Hashing::KeysOnly => (Stage::ReadKeys(self.side), self.plan.key_positions(self.side)),
            _ => (Stage::Read(self.side), self.all_columns()),
        };
        columns.sort_unstable();
        self.progress.enter(stage);
        lock(&self.split_rows).clear();
        let work = |(hasher, whole, hashes): &mut (RowHasher<'a>, RowHasher<'a>, Hashes),
                    split,
                    reader| {
            let mut output = Output::default();
            let mut first = RowId { split, row: 0 };
            for batch in self.read(reader, None)? {
                let batch = batch?;
                if batch.num_rows() == 0 {
                    continue;
                }
                let end = u32::try_from(first.row as usize + batch.num_rows())
                    .ok()
                    .filter(|_| split < MAX_SPLITS);
                let end = end
                    .ok_or_else(|| self.failed("it has too many parts, or too many rows in one"))?;
                if let Err(bad) = hasher.hash(&batch, hashes) {
                    return Ok(Err((first, batch, bad)));
                }
                if let Some(spool) = &self.spool {
                    spool.keep(first, &batch)?;
                }
                visit(&mut output, Hashed { first, batch: &batch, hashes }, whole)?;
                first.row = end;
            }
            Ok(Ok((first.row, output)))
        };
        // Bad text is reported at its turn, when the rows before it have been counted.
        let commit = |scanned: Result<_, (RowId, RecordBatch, BadText)>| {
            let (rows, output) =
                scanned.map_err(|(first, batch, bad)| self.bad_value(first, &batch, &bad))?;
            lock(&self.split_rows).push(rows);
            self.progress.finish_split(rows);
            commit(output)
        };
        let splits = self.guarded(|| match records.filter(|_| hashing == Hashing::Records) {
            Some(records) => records.splits_with_records(&columns),
            None => self.source.splits(&self.in_source(&columns)),
        })?;
        let scanned = run_in_order(
            splits,
            || (self.hasher().narrowed(hashing), self.hasher(), Hashes::default()),
            work,
            commit,
            || self.help_sink(),
        );
        self.conclude(scanned)
    }

    /// A later pass, over the rows that `wanted` lists for each split and the given carried
    /// columns, which rise. The batches have their declared types.
    pub fn fetch<Output: Send>(
        &self,
        columns: &[usize],
        wanted: &[Vec<u32>],
        visit: impl Fn(u32, Vec<RecordBatch>, &mut RowHasher<'a>) -> Result<Output> + Sync,
        mut commit: impl FnMut(Output) -> Result<()> + Send,
    ) -> Result<()> {
        let Some(last) = wanted.iter().rposition(|rows| !rows.is_empty()) else { return Ok(()) };
        self.progress.enter(Stage::Fetch(self.side));
        let splits: Box<dyn Iterator<Item = Result<Option<Split<'_>>>> + Send> = match self.spool {
            Some(_) => Box::new(std::iter::repeat_with(|| Ok(None))),
            None => Box::new(self.splits(columns)?.map(|split| split.map(Some))),
        };
        self.progress.expect_splits(last + 1);
        let declared =
            SchemaRef::new(self.schema().project(columns).map_err(|cause| self.failed(cause))?);
        let work = |hasher: &mut RowHasher<'a>, split: u32, reader: Option<Split<'a>>| {
            self.progress.check()?;
            let rows = &wanted[split as usize];
            let mut batches = Vec::new();
            let mut keep = |batch| {
                conform(&batch, &declared)
                    .map(|parts| batches.extend(parts))
                    .map_err(|cause| self.failed(cause))
            };
            if let Some(reader) = reader {
                self.read(reader, Some(rows))?.try_for_each(|batch| keep(batch?))?;
            } else if let Some(spool) = &self.spool {
                spool.fetch(split, rows, columns)?.into_iter().try_for_each(keep)?;
            }
            if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != rows.len() {
                return Err(self.changed());
            }
            self.progress.finish_split(lock(&self.split_rows)[split as usize]);
            visit(split, batches, hasher)
        };
        let mut committed = 0;
        let commit = |output| {
            committed += 1;
            commit(output).map(ControlFlow::Continue)
        };
        let fetched = run_in_order(
            splits.take(last + 1),
            || self.hasher(),
            work,
            commit,
            || self.help_sink(),
        );
        self.conclude(
            fetched.and_then(|()| if committed > last { Ok(()) } else { Err(self.changed()) }),
        )
    }

    /// The first batch that has rows, if any does.
    pub fn first_batch(&self) -> Result<Option<RecordBatch>> {
        for split in self.splits(&self.all_columns())? {
            if let Some(batch) = self
                .read(split?, None)?
                .find(|batch| !matches!(batch, Ok(batch) if batch.num_rows() == 0))
            {
                return batch.map(Some);
            }
        }
        Ok(None)
    }

    /// Copies some rows of a batch out, with their declared types.
    pub fn pick(&self, batch: &RecordBatch, rows: &[u32]) -> Result<Vec<RecordBatch>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let picked = take_record_batch(batch, &UInt32Array::from(rows.to_vec()));
        let mut picked = picked.map_err(|cause| self.failed(cause))?;
        // A table's own last column is never binary where it has records.
        if let (Some(source), Some(records)) = (self.records(), picked.columns().last())
            && *records.data_type() == DataType::BinaryView
        {
            picked = self.guard(|| source.expand(records))?;
        }
        conform(&picked, self.schema()).map_err(|cause| self.failed(cause))
    }

    /// Groups rows, which rise, by their split.
    pub fn by_split(&self, rows: impl IntoIterator<Item = RowId>) -> Vec<Vec<u32>> {
        let mut splits = vec![Vec::new(); self.split_count()];
        rows.into_iter().for_each(|id| splits[id.split as usize].push(id.row));
        splits
    }

    pub fn is_repeatable(&self) -> bool {
        self.spool.is_none()
    }

    pub fn share_of(&self, columns: &[usize]) -> Option<f64> {
        self.source.share_of(&self.in_source(columns))
    }

    fn records(&self) -> Option<&'a dyn RecordSource> {
        self.source.records().filter(|_| self.plan.by_record)
    }

    fn in_source(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().map(|&at| self.plan.carried[self.side as usize][at]).collect()
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.schema().fields().len()).collect()
    }

    pub fn schema(&self) -> &'a SchemaRef {
        &self.plan.schemas[self.side as usize]
    }

    pub fn hasher(&self) -> RowHasher<'a> {
        RowHasher::new(self.plan, self.side, self.seed)
    }

    pub fn split_count(&self) -> usize {
        lock(&self.split_rows).len()
    }

    pub fn rows(&self) -> u64 {
        lock(&self.split_rows).iter().copied().map(u64::from).sum()
    }

    pub fn name(&self) -> TableName {
        TableName { side: self.side, name: self.source.name().into() }
    }

    pub fn locate(&self, id: RowId) -> Place {
        self.source.locate(id).unwrap_or_else(|| {
            let earlier: u64 =
                lock(&self.split_rows).iter().take(id.split as usize).copied().map(u64::from).sum();
            Place::Row(earlier + u64::from(id.row) + 1)
        })
    }

    pub fn confirm_intact(&self) -> Result<()> {
        self.source.confirm_intact().map_err(|error| self.failed(error))
    }

    /// A file that changed under a pass is the cause of whatever else went wrong in it.
    fn conclude(&self, pass: Result<()>) -> Result<()> {
        self.progress.check()?;
        self.confirm_intact().and(pass)
    }

    fn splits(
        &self,
        columns: &[usize],
    ) -> Result<Box<dyn Iterator<Item = Result<Split<'a>>> + Send + '_>> {
        self.guarded(|| self.source.splits(&self.in_source(columns)))
    }

    fn guarded(
        &self,
        start: impl FnOnce() -> Result<Splits<'a>, ReadError>,
    ) -> Result<Box<dyn Iterator<Item = Result<Split<'a>>> + Send + '_>> {
        let mut splits = self.guard(start)?;
        self.progress.expect_splits(splits.size_hint().1.unwrap_or(0));
        Ok(Box::new(std::iter::from_fn(move || {
            self.guard(|| splits.next().transpose()).transpose()
        })))
    }

    fn read(
        &self,
        split: Split<'a>,
        rows: Option<&[u32]>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<'a, '_>> {
        let mut batches = self.guard(|| split.read(rows))?;
        Ok(std::iter::from_fn(move || self.guard(|| batches.next().transpose()).transpose()))
    }

    /// Every call into a source goes through here.
    fn guard<T>(&self, call: impl FnOnce() -> Result<T, ReadError>) -> Result<T> {
        self.progress.check()?;
        let result = catch_panic(call)
            .unwrap_or_else(|panic| Err(format!("its data is damaged ({panic})").into()));
        result.map_err(|error| self.failed(error))
    }

    fn help_sink(&self) -> Result<()> {
        self.sink.map_or(Ok(()), Sink::work)
    }

    fn failed(&self, error: impl Into<ReadError>) -> Error {
        Error::Read { table: self.name(), error: error.into() }
    }

    pub fn changed(&self) -> Error {
        self.failed("it changed while it was being read")
    }

    fn bad_value(&self, first: RowId, batch: &RecordBatch, bad: &BadText) -> Error {
        Error::BadValue {
            table: self.name(),
            place: self.locate(RowId { row: first.row + bad.row as u32, ..first }),
            column: batch.schema_ref().field(bad.column).name().clone(),
            value: crate::diff::abridged(
                value_text(batch.column(bad.column), bad.row).unwrap_or_default(),
            ),
            expected: bad.expected,
        }
    }
}

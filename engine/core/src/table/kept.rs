//! Rows that a first pass copied out, so that the second need not read their splits again.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;

use crate::pipeline::lock;
use crate::{RowId, join_batches};

/// It is only a cache: a split that lacks a wanted row here is read from its source.
#[derive(Default)]
pub(crate) struct KeptRows {
    splits: Mutex<HashMap<u32, Vec<Piece>>>,
    bytes: AtomicUsize,
}

/// Whole rows or their records, and the place of each in its split.
type Piece = (Vec<u32>, RecordBatch);

impl KeptRows {
    /// The bytes that have been added.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// `rows` count from `first`, and rise.
    pub fn add(&self, first: RowId, rows: &[u32], batch: RecordBatch) {
        self.bytes.fetch_add(batch.get_array_memory_size() + size_of_val(rows), Relaxed);
        let rows = rows.iter().map(|row| first.row + row).collect();
        lock(&self.splits).entry(first.split).or_default().push((rows, batch));
    }

    /// Forgets a split, and returns some of its rows if it has them all.
    pub fn take(&self, split: u32, wanted: &[u32]) -> Option<Vec<RecordBatch>> {
        let mut pieces = lock(&self.splits).remove(&split)?;
        pieces.sort_unstable_by_key(|(rows, _)| rows.first().copied());
        let (mut wanted, mut batches) = (wanted.iter().peekable(), Vec::new());
        for (rows, batch) in pieces {
            let places = (0..).zip(&rows).filter(|(_, row)| wanted.next_if_eq(row).is_some());
            let places =
                UInt32Array::from_iter_values(places.map(|(at, _)| at).collect::<Vec<_>>());
            match places.len() {
                0 => {}
                all if all == rows.len() => batches.push(batch),
                _ => batches.push(take_record_batch(&batch, &places).ok()?),
            }
        }
        wanted.peek().is_none().then(|| join_batches(batches))
    }
}

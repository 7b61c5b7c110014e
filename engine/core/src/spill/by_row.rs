//! Notes on some of a table's rows: added in any order, and read in the table's.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use super::Buckets;
use crate::pipeline::lock;
use crate::{Options, Result, RowId};

/// Passes read nearly in order, so only the last few buckets are ever asked for again.
const CACHED_BUCKETS: usize = 2;

pub(crate) struct ByRow {
    /// The number of the first row of each split, and last the number of rows.
    starts: Vec<u64>,
    /// Words per record: the row's number, and then its note.
    width: usize,
    rows_per_bucket: u64,
    buckets: Buckets,
    cache: Mutex<VecDeque<(u64, Arc<Vec<u64>>)>>,
}

impl ByRow {
    pub fn new(starts: Vec<u64>, note_words: usize, options: &Options) -> Self {
        let (rows, width) = (starts.last().copied().unwrap_or(0), 1 + note_words);
        let bucket_words = options
            .tuning
            .piece_words
            .map_or((options.memory.buffer() / 32).min(1 << 20), |words| 8 * words);
        let rows_per_bucket = (bucket_words / width).max(1) as u64;
        let buckets = Buckets::new(
            (rows / rows_per_bucket + 1) as usize,
            options.memory.buffer() / 2,
            options,
        );
        ByRow { starts, width, rows_per_bucket, buckets, cache: Mutex::default() }
    }

    /// Adds a note for each row. `notes` holds them end to end.
    pub fn add(&self, rows: impl IntoIterator<Item = RowId>, notes: &[u64]) -> Result<()> {
        let (note_words, mut record) = (self.width - 1, Vec::with_capacity(self.width));
        rows.into_iter().enumerate().try_for_each(|(at, id)| {
            let number = self.starts[id.split as usize] + u64::from(id.row);
            record.clear();
            record.push(number);
            record.extend_from_slice(&notes[at * note_words..][..note_words]);
            self.buckets.append((number / self.rows_per_bucket) as usize, &record)
        })
    }

    /// Gives `visit` each noted row of a split within a range, in order, with its note.
    pub fn read(
        &self,
        split: u32,
        rows: RangeInclusive<u32>,
        mut visit: impl FnMut(u32, &[u64]),
    ) -> Result<()> {
        let (start, end) = (self.starts[split as usize], self.starts[split as usize + 1]);
        let numbers = start + u64::from(*rows.start())..end.min(start + u64::from(*rows.end()) + 1);
        for bucket in
            numbers.start / self.rows_per_bucket..numbers.end.div_ceil(self.rows_per_bucket)
        {
            let records = self.sorted(bucket)?;
            let (mut low, mut high) = (0, records.len() / self.width);
            while low < high {
                let middle = low.midpoint(high);
                if records[middle * self.width] < numbers.start {
                    low = middle + 1
                } else {
                    high = middle
                }
            }
            for record in records[low * self.width..]
                .chunks_exact(self.width)
                .take_while(|record| record[0] < numbers.end)
            {
                visit((record[0] - start) as u32, &record[1..]);
            }
        }
        Ok(())
    }

    fn sorted(&self, bucket: u64) -> Result<Arc<Vec<u64>>> {
        let mut cache = lock(&self.cache);
        if let Some((_, records)) = cache.iter().find(|(cached, _)| *cached == bucket) {
            return Ok(records.clone());
        }
        cache.truncate(CACHED_BUCKETS - 1);
        let mut words = Vec::with_capacity(self.buckets.words(bucket as usize));
        self.buckets.read(bucket as usize, |piece| {
            words.extend_from_slice(piece);
            Ok(true)
        })?;
        let mut order: Vec<(u32, u32)> = words
            .iter()
            .step_by(self.width)
            .map(|number| (number % self.rows_per_bucket) as u32)
            .zip(0..)
            .collect();
        order.sort_unstable();
        let mut records = Vec::with_capacity(words.len());
        order.iter().for_each(|&(_, at)| {
            records.extend_from_slice(&words[at as usize * self.width..][..self.width])
        });
        cache.push_front((bucket, Arc::new(records)));
        Ok(cache[0].1.clone())
    }
}

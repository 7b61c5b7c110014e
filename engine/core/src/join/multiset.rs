//! The join without a key: both sides are radix-partitioned by hash, and each partition is sorted
//! and merged on its own.

use std::cmp::Ordering;

use rayon::prelude::*;

use crate::RowId;
use crate::fingerprint::Key;

const PARTITION_BITS: u32 = 8;

/// The hashed rows of one side.
pub(crate) struct Partitions(Vec<Vec<(Key, RowId)>>);

impl Partitions {
    pub fn new() -> Self {
        Partitions(vec![Vec::new(); 1 << PARTITION_BITS])
    }

    pub fn add_split(&mut self, split: u32, keys: &[Key]) {
        for (row, &key) in (0..).zip(keys) {
            self.0[(key[0] >> (64 - PARTITION_BITS)) as usize].push((key, RowId { split, row }));
        }
    }

    /// The rows of each side that have no partner, in order. Of equal rows, the earliest pair up.
    pub fn unmatched(old: Self, new: Self) -> [Vec<RowId>; 2] {
        let (deleted, inserted): (Vec<_>, Vec<_>) =
            old.0.into_par_iter().zip(new.0).map(merge).unzip();
        [deleted, inserted].map(|parts| {
            let mut rows = parts.concat();
            rows.par_sort_unstable();
            rows
        })
    }
}

type Partition = Vec<(Key, RowId)>;

fn merge((mut old, mut new): (Partition, Partition)) -> (Vec<RowId>, Vec<RowId>) {
    old.sort_unstable();
    new.sort_unstable();
    let (mut deleted, mut inserted) = (Vec::new(), Vec::new());
    let (mut old, mut new) = (&old[..], &new[..]);
    while let ([(old_key, old_row), old_rest @ ..], [(new_key, new_row), new_rest @ ..]) =
        (old, new)
    {
        match old_key.cmp(new_key) {
            Ordering::Equal => (old, new) = (old_rest, new_rest),
            Ordering::Less => {
                deleted.push(*old_row);
                old = old_rest;
            }
            Ordering::Greater => {
                inserted.push(*new_row);
                new = new_rest;
            }
        }
    }
    deleted.extend(old.iter().map(|(_, row)| row));
    inserted.extend(new.iter().map(|(_, row)| row));
    (deleted, inserted)
}

//! Judges by the first keys of both sides whether reading in step is likely to pay.

use std::collections::HashMap;

use super::Job;
use super::twins::Twins;
use crate::Result;
use crate::fingerprint::{Hashes, Hashing, Key};
use crate::join::Unhashed;
use crate::table::Operand;

/// Enough rows to tell chance from order.
const ROWS: usize = 2048;

pub(super) struct Trial {
    pub is_promising: bool,
    /// About how many rows both sides have together, unless a server sends one.
    pub rows: Option<u64>,
}

/// The start of one side.
struct Start {
    keys: Vec<Key>,
    is_rising: bool,
    /// About how many rows the whole side has.
    rows: u64,
}

impl Trial {
    pub fn of(job: &Job<'_>, twins: &Twins) -> Result<Trial> {
        if job.old.is_served() || job.new.is_served() {
            return Ok(Trial { is_promising: true, rows: None });
        } else if let rows @ Some(_) = twins.rows_if_many() {
            return Ok(Trial { is_promising: true, rows });
        }
        let [old_splits, new_splits] = twins.split_counts();
        let (old, new) = rayon::join(
            || Start::of(job, &job.old, old_splits),
            || Start::of(job, &job.new, new_splits),
        );
        let (old, new) = (old?, new?);
        let places: HashMap<Key, usize, Unhashed> = old.keys.iter().copied().zip(0..).collect();
        let repeats_key = places.len() < old.keys.len();
        let found: Vec<usize> =
            new.keys.iter().filter_map(|key| places.get(key).copied()).collect();
        let in_order =
            found.windows(2).filter(|pair| (1..4).contains(&pair[1].wrapping_sub(pair[0])));
        let agree = 4 * in_order.count() >= places.len().min(new.keys.len())
            || (old.is_rising && new.is_rising);
        // Rows without a partner cost more here than in a hash join.
        let are_of_a_size = old.rows.min(new.rows) * 2 >= old.rows.max(new.rows);
        Ok(Trial {
            is_promising: agree && are_of_a_size && !repeats_key,
            rows: Some(old.rows + new.rows),
        })
    }
}

impl Start {
    fn of(job: &Job<'_>, table: &Operand<'_>, known_splits: usize) -> Result<Start> {
        let hashing = if job.options.no_key { Hashing::KeysOfWhole } else { Hashing::KeysOnly };
        let (mut hasher, mut hashes) = (table.hasher().narrowed(hashing), Hashes::default());
        let (mut keys, mut is_rising, mut splits_read) = (Vec::new(), true, 0);
        let splits = table.splits_for(hashing)?;
        let all_splits = splits.size_hint().1.unwrap_or(known_splits) as u64;
        'reading: for split in splits {
            splits_read += 1;
            for batch in table.read(split?, None)? {
                hasher.hash(&batch?, &mut hashes).map_err(|_| table.changed())?;
                is_rising &= hashes.span().is_rising;
                keys.extend(&hashes.keys);
                if keys.len() >= ROWS {
                    break 'reading;
                }
            }
        }
        let estimate = keys.len() as u64 * all_splits.max(splits_read) / splits_read.max(1);
        keys.truncate(ROWS);
        Ok(Start { keys, is_rising, rows: table.source.row_count().unwrap_or(estimate) })
    }
}

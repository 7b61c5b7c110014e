//! Finds the rows of both sides that meet: runs of equal keys, in both tables' order.
//!
//! Where two keys differ, it looks ahead on both sides for the nearest shared one, and passes over
//! the rows before that. Those may still have partners elsewhere, so a poor choice costs only time.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatch;

use crate::RowId;
use crate::fingerprint::{Key, Span};
use crate::join::Unhashed;

/// Up to this many keys a side, trying every pair is faster than a hash table.
const FEW_KEYS: usize = 16;

/// One batch of one side. The meetings that it takes part in mark its rows.
pub(super) struct Portion {
    pub first: RowId,
    pub batch: RecordBatch,
    pub keys: Vec<Key>,
    pub span: Span,
    pub bytes: usize,
    pub marks: Mutex<Marks>,
}

/// The rows of a portion that are not plainly unchanged.
#[derive(Default)]
pub(super) struct Marks {
    pub unmatched: Vec<u32>,
    pub updated: Vec<u32>,
}

/// Consecutive rows that have the same keys on both sides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Run {
    pub old: usize,
    pub new: usize,
    pub rows: usize,
}

/// What became of the rows of two portions, until one of them ended.
#[derive(Default)]
pub(super) struct Meeting {
    /// A side that has ended has none.
    pub portions: [Option<Arc<Portion>>; 2],
    pub runs: Vec<Run>,
    pub unmatched: [Vec<Range<u32>>; 2],
}

impl Meeting {
    pub fn bytes(&self) -> usize {
        self.portions.iter().flatten().map(|portion| portion.bytes).sum()
    }
}

/// The rows of one side that have been read and not yet passed.
#[derive(Default)]
pub(super) struct Window {
    pub portions: VecDeque<Arc<Portion>>,
    pub has_ended: bool,
    /// Whether the aligner waits for more of this side.
    pub is_short: bool,
    /// The next row of the first portion.
    at: usize,
    /// The rows from there on that are known to meet nothing.
    to_pass: usize,
    ahead: Vec<Key>,
}

pub(super) struct Aligner {
    pub windows: [Window; 2],
    most_rows: usize,
    most_bytes: usize,
    meeting: Meeting,
    /// Each counts the rows of both sides.
    all_rows: Option<u64>,
    met: u64,
    unmatched: u64,
    /// Rows that were passed on both sides at once, which inserts and deletes seldom cause.
    astray: u64,
}

impl Aligner {
    /// It looks ahead by at most so many rows and bytes of each side. Of about `all_rows`, `met` are
    /// settled already. Without that number it is never lost, and at worst stops looking.
    pub fn new(most_rows: usize, most_bytes: usize, all_rows: Option<u64>, met: u64) -> Self {
        Aligner {
            windows: [(); 2].map(|()| Window { is_short: true, ..Window::default() }),
            most_rows,
            most_bytes,
            meeting: Meeting::default(),
            all_rows,
            met,
            unmatched: 0,
            astray: 0,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.windows.iter().all(|window| window.has_ended && window.portions.is_empty())
    }

    /// Whether so little has met that starting again as a hash join would be faster than going on.
    pub fn is_lost(&self) -> bool {
        let (passed, allowance) = (self.met + self.unmatched, self.most_rows as u64 / 8);
        let is_mostly_unmatched = self.unmatched > allowance + 2 * self.met;
        self.all_rows.is_some_and(|all_rows| {
            4 * passed < all_rows
                && (self.astray > allowance + self.met / 4
                    || (8 * passed > all_rows && is_mostly_unmatched))
        })
    }

    /// Whether the orders have so little in common that looking for shared keys no longer pays.
    fn is_futile(&self) -> bool {
        self.all_rows.is_none() && self.astray > self.most_rows as u64 + 4 * self.met
    }

    /// The next meeting, unless it is finished or lost, or a window is short.
    pub fn advance(&mut self) -> Option<Meeting> {
        loop {
            for window in &mut self.windows {
                window.is_short = window.portions.is_empty() && !window.has_ended;
            }
            let is_short = self.windows.iter().any(|window| window.is_short);
            if is_short || self.is_finished() || self.is_lost() {
                return None;
            }
            self.pass_unmatched();
            if self.windows.iter().any(|window| window.rest().is_empty()) {
                self.meeting.portions = self.windows.each_mut().map(Window::hand_over);
                return Some(std::mem::take(&mut self.meeting));
            }
            let [old, new] = &mut self.windows;
            match shared_start(old.rest(), new.rest()) {
                0 => {
                    [self.windows[0].to_pass, self.windows[1].to_pass] = self.rows_to_pass()?;
                    self.astray += 2 * self.windows[0].to_pass.min(self.windows[1].to_pass) as u64;
                }
                rows => {
                    self.meeting.runs.push(Run { old: old.at, new: new.at, rows });
                    (old.at, new.at) = (old.at + rows, new.at + rows);
                    self.met += 2 * rows as u64;
                }
            }
        }
    }

    fn pass_unmatched(&mut self) {
        let passes_all =
            self.is_futile() || self.windows.iter().any(|window| window.portions.is_empty());
        for (window, unmatched) in self.windows.iter_mut().zip(&mut self.meeting.unmatched) {
            let rows =
                window.rest().len().min(if passes_all { usize::MAX } else { window.to_pass });
            unmatched.extend((rows > 0).then(|| window.at as u32..(window.at + rows) as u32));
            (window.at, window.to_pass) = (window.at + rows, window.to_pass.saturating_sub(rows));
            self.unmatched += rows as u64;
        }
    }

    /// How many rows of each side lie before the next shared key, unless a window is short.
    fn rows_to_pass(&mut self) -> Option<[usize; 2]> {
        let mut width = 4.min(self.most_rows);
        loop {
            self.windows.iter_mut().for_each(|window| window.look_ahead(width, self.most_bytes));
            let [old, new] = &self.windows;
            if old.is_short || new.is_short {
                return None;
            } else if let Some(rows) = nearest_shared(&old.ahead, &new.ahead) {
                return Some(rows);
            } else if width < self.most_rows && old.ahead.len().max(new.ahead.len()) == width {
                width = self.most_rows.min(4 * width);
                continue;
            }
            // Where keys rise, the side with the lower ones has yet to catch up.
            return Some(match [old, new].map(|window| window.portions[0].span) {
                [a, b] if a.is_rising && b.is_rising && a.greatest < b.greatest => {
                    [old.ahead.len(), 0]
                }
                [a, b] if a.is_rising && b.is_rising => [0, new.ahead.len()],
                _ => [old.ahead.len(), new.ahead.len()],
            });
        }
    }
}

impl Window {
    /// The keys that are left of the first portion.
    fn rest(&self) -> &[Key] {
        self.portions.front().map_or(&[], |portion| &portion.keys[self.at..])
    }

    fn hand_over(&mut self) -> Option<Arc<Portion>> {
        if !self.rest().is_empty() {
            return self.portions.front().cloned();
        }
        self.at = 0;
        self.portions.pop_front()
    }

    /// Gathers the next keys, and notes whether it needs more portions for that.
    fn look_ahead(&mut self, rows: usize, most_bytes: usize) {
        self.ahead.clear();
        let (mut start, mut bytes) = (self.at, 0);
        for (number, portion) in self.portions.iter().enumerate() {
            let keys = &portion.keys[std::mem::take(&mut start)..];
            self.ahead.extend_from_slice(&keys[..keys.len().min(rows - self.ahead.len())]);
            bytes += if number > 0 { portion.bytes } else { 0 };
            if self.ahead.len() == rows || bytes > most_bytes {
                return;
            }
        }
        self.is_short = !self.has_ended;
    }
}

/// How many of the first keys are the same.
fn shared_start(old: &[Key], new: &[Key]) -> usize {
    old.iter().zip(new).take_while(|(old, new)| (old[0] ^ new[0]) | (old[1] ^ new[1]) == 0).count()
}

/// The places of the shared key that has the fewest others before it.
fn nearest_shared(old: &[Key], new: &[Key]) -> Option<[usize; 2]> {
    if old.len().max(new.len()) <= FEW_KEYS {
        let mut pairs =
            (1..old.len() + new.len()).flat_map(|sum| (0..=sum).map(move |at| [at, sum - at]));
        return pairs.find(|&[a, b]| old.get(a).is_some_and(|key| Some(key) == new.get(b)));
    }
    let places: HashMap<&Key, usize, Unhashed> =
        old.iter().enumerate().rev().map(|(at, key)| (key, at)).collect();
    let shared = new.iter().enumerate().filter_map(|(at, key)| Some([*places.get(key)?, at]));
    shared.min_by_key(|[old, new]| old + new)
}

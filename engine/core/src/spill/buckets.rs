//! Words sorted into buckets, each of which is read back on its own.

use std::sync::Mutex;

use super::{Spill, Stored};
use crate::pipeline::lock;
use crate::{Options, Result};

/// How many pieces the disk is asked for before they are needed.
const PIECES_AHEAD: usize = 32;

pub(crate) struct Buckets {
    spill: Spill,
    buckets: Vec<Mutex<Bucket>>,
    /// How many words a bucket gathers before it puts them aside.
    piece_words: usize,
}

#[derive(Default)]
struct Bucket {
    open: Vec<u64>,
    pieces: Vec<Stored>,
    words: usize,
}

impl Buckets {
    /// Beyond its buffers, it keeps `memory` bytes before it turns to a file.
    pub fn new(count: usize, memory: usize, options: &Options) -> Self {
        /// Smaller pieces would cost more to keep track of than they hold.
        const FEWEST_WORDS: usize = 512;
        Buckets {
            spill: Spill::new(memory, options),
            buckets: std::iter::repeat_with(Mutex::default).take(count).collect(),
            piece_words: options.tuning.piece_words.unwrap_or(
                (options.memory.buffer() / 8 / count.max(1)).clamp(FEWEST_WORDS, 1 << 15),
            ),
        }
    }

    /// The words stay together in one piece. What one thread appends stays in order if no other does.
    pub fn append(&self, bucket: usize, words: &[u64]) -> Result<()> {
        let mut held = lock(&self.buckets[bucket]);
        let Bucket { open, words: count, .. } = &mut *held;
        let (needed, mut full) = (open.len() + words.len(), Vec::new());
        if needed > self.piece_words && !open.is_empty() {
            full = std::mem::replace(open, Vec::with_capacity(self.piece_words));
        } else if needed > open.capacity() {
            open.reserve_exact((2 * needed).min(self.piece_words).max(needed) - open.len());
        }
        open.extend_from_slice(words);
        *count += words.len();
        drop(held);
        if !full.is_empty() {
            // Other threads go on adding to the bucket while this one waits for the disk.
            let piece = self.spill.put(bytemuck::cast_slice(&full))?;
            lock(&self.buckets[bucket]).pieces.push(piece);
        }
        Ok(())
    }

    pub fn into_spill(self) -> Spill {
        self.spill
    }

    pub fn words(&self, bucket: usize) -> usize {
        lock(&self.buckets[bucket]).words
    }

    /// Gives `visit` a bucket's pieces in order, for as long as it returns `true`.
    pub fn read(&self, bucket: usize, mut visit: impl FnMut(&[u64]) -> Result<bool>) -> Result<()> {
        let (bucket, mut words) = (lock(&self.buckets[bucket]), Vec::new());
        let mut ahead = bucket.pieces.iter();
        ahead.by_ref().take(PIECES_AHEAD).for_each(|piece| self.spill.will_get(piece));
        for piece in &bucket.pieces {
            if let Some(later) = ahead.next() {
                self.spill.will_get(later);
            }
            words.resize(piece.len() / 8, 0);
            self.spill.get_into(piece, bytemuck::cast_slice_mut(&mut words))?;
            if !visit(&words)? {
                return Ok(());
            }
        }
        visit(&bucket.open).map(drop)
    }
}

//! The NH hash of UMAC: halves of a cell are added to those of a salt and multiplied, and the
//! products are summed. For random salts, two inputs of one length collide with a chance of 2^-64.
//! That is enough for values, which meet one partner, and not for keys, which meet every other.

use super::{Cell, hash_bytes, hash_cells};

/// Bytes per round. Most text fits in one, so the loop's length is easy to predict.
const ROUND: usize = 48;

/// Past this, XXH3's vector loop is as fast.
const LONGEST: usize = 5 * ROUND;

#[inline(always)]
pub(crate) fn product(low: u64, high: u64, salt: Cell) -> Cell {
    Cell::from(low.wrapping_add(salt as u64)) * Cell::from(high.wrapping_add((salt >> 64) as u64))
}

/// Hashes values of 8 bytes or more.
pub(crate) struct BytesHasher {
    salts: [[Cell; ROUND / 16]; LONGEST / ROUND],
    length_salt: Cell,
    seed: u64,
}

impl BytesHasher {
    pub fn new(seed: u64) -> Self {
        let salt = |round: usize, at: usize| hash_cells(&[round as Cell, at as Cell], seed);
        BytesHasher {
            salts: std::array::from_fn(|round| std::array::from_fn(|at| salt(round, at))),
            length_salt: salt(0, ROUND / 16),
            seed,
        }
    }

    /// Each round takes six little-endian words. One that would pass the end is the last 8 bytes.
    #[inline(always)]
    pub fn hash(&self, bytes: &[u8]) -> Cell {
        let Some(last) = bytes.len().checked_sub(8).filter(|_| bytes.len() <= LONGEST) else {
            return hash_bytes(bytes, self.seed);
        };
        let word = |at: usize| {
            bytes[at.min(last)..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word))
        };
        let mut sum = self.length_salt.wrapping_mul(bytes.len() as Cell);
        let whole_rounds = bytes[..bytes.len() - 1].as_chunks::<ROUND>().0;
        for (round, salts) in whole_rounds.iter().zip(&self.salts) {
            for (&pair, &salt) in round.as_chunks().0.iter().zip(salts) {
                let pair = Cell::from_le_bytes(pair);
                sum = sum.wrapping_add(product(pair as u64, (pair >> 64) as u64, salt));
            }
        }
        let mut at = ROUND * whole_rounds.len();
        for &salt in &self.salts[whole_rounds.len()] {
            sum = sum.wrapping_add(product(word(at), word(at + 8), salt));
            at += 16;
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_byte_and_the_length_count() {
        let (hasher, mut seen) = (BytesHasher::new(1), HashSet::new());
        for length in 8..LONGEST + 20 {
            let mut bytes = vec![0; length];
            assert!(seen.insert(hasher.hash(&bytes)));
            for at in 0..length {
                bytes[at] = 0x80;
                assert!(seen.insert(hasher.hash(&bytes)), "byte {at} of {length}");
                bytes[at] = 0;
            }
        }
    }
}

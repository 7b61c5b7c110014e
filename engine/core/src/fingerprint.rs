//! Hashes each row's key and its other values, one cache-sized tile at a time.
//!
//! A row's hash starts at zero. Each group of up to [`GROUP`] columns replaces it with the
//! XXH3-128 of itself and their cells. The 64-bit XXH3 would be cheaper, but it mixes a word only
//! through a folded product, which a word and its complement (0 and -1) share far too often.

use arrow_array::RecordBatch;

use crate::Side;
use crate::cell::{Cell, Encoder, INVALID, hash_cells};
use crate::rules::{Compared, Plan};

/// With the running hash this makes 128 bytes, the most that XXH3 takes without a loop.
const GROUP: usize = 7;

/// Rows per tile: a group's cells and the running hashes fill 32 KiB, the smallest usual L1 cache.
const TILE: usize = 256;

/// A row's identity: 128 bits of hash, aligned like a `u64` so that entries pack tightly.
pub(crate) type Key = [u64; 2];

/// The hashes of one batch's rows.
#[derive(Default)]
pub struct Hashes {
    /// The hash of each row's key.
    pub keys: Vec<Key>,
    /// The hash of each row's other compared values.
    pub fingerprints: Vec<u64>,
}

/// Text that is no value of its column's domain.
#[derive(Debug)]
pub struct BadText {
    pub(crate) row: usize,
    pub(crate) column: usize,
    pub(crate) expected: &'static str,
}

/// Hashes the rows of one side. Each thread has its own.
pub struct RowHasher<'a> {
    identity: Vec<Column<'a>>,
    values: Vec<Column<'a>>,
    tile: Box<Tile>,
    seed: u64,
}

struct Column<'a> {
    position: usize,
    encoder: Encoder<'a>,
    /// What its text must spell, if it has text to parse.
    expected: Option<&'static str>,
}

struct Tile {
    cells: [[Cell; TILE]; GROUP],
    hashes: [Cell; TILE],
}

impl<'a> RowHasher<'a> {
    /// A hasher for batches of `side`'s carried columns.
    pub fn new(plan: &'a Plan, side: Side, seed: u64) -> Self {
        let column = |compared: &'a Compared| {
            let (position, domain) = (compared.positions[side as usize], &compared.domain);
            let field = plan.schemas[side as usize].field(position);
            Column {
                position,
                encoder: Encoder::new(domain, side, seed, plan.rules.empty_is_null),
                expected: domain.may_parse(field).then(|| domain.expected_text()),
            }
        };
        RowHasher {
            identity: plan.identity.iter().map(column).collect(),
            values: plan.values.iter().map(column).collect(),
            tile: Box::new(Tile { cells: [[0; TILE]; GROUP], hashes: [0; TILE] }),
            seed,
        }
    }

    /// Replaces `out` with the hashes of `batch`.
    pub fn hash(&mut self, batch: &RecordBatch, out: &mut Hashes) -> Result<(), BadText> {
        out.keys.clear();
        out.fingerprints.clear();
        for start in (0..batch.num_rows()).step_by(TILE) {
            let keys = self.tile.hash(&mut self.identity, batch, start, self.seed)?;
            out.keys.extend(keys.iter().map(|&hash| [hash as u64, (hash >> 64) as u64]));
            let values = self.tile.hash(&mut self.values, batch, start, self.seed)?;
            out.fingerprints.extend(values.iter().map(|&hash| hash as u64));
        }
        Ok(())
    }

    /// The cells of the `column`th compared non-key column.
    pub(crate) fn value_cells(&mut self, batch: &RecordBatch, column: usize) -> Vec<Cell> {
        let Column { position, encoder, .. } = &mut self.values[column];
        encoder.cells(batch.column(*position), 0..batch.num_rows())
    }
}

impl Tile {
    fn hash(
        &mut self,
        columns: &mut [Column<'_>],
        batch: &RecordBatch,
        start: usize,
        seed: u64,
    ) -> Result<&[Cell], BadText> {
        let rows = TILE.min(batch.num_rows() - start);
        self.hashes.fill(0);
        for group in columns.chunks_mut(GROUP) {
            for (column, cells) in group.iter_mut().zip(&mut self.cells) {
                let cells = &mut cells[..rows];
                column.encoder.encode(batch.column(column.position), start, cells);
                if let Some(expected) = column.expected
                    && let Some(at) = cells.iter().position(|&cell| cell == INVALID)
                {
                    return Err(BadText { row: start + at, column: column.position, expected });
                }
            }
            match group.len() {
                1 => self.fold::<2>(rows, seed),
                2 => self.fold::<3>(rows, seed),
                3 => self.fold::<4>(rows, seed),
                4 => self.fold::<5>(rows, seed),
                5 => self.fold::<6>(rows, seed),
                6 => self.fold::<7>(rows, seed),
                _ => self.fold::<8>(rows, seed),
            }
        }
        Ok(&self.hashes[..rows])
    }

    /// A constant length lets the compiler drop XXH3's branches.
    #[inline(never)]
    fn fold<const INPUTS: usize>(&mut self, rows: usize, seed: u64) {
        for row in 0..rows.min(TILE) {
            let inputs: [Cell; INPUTS] = std::array::from_fn(|at| match at {
                0 => self.hashes[row],
                _ => self.cells[at - 1][row],
            });
            self.hashes[row] = hash_cells(&inputs, seed);
        }
    }
}

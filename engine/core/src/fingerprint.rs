//! Hashes each row's key and its other values, one cache-sized tile at a time.
//!
//! A key's hash starts at zero. Each group of up to [`GROUP`] columns replaces it with the
//! XXH3-128 of itself and their cells. Keys need all 128 bits, because each meets every other.
//!
//! A fingerprint meets only one other, so it is the NH hash of the row's cells, at one
//! multiplication each, and then the high 64 bits of that times an odd salt. The nth column's salt,
//! from 1, is the seeded XXH3-128 of n as a cell; the odd salt is that of 0.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;

use crate::Side;
use crate::cell::{BytesHasher, Cell, Encoder, INVALID, NULL, hash_cells, numeral, product};
use crate::rules::{Compared, Domain, Plan};

/// With the running hash this makes 128 bytes, the most that XXH3 takes without a loop.
const GROUP: usize = 7;

/// Rows per tile: a group's cells and the running hashes fill 32 KiB, the smallest usual L1 cache.
const TILE: usize = 256;

/// The most key columns that are packed into one word, each with an equal share of its bits.
const PACKED_COLUMNS: usize = 4;

/// A row's identity. Where the key's cells are small enough to share 64 bits, it is a bijection of
/// those bits and then zero, which is exact and takes less room. Text is packed only if it is a
/// numeral. Any other key is 128 bits of hash.
pub(crate) type Key = [u64; 2];

/// What a pass reads and hashes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hashing {
    Whole,
    /// Its batches have the key's columns alone, and every fingerprint is zero.
    KeysOnly,
    /// Its batches are whole, and every fingerprint is zero.
    KeysOfWhole,
    /// Its batches are whole, but no keys are hashed.
    ValuesOnly,
    /// Its batches have the key's columns, then each row's image and record.
    Records,
    /// Its batches have the key's columns, then a digest's fingerprint.
    Stored,
}

/// The hashes of one batch's rows.
#[derive(Default)]
pub struct Hashes {
    /// The hash of each row's key.
    pub keys: Vec<Key>,
    /// The hash of each row's other compared values.
    pub fingerprints: Vec<u64>,
    /// If every key is packed, the packed words. They sort as the keys do.
    pub packed: Vec<u64>,
}

/// Where a batch's packed keys lie.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub least: u64,
    pub greatest: u64,
    /// Whether each is above the one before.
    pub is_rising: bool,
}

impl Hashes {
    /// Keys that are not all packed may lie anywhere.
    pub(crate) fn span(&self) -> Span {
        let words = &self.packed;
        let (Some(&first), Some(&last), true) =
            (words.first(), words.last(), words.len() == self.keys.len())
        else {
            return Span { least: 0, greatest: u64::MAX, is_rising: false };
        };
        let is_rising = words.is_sorted_by(|a, b| a < b);
        let widen = |(least, greatest): (u64, u64), &word| (least.min(word), greatest.max(word));
        let (least, greatest) =
            if is_rising { (first, last) } else { words.iter().fold((first, first), widen) };
        Span { least, greatest, is_rising }
    }
}

/// Text that is no value of its column's domain.
#[derive(Debug)]
pub struct BadText {
    pub(crate) row: usize,
    pub(crate) column: usize,
    pub(crate) name: String,
    pub(crate) expected: &'static str,
}

/// Hashes the rows of one side. Each thread has its own.
pub struct RowHasher<'a> {
    identity: Vec<Column<'a>>,
    values: Vec<Column<'a>>,
    /// The odd salt, and then one for each column of values.
    salts: Vec<Cell>,
    has_stored: bool,
    tile: Box<Tile>,
    seed: u64,
}

struct Column<'a> {
    position: usize,
    name: &'a str,
    encoder: Encoder<'a>,
    /// What its text must spell, if it has text to parse.
    expected: Option<&'static str>,
    is_text: bool,
}

struct Tile {
    /// Each column has a cache line to spare, so that a row's cells fall in different cache sets.
    cells: [[Cell; TILE + 4]; GROUP],
    hashes: [Cell; TILE],
    words: [u64; TILE],
}

impl<'a> RowHasher<'a> {
    /// A hasher for batches of `side`'s carried columns.
    pub fn new(plan: &'a Plan, side: Side) -> Self {
        let (seed, of_bytes) = (plan.seed, Arc::new(BytesHasher::new(plan.seed)));
        let column = |compared: &'a Compared| {
            let (position, domain) = (compared.positions[side as usize], &compared.domain);
            let field = plan.schemas[side as usize].field(position);
            Column {
                position,
                name: field.name(),
                encoder: Encoder::of_column(compared, side, seed),
                expected: domain.may_parse(field).then(|| domain.expected_text()),
                is_text: matches!(domain, Domain::Bytes | Domain::Padded),
            }
        };
        RowHasher {
            identity: plan.identity.iter().map(column).collect(),
            salts: (0..=plan.values.len() as Cell + 1).map(|n| hash_cells(&[n], seed)).collect(),
            has_stored: false,
            values: plan
                .values
                .iter()
                .filter(|_| side == Side::New || !plan.old_is_digest)
                .map(column)
                .map(|column| Column { encoder: column.encoder.for_values(&of_bytes), ..column })
                .collect(),
            tile: Box::new(Tile {
                cells: [[0; TILE + 4]; GROUP],
                hashes: [0; TILE],
                words: [0; TILE],
            }),
            seed,
        }
    }

    pub(crate) fn narrowed(mut self, hashing: Hashing) -> Self {
        match hashing {
            Hashing::Whole => {}
            Hashing::KeysOfWhole => self.values.clear(),
            Hashing::ValuesOnly => self.identity.clear(),
            Hashing::KeysOnly | Hashing::Records | Hashing::Stored => {
                self.has_stored = hashing == Hashing::Stored;
                self.values.clear();
                if hashing == Hashing::Records {
                    let encoder = Encoder::new(&Domain::Bytes, Side::Old, self.seed)
                        .for_values(&BytesHasher::new(self.seed).into());
                    self.values.push(Column {
                        position: self.identity.len(),
                        name: "",
                        encoder,
                        expected: None,
                        is_text: true,
                    });
                }
                let positions: Vec<usize> =
                    self.identity.iter().map(|column| column.position).collect();
                for column in &mut self.identity {
                    column.position =
                        positions.iter().filter(|&&other| other < column.position).count();
                }
            }
        }
        self
    }

    /// Replaces `out` with the hashes of `batch`.
    pub fn hash(&mut self, batch: &RecordBatch, out: &mut Hashes) -> Result<(), BadText> {
        out.keys.clear();
        out.fingerprints.clear();
        out.packed.clear();
        out.keys.reserve(if self.identity.is_empty() { 0 } else { batch.num_rows() });
        for start in (0..batch.num_rows()).step_by(TILE) {
            self.tile.identify(&mut self.identity, batch, start, self.seed, out)?;
            if self.has_stored {
                let stored =
                    batch.column(self.identity.len()).as_primitive::<UInt64Type>().values();
                out.fingerprints.extend(stored[start..].iter().take(TILE));
                continue;
            } else if self.values.is_empty() {
                out.fingerprints.resize(batch.num_rows(), 0);
                continue;
            }
            let sums = self.tile.sum(&mut self.values, batch, start, &self.salts[1..])?;
            let odd = self.salts[0] | 1;
            out.fingerprints.extend(sums.iter().map(|sum| (sum.wrapping_mul(odd) >> 64) as u64));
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
    fn identify(
        &mut self,
        columns: &mut [Column<'_>],
        batch: &RecordBatch,
        start: usize,
        seed: u64,
        Hashes { keys, packed, .. }: &mut Hashes,
    ) -> Result<(), BadText> {
        let halves = |&hash: &Cell| [hash as u64, (hash >> 64) as u64];
        if columns.is_empty() {
            return Ok(());
        }
        if columns.len() > PACKED_COLUMNS {
            keys.extend(self.hash(columns, batch, start, seed)?.iter().map(halves));
            return Ok(());
        }
        let rows = self.encode(columns, batch, start)?;
        let (bits, words) = (64 / columns.len() as u32, &mut self.words[..rows]);
        // The bias brings small negative numbers into range. What does not fit is the excess.
        let fitted = |cell: Cell| {
            let [low, high] = halves(&cell.wrapping_add(1 << (bits - 1)));
            (low, high | low.unbounded_shr(bits))
        };
        let numbered = |cell: Cell| fitted(numeral(cell).unwrap_or(NULL));
        let mut excess = 0;
        words.fill(0);
        for (column, cells) in columns.iter().zip(&self.cells) {
            let mut pack = |word: &mut u64, (own, over): (u64, u64)| {
                (*word, excess) = (word.unbounded_shl(bits) | own, excess | over);
            };
            let rows = words.iter_mut().zip(cells);
            match column.is_text {
                true => rows.for_each(|(word, &cell)| pack(word, numbered(cell))),
                false => rows.for_each(|(word, &cell)| pack(word, fitted(cell))),
            }
        }
        if excess == 0 {
            packed.extend_from_slice(words);
            keys.extend(words.iter().map(|&word| [scramble(word, seed), 0]));
            return Ok(());
        }
        self.hashes.fill(0);
        self.fold_group(columns.len(), rows, seed);
        keys.extend((0..rows).map(|row| {
            let fits = columns.iter().zip(&self.cells).all(|(column, cells)| {
                (if column.is_text { numbered(cells[row]) } else { fitted(cells[row]) }).1 == 0
            });
            if fits { [scramble(self.words[row], seed), 0] } else { halves(&self.hashes[row]) }
        }));
        Ok(())
    }

    fn hash(
        &mut self,
        columns: &mut [Column<'_>],
        batch: &RecordBatch,
        start: usize,
        seed: u64,
    ) -> Result<&[Cell], BadText> {
        self.hashes.fill(0);
        for group in columns.chunks_mut(GROUP) {
            let rows = self.encode(group, batch, start)?;
            self.fold_group(group.len(), rows, seed);
        }
        Ok(&self.hashes[..TILE.min(batch.num_rows() - start)])
    }

    fn sum(
        &mut self,
        columns: &mut [Column<'_>],
        batch: &RecordBatch,
        start: usize,
        salts: &[Cell],
    ) -> Result<&[Cell], BadText> {
        self.hashes.fill(0);
        for (group, salts) in columns.chunks_mut(GROUP).zip(salts.chunks(GROUP)) {
            let rows = self.encode(group, batch, start)?;
            match group.len() {
                1 => self.add_products::<1>(rows, salts),
                2 => self.add_products::<2>(rows, salts),
                3 => self.add_products::<3>(rows, salts),
                4 => self.add_products::<4>(rows, salts),
                5 => self.add_products::<5>(rows, salts),
                6 => self.add_products::<6>(rows, salts),
                _ => self.add_products::<GROUP>(rows, salts),
            }
        }
        Ok(&self.hashes[..TILE.min(batch.num_rows() - start)])
    }

    /// A constant number of columns keeps a row's sum in registers.
    #[inline(never)]
    fn add_products<const COLUMNS: usize>(&mut self, rows: usize, salts: &[Cell]) {
        let salts = &salts[..COLUMNS];
        for row in 0..rows.min(TILE) {
            self.hashes[row] = (0..COLUMNS).fold(self.hashes[row], |sum, column| {
                let cell = self.cells[column][row];
                sum.wrapping_add(product(cell as u64, (cell >> 64) as u64, salts[column]))
            });
        }
    }

    /// Fills the tile with a group's cells, and returns the number of rows.
    fn encode(
        &mut self,
        group: &mut [Column<'_>],
        batch: &RecordBatch,
        start: usize,
    ) -> Result<usize, BadText> {
        let rows = TILE.min(batch.num_rows() - start);
        for (column, cells) in group.iter_mut().zip(&mut self.cells) {
            let cells = &mut cells[..rows];
            column.encoder.encode(batch.column(column.position), start, cells);
            if let Some(expected) = column.expected
                && let Some(at) = cells.iter().position(|&cell| cell == INVALID)
            {
                return Err(BadText {
                    row: start + at,
                    column: column.position,
                    name: column.name.into(),
                    expected,
                });
            }
        }
        Ok(rows)
    }

    fn fold_group(&mut self, columns: usize, rows: usize, seed: u64) {
        match columns {
            1 => self.fold::<2>(rows, seed),
            2 => self.fold::<3>(rows, seed),
            3 => self.fold::<4>(rows, seed),
            4 => self.fold::<5>(rows, seed),
            5 => self.fold::<6>(rows, seed),
            6 => self.fold::<7>(rows, seed),
            _ => self.fold::<8>(rows, seed),
        }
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

/// Spreads neighbouring words over all 64 bits. Each step can be undone, so none collide.
#[inline(always)]
pub(crate) fn scramble(word: u64, seed: u64) -> u64 {
    let step = |word: u64, odd: u64| (word ^ word >> 32).wrapping_mul(odd);
    let word = step(step(word ^ seed, 0x9E37_79B9_7F4A_7C15), 0xD6E8_FEB8_6659_FD93);
    word ^ word >> 32
}

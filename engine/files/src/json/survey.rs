//! The first pass over JSON records: it checks them, learns their columns, and cuts them into chunks.
//!
//! Where a chunk's first record starts depends on all the text before. So threads guess that it is
//! the first brace that opens a line, and a guess counts only if the chunk before ends right there.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;
use tabdelta_core::ReadError;

use super::scan::{Fault, Names, Scanner, Token};
use crate::decode::NOT_UTF8;
use crate::input::Input;
use crate::limits::{longest_record, too_long};

/// The kinds of value that a column has, one bit for each [`Token`].
pub(super) type Kinds = u8;

pub(super) struct Chunk {
    /// Its records, with what separates them and what follows the last.
    pub bytes: Range<u64>,
    pub rows: u32,
    /// Whether each line is one record.
    pub is_lines: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    pub chunks: Vec<Chunk>,
    pub names: Names,
    pub kinds: Vec<Kinds>,
    /// The offset that follows the last record, or its array.
    pub end: Option<u64>,
}

pub(super) struct Surveyor<'a> {
    pub input: &'a Input,
    pub is_array: bool,
    pub chunk_bytes: usize,
}

impl Surveyor<'_> {
    /// `start` is at the first record.
    pub fn run(&self, start: u64) -> Result<Survey, ReadError> {
        /// Chunks per thread that are scanned before their guesses are checked.
        const WAVE: u64 = 16;
        let (mut whole, mut seam, step) = (Survey::default(), start, self.chunk_bytes as u64);
        while whole.end.is_none() {
            let edges: Vec<u64> = (0..WAVE * rayon::current_num_threads() as u64)
                .map(|at| seam + at * step)
                .collect();
            let guesses: Vec<Option<Survey>> =
                edges.par_iter().map(|&edge| self.guess(edge)).collect();
            for (stop, guess) in edges.into_iter().map(|edge| edge + step).zip(guesses) {
                if seam < stop && whole.end.is_none() {
                    let guess = guess.filter(|part| part.chunks[0].bytes.start == seam);
                    let part =
                        guess.map_or_else(|| self.scan_whole(seam, (stop - seam) as usize), Ok)?;
                    let start = std::mem::replace(&mut seam, part.chunks[0].bytes.end);
                    whole.absorb(part).map_err(|why| self.input.error(start, why))?;
                }
            }
        }
        Ok(whole)
    }

    fn guess(&self, edge: u64) -> Option<Survey> {
        let offset = edge.saturating_sub(1);
        let stop = (edge - offset) as usize + self.chunk_bytes;
        let text = self.read(offset, stop + self.chunk_bytes / 16).ok()?;
        let mut scanner = Scanner::<true> { text: &text, at: memchr::memchr(b'\n', &text)? };
        scanner.peek().ok().filter(|_| scanner.at < stop)?;
        self.scan(scanner, offset, stop).ok()
    }

    /// Reads on until the last record is whole.
    fn scan_whole(&self, start: u64, stop: usize) -> Result<Survey, ReadError> {
        let (mut length, most) =
            (stop + self.chunk_bytes / 16 + 1, stop + longest_record(self.input.budget));
        loop {
            let text = self.read(start, length)?;
            let (at, why) = match self.scan(Scanner { text: &text, at: 0 }, start, stop) {
                Ok(part) => return Ok(part),
                Err((_, Fault::Invalid(at, why))) => (at, why),
                Err((record, _)) if text.len() < length => (
                    record,
                    "the JSON ends in or after the record here, so the file is cut short".into(),
                ),
                Err((record, _)) if length >= most => (
                    record,
                    too_long(
                        self.input.budget,
                        "does it hold the rows, which --record would name?",
                    ),
                ),
                Err(_) => {
                    length = (4 * length).min(most);
                    continue;
                }
            };
            return Err(self.input.error(start + at as u64, why));
        }
    }

    fn read(&self, offset: u64, length: usize) -> std::io::Result<Vec<u8>> {
        self.input.read(offset, self.input.len().saturating_sub(offset).min(length as u64) as usize)
    }

    /// Scans the records that start before `stop`. A fault comes with its record's start.
    fn scan(
        &self,
        mut scanner: Scanner<'_, true>,
        offset: u64,
        stop: usize,
    ) -> Result<Survey, (usize, Fault)> {
        let (text, start) = (scanner.text, scanner.at);
        let reaches_end = offset + text.len() as u64 == self.input.len();
        let (mut names, mut columns) = (Cow::Owned(Names::default()), Vec::<(Kinds, u32)>::new());
        let (mut rows, mut is_lines, mut is_last) = (0, true, false);
        while scanner.at < stop && !is_last {
            let record = scanner.at;
            rows += 1;
            let note = |column: usize, token: Token, value: Range<usize>| {
                if column == columns.len() {
                    columns.push((0, 0));
                }
                let (kinds, last_row) = &mut columns[column];
                *kinds |= 1 << token as u8;
                match std::mem::replace(last_row, rows) == rows {
                    true => {
                        Err(Fault::Invalid(value.start, "the record has this member twice".into()))
                    }
                    false => Ok(()),
                }
            };
            scanner.record(&mut names, note).map_err(|fault| (record, fault))?;
            let end = scanner.at;
            is_last = self
                .ends_after_record(&mut scanner, reaches_end)
                .map_err(|fault| (record, fault))?;
            is_lines &= is_last || text[end..scanner.at].contains(&b'\n');
        }
        let scanned = &text[start..scanner.at];
        if let Err(invalid) = simdutf8::compat::from_utf8(scanned) {
            return Err((start, Fault::Invalid(start + invalid.valid_up_to(), NOT_UTF8.into())));
        }
        let line_ends = memchr::memchr_iter(b'\n', scanned.trim_ascii_end()).count();
        let bytes = offset + start as u64..offset + scanner.at as u64;
        Ok(Survey {
            end: is_last.then_some(bytes.end),
            chunks: vec![Chunk {
                bytes,
                rows,
                is_lines: is_lines && line_ends + 1 == rows as usize,
            }],
            names: names.into_owned(),
            kinds: columns.into_iter().map(|(kinds, _)| kinds).collect(),
        })
    }

    /// Moves to the next record, unless there is none.
    fn ends_after_record(
        &self,
        scanner: &mut Scanner<'_, true>,
        reaches_end: bool,
    ) -> Result<bool, Fault> {
        match (scanner.peek(), self.is_array) {
            (Err(_), false) if reaches_end => Ok(true),
            (next, false) => next.map(|_| false),
            (Ok(b']'), true) => scanner.expect(b']', "").map(|()| true),
            (_, true) => scanner
                .expect(b',', "a comma or a closing bracket")
                .and_then(|()| scanner.peek())
                .map(|_| false),
        }
    }
}

impl Survey {
    fn absorb(&mut self, part: Survey) -> Result<(), String> {
        self.widen(&part)?;
        self.chunks.extend(part.chunks);
        self.end = part.end;
        Ok(())
    }

    /// Adds another's columns and kinds to these.
    pub fn widen(&mut self, other: &Survey) -> Result<(), String> {
        for (name, kinds) in other.names.names.iter().zip(&other.kinds) {
            let column = self.names.add(name)?;
            self.kinds.resize(self.names.names.len(), 0);
            self.kinds[column] |= kinds;
        }
        Ok(())
    }
}

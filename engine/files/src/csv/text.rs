//! A piece of a CSV file in memory, and errors that point into it.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use tabdelta_core::{Place, ReadError};

use super::scan::{Fault, PADDING, Records, scan};
use crate::input::Input;

/// The longest record under any budget. Offsets in a chunk have 32 bits.
const LONGEST_RECORD: usize = 1 << 30;

/// A record is held about this many times over on its way to a change set.
const COPIES: usize = 16;

pub(super) struct Text<'a> {
    input: &'a Input,
    /// Where in the file the bytes start.
    pub offset: u64,
    /// The bytes, with a line end after the file's last record, and then padding.
    pub padded: Vec<u8>,
    reaches_end: bool,
}

impl<'a> Text<'a> {
    pub fn read(input: &'a Input, offset: u64, length: usize) -> Result<Self, ReadError> {
        let left = input.len() - offset;
        let reaches_end = left <= length as u64;
        let bytes = input.read_with_room(offset, left.min(length as u64) as usize, 1 + PADDING)?;
        Ok(Self::pad(input, offset, bytes, reaches_end))
    }

    /// Whole records from several places, which an earlier pass found sound.
    pub fn gathered(input: &'a Input, bytes: Vec<u8>) -> Self {
        Self::pad(input, 0, bytes, true)
    }

    fn pad(input: &'a Input, offset: u64, mut padded: Vec<u8>, reaches_end: bool) -> Self {
        if reaches_end && !matches!(padded.last(), Some(b'\n' | b'\r')) {
            padded.push(b'\n');
        }
        padded.resize(padded.len() + PADDING, 0);
        Text { input, offset, padded, reaches_end }
    }

    /// Without a limit, one unclosed quote would pull the whole file into memory.
    fn record_limit(&self) -> usize {
        (self.input.budget.bytes() / COPIES).min(LONGEST_RECORD)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.padded[..self.padded.len() - PADDING]
    }

    /// Scans the records that start within `starts`, and reads on until the last is whole.
    pub fn scan_whole(
        &mut self,
        starts: Range<usize>,
        delimiter: u8,
    ) -> Result<Records, ReadError> {
        loop {
            let records = scan(&self.padded, starts.clone(), delimiter);
            let length = self.bytes().len();
            if self.reaches_end
                || !matches!(records.fault, Some(Fault::Unfinished(_)))
                || length - records.end() > self.record_limit()
            {
                return Ok(records);
            }
            *self = Text::read(
                self.input,
                self.offset,
                (length * 4).min(records.end() + self.record_limit() + 1),
            )?;
        }
    }

    /// The error for a fault that `scan_whole` left.
    pub fn explain(&self, fault: Fault) -> ReadError {
        match fault {
            Fault::Unfinished(at) if self.reaches_end => self.error(at, "the quote that opens a field here is never closed"),
            Fault::Unfinished(at) => {
                let (limit, needed) = (self.record_limit() >> 20, self.record_limit() >> 19);
                let remedy = format!("Each MB of a record, up to {} MB, needs {COPIES} MB of --memory: try --memory {}M", LONGEST_RECORD >> 20, needed * COPIES);
                self.error(at, format!("a record here is longer than {limit} MB; is a quote never closed? {remedy}"))
            }
            Fault::TextAfterQuote(at) => self.error(
                at,
                "a field that opens with a quote here goes on after the next quote: either it is never closed, or a quote inside it is not doubled",
            ),
        }
    }

    pub fn check_utf8(&self, span: Range<usize>) -> Result<(), ReadError> {
        simdutf8::compat::from_utf8(&self.padded[span.clone()])
            .map(drop)
            .map_err(|invalid| self.not_utf8(span.start + invalid.valid_up_to()))
    }

    pub fn not_utf8(&self, at: usize) -> ReadError {
        self.error(
            at,
            "the text's encoding is not UTF-8; save the file as UTF-8, or convert it with iconv",
        )
    }

    pub fn error(&self, at: usize, cause: impl Into<String>) -> ReadError {
        ReadError { place: self.line_of(at), cause: cause.into().into() }
    }

    /// Counts lines as an editor does. Only messages need them, so nothing counts while parsing.
    pub fn line_of(&self, at: usize) -> Option<Place> {
        let mut before = BufReader::with_capacity(
            1 << 18,
            self.input.reader_from(0).take(self.offset + at as u64),
        );
        let (mut line, mut previous) = (1, 0);
        loop {
            let block = before.fill_buf().ok()?;
            let Some(&last) = block.last() else { return Some(Place::Line(line)) };
            let ends_line = |&at: &usize| {
                block[at] == b'\r' || at.checked_sub(1).map_or(previous, |at| block[at]) != b'\r'
            };
            line += memchr::memchr2_iter(b'\n', b'\r', block).filter(ends_line).count() as u64;
            previous = last;
            let length = block.len();
            before.consume(length);
        }
    }
}

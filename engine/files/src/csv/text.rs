//! A piece of a CSV file in memory, and errors that point into it.

use std::ops::Range;

use tabdelta_core::ReadError;

use super::scan::{Fault, PADDING, Records, scan};
use crate::decode::NOT_UTF8;
use crate::input::Input;
use crate::limits::{longest_record, too_long};

pub(crate) const NEVER_CLOSED: &str =
    "the quote that opens a field here is never closed. If quotes are data, give --quote none";

pub(crate) const TEXT_AFTER_QUOTE: &str = "a field that opens with a quote here goes on after the next quote: either it is never closed, or a quote inside it is not doubled. If quotes are data, give --quote none; if a backslash escapes them, --escape backslash";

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
                || length - records.end() > longest_record(self.input.budget)
            {
                return Ok(records);
            }
            *self = Text::read(
                self.input,
                self.offset,
                (length * 4).min(records.end() + longest_record(self.input.budget) + 1),
            )?;
        }
    }

    /// The error for a fault that `scan_whole` left.
    pub fn explain(&self, fault: Fault) -> ReadError {
        match fault {
            Fault::Unfinished(at) if self.reaches_end => self.error(at, NEVER_CLOSED),
            Fault::Unfinished(at) => {
                self.error(at, too_long(self.input.budget, "is a quote never closed?"))
            }
            Fault::TextAfterQuote(at) => self.error(at, TEXT_AFTER_QUOTE),
        }
    }

    pub fn check_utf8(&self, span: Range<usize>) -> Result<(), ReadError> {
        simdutf8::compat::from_utf8(&self.padded[span.clone()])
            .map(drop)
            .map_err(|invalid| self.not_utf8(span.start + invalid.valid_up_to()))
    }

    pub fn not_utf8(&self, at: usize) -> ReadError {
        self.error(at, NOT_UTF8)
    }

    pub fn error(&self, at: usize, cause: impl Into<String>) -> ReadError {
        self.input.error(self.offset + at as u64, cause)
    }
}

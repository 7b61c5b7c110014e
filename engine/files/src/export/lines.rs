//! A text's lines: all of them in turn, or a few from either end.

use std::io::{BufRead, BufReader, Read};

use tabdelta_core::{Place, ReadError};

use crate::decode::NOT_UTF8;
use crate::input::{Input, Reader};
use crate::limits::{longest_record, too_long};

/// A table is told by this much of a file's start, and its footer by as much of its end.
const SAMPLE_BYTES: u64 = 64 << 10;

/// More than any banner, query and title take together.
const SAMPLE_LINES: usize = 200;

/// What some programs for DOS and Windows end a file with.
const CONTROL_Z: u8 = 0x1A;

/// LF, unless lines end in CR alone.
fn line_end(input: &Input) -> std::io::Result<u8> {
    let start = input.read(0, input.len().min(SAMPLE_BYTES) as usize)?;
    Ok(if memchr::memchr(b'\n', &start).is_none() && start.contains(&b'\r') {
        b'\r'
    } else {
        b'\n'
    })
}

pub(super) fn without_end(line: &str) -> &str {
    line.trim_end_matches(['\n', '\r'])
}

pub(super) struct Lines<'a> {
    input: &'a Input,
    reader: BufReader<Reader>,
    end: u8,
    line: Vec<u8>,
    count: usize,
}

impl<'a> Lines<'a> {
    pub fn new(input: &'a Input) -> Result<Self, ReadError> {
        let reader =
            BufReader::with_capacity(SAMPLE_BYTES as usize, input.reader_from(input.after_mark()?));
        Ok(Lines { input, reader, end: line_end(input)?, line: Vec::new(), count: 0 })
    }

    /// The next line with its end, and its number from 0.
    pub fn next(&mut self) -> Result<Option<(usize, &str)>, ReadError> {
        let (most, number) = (longest_record(self.input.budget), self.count);
        self.line.clear();
        self.count += 1;
        match self.reader.by_ref().take(most as u64).read_until(self.end, &mut self.line)? {
            0 => Ok(None),
            length if length == most => {
                Err(at_line(number, too_long(self.input.budget, "does the file have line ends?")))
            }
            _ => Ok(Some((
                number,
                simdutf8::basic::from_utf8(&self.line).map_err(|_| at_line(number, NOT_UTF8))?,
            ))),
        }
    }
}

pub(super) fn at_line(number: usize, cause: impl Into<String>) -> ReadError {
    ReadError::at(Place::Line(number as u64 + 1), cause.into())
}

/// The first lines, without their ends, of which `skipped` are left blank. Only the next may be cut short.
pub(super) fn first_lines(input: &Input, skipped: usize) -> Result<Vec<String>, ReadError> {
    let (mut start, end) = (input.after_lines(skipped)?.max(input.after_mark()?), line_end(input)?);
    if start == input.len() {
        return Ok(Vec::new());
    }
    start += u64::from(skipped > 0 && input.read(start - 1, 2)? == b"\r\n");
    let bytes = input.read(start, (input.len() - start).min(SAMPLE_BYTES) as usize)?;
    let is_all = start + bytes.len() as u64 == input.len();
    let lines = bytes.split_inclusive(|&byte| byte == end).enumerate();
    let whole =
        lines.filter(|(at, line)| is_all || *at == 0 || line.ends_with(&[end])).take(SAMPLE_LINES);
    let texts = whole.map(|(_, line)| without_end(&String::from_utf8_lossy(line)).into());
    Ok(std::iter::repeat_n(String::new(), skipped).chain(texts).collect())
}

/// The last line, and the text before it. A line too long to be a footer is cut at its start.
pub(super) fn last_line(input: &Input) -> Result<Option<(String, Input)>, ReadError> {
    let (mut start, mut line) = (input.len(), None);
    while start > 0 {
        let from = start.saturating_sub(if line.is_none() { 1 << 10 } else { SAMPLE_BYTES });
        let bytes = input.read(from, (start - from) as usize)?;
        let mut text = &bytes[..];
        if line.is_none() {
            text = text.strip_suffix(b"\n").unwrap_or(text);
            text = text.strip_suffix(b"\r").unwrap_or(text);
        }
        let found = memchr::memrchr2(b'\n', b'\r', text).map(|end| end + 1);
        line.get_or_insert_with(|| {
            String::from_utf8_lossy(&text[found.unwrap_or(0)..]).into_owned()
        });
        start = from + found.unwrap_or(0) as u64;
        if found.is_some() {
            break;
        }
    }
    Ok(line.map(|line| (line, input.prefix(start))))
}

/// The text without a final Ctrl-Z, and without its last `footer` lines that are not blank.
pub(super) fn without_footer(mut input: Input, mut footer: usize) -> Result<Input, ReadError> {
    let from = input.len().saturating_sub(3);
    let end = input.read(from, (input.len() - from) as usize)?;
    if let [kept @ .., CONTROL_Z] = end.trim_ascii_end() {
        input = input.prefix(from + kept.len() as u64);
    }
    while footer > 0 {
        let (line, before) =
            last_line(&input)?.ok_or("it has fewer lines than --skip-footer passes over")?;
        (input, footer) = (before, footer - usize::from(!line.trim().is_empty()));
    }
    Ok(input)
}

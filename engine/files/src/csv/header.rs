//! Finds a CSV file's delimiter and header.

use std::ops::Range;

use tabdelta_core::{ReadError, fold_name};

use super::scan::{Records, scan, undouble};
use super::text::Text;
use crate::input::Input;

/// In order of preference.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// The header must start within this many bytes, and the records there judge a delimiter.
const SAMPLE_BYTES: usize = 64 << 10;

/// The most lines that a title above the header can have.
const TITLE_LINES: usize = 20;

pub(super) struct Header {
    pub delimiter: u8,
    /// The names, without the unnamed columns that spreadsheets leave at the end.
    pub names: Vec<String>,
    /// Fields per record, those unnamed columns included.
    pub width: usize,
    pub title_lines: usize,
    /// The offset that follows the header.
    pub end: u64,
}

/// One way to read the start of a file.
struct Reading {
    delimiter: u8,
    records: Records,
    /// The records that are not blank, as ranges of marks.
    lines: Vec<Range<usize>>,
    /// Which of those is the header.
    header: usize,
    names_key: bool,
}

impl Header {
    pub fn read(input: &Input, key: &[String]) -> Result<Header, ReadError> {
        let mut text = Text::read(input, 0, 16 * SAMPLE_BYTES)?;
        if text.bytes().iter().take(2).any(|byte| matches!(byte, 0 | 0xFE | 0xFF)) {
            return Err(text.not_utf8(0));
        }
        let after_mark = if text.bytes().starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let (start, delimiters) = match text.bytes()[after_mark..] {
            [
                b's',
                b'e',
                b'p',
                b'=',
                declared @ (b'\t' | b' ' | b'!' | b'#'..=b'~'),
                b'\r' | b'\n',
                ..,
            ] => (after_mark + 6, vec![declared]),
            _ => (after_mark, DELIMITERS.to_vec()),
        };
        let starts = start..text.bytes().len().min(SAMPLE_BYTES);
        let key: Vec<String> = key.iter().map(|name| fold_name(name)).collect();
        let readings = delimiters.iter().map(|&delimiter| {
            Reading::new(&text, scan(&text.padded, starts.clone(), delimiter), delimiter, &key)
        });
        let best =
            readings.rev().max_by_key(Reading::merit).map_or(b',', |reading| reading.delimiter);
        let records = text.scan_whole(starts, best)?;
        Reading::new(&text, records, best, &key).into_header(&text)
    }
}

impl Reading {
    fn new(text: &Text<'_>, records: Records, delimiter: u8, key: &[String]) -> Reading {
        let lines = records
            .iter()
            .filter(|line| !is_blank(&text.padded[records.span(line.clone())], delimiter))
            .collect();
        let mut reading = Reading { delimiter, records, lines, header: 0, names_key: false };
        let mut widest_title = 0;
        for line in 0..reading.lines.len().min(TITLE_LINES + 1) {
            let fields = reading.fields(text, line);
            let filled = fields.iter().filter(|field| !field.trim().is_empty()).count();
            // A line as wide as a later one is a header that lacks the key, not a title.
            if filled > widest_title && fields.iter().any(|field| key.contains(&fold_name(field))) {
                (reading.header, reading.names_key) = (line, true);
                break;
            }
            widest_title = widest_title.max(filled);
        }
        reading
    }

    fn fields(&self, text: &Text<'_>, line: usize) -> Vec<String> {
        let field = |mark: usize| match &text.padded[self.records.span(mark..mark + 1)] {
            [b'"', content @ .., b'"'] => {
                let mut content = content.to_vec();
                let length = undouble(&mut content);
                String::from_utf8_lossy(&content[..length]).into_owned()
            }
            bare => String::from_utf8_lossy(bare).into_owned(),
        };
        self.lines[line].clone().map(field).collect()
    }

    /// The best reading finds the key in the earliest line, splits it, and fits the rows below.
    fn merit(&self) -> impl Ord + use<> {
        let width = self.lines.get(self.header).map_or(0, Range::len);
        let fits = width > 1 && self.lines[self.header..].iter().all(|line| line.len() == width);
        (self.names_key, std::cmp::Reverse(self.header), fits, width)
    }

    fn into_header(self, text: &Text<'_>) -> Result<Header, ReadError> {
        let Some(line) = self.lines.get(self.header) else {
            return Err(self.records.fault.map_or(
                "the file is empty but for blank lines: it has no header".into(),
                |fault| text.explain(fault),
            ));
        };
        let span = self.records.span(line.clone());
        text.check_utf8(span.clone())?;
        let mut names = self.fields(text, self.header);
        names.truncate(
            names.iter().rposition(|name| !name.trim().is_empty()).map_or(1, |last| last + 1),
        );
        let header = Header {
            delimiter: self.delimiter,
            names,
            width: line.len(),
            title_lines: self.header,
            end: span.end as u64 + 1,
        };
        let is_wider = |line: usize| {
            self.fields(text, line).iter().skip(header.names.len()).any(|field| !field.is_empty())
        };
        let mut below = 1..self.lines.len().min(TITLE_LINES);
        if !self.names_key
            && below.len() > 1
            && below.next_back().is_some_and(is_wider)
            && below.next_back().is_some_and(is_wider)
        {
            let cause = "this line has fewer fields than the rows below it. If it is a title, remove it, or name a column of the header with -k";
            return Err(text.error(span.start, cause));
        }
        Ok(header)
    }
}

/// Whether a record has nothing but delimiters and spaces.
pub(super) fn is_blank(record: &[u8], delimiter: u8) -> bool {
    record.iter().all(|&byte| byte == delimiter || byte == b' ')
}

//! Finds a CSV file's delimiter and header.

use std::ops::Range;

use tabdelta_core::{ReadError, Reading};

use super::scan::{Records, scan, undouble};
use super::text::Text;
use crate::heading::{Line, TITLE_LINES, distinct, find_header, numbered};
use crate::input::Input;
use crate::limits::{MOST_COLUMNS, too_wide};

/// In order of preference.
pub(crate) const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];

/// The header must start within this many bytes, and the records there judge a delimiter.
const SAMPLE_BYTES: usize = 64 << 10;

pub(super) struct Header {
    pub delimiter: u8,
    /// The names, without the empty unnamed columns that spreadsheets leave.
    pub names: Vec<String>,
    /// The field that holds each.
    pub positions: Vec<usize>,
    /// The other fields, which must stay empty.
    pub unnamed: Vec<usize>,
    /// Fields per record.
    pub width: usize,
    pub title_lines: usize,
    pub names_key: bool,
    /// The offset at which the rows start.
    pub end: u64,
}

/// One way to read the start of a file.
struct Attempt {
    delimiter: u8,
    records: Records,
    /// The records that are not blank, as ranges of marks.
    lines: Vec<Range<usize>>,
    /// Which of those is the header.
    header: usize,
    names_key: bool,
}

impl Header {
    pub fn read(input: &Input, key: &[String], reading: &Reading) -> Result<Header, ReadError> {
        let offset = input.after_lines(reading.skip_rows.unwrap_or(0))?.max(input.after_mark()?);
        let mut text = Text::read(input, offset, 16 * SAMPLE_BYTES)?;
        if text.bytes().iter().take(2).any(|&byte| byte == 0) {
            return Err(text.not_utf8(0));
        }
        let (start, declared) = match *text.bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', declared, b'\r' | b'\n', ..]
                if can_delimit(declared) =>
            {
                (6, Some(declared))
            }
            [b'"', b's', b'e', b'p', b'=', declared, b'"', b'\r' | b'\n', ..]
                if can_delimit(declared) =>
            {
                (8, Some(declared))
            }
            _ => (0, None),
        };
        let given = reading.delimiter.as_ref().map(|given| match *given.as_bytes() {
            [byte] if can_delimit(byte) => Ok(byte),
            _ => Err(format!("{given:?} can't be a delimiter")),
        });
        let usual = DELIMITERS.map(|delimiter| delimiter.as_bytes()[0]);
        let delimiters =
            given.transpose()?.or(declared).map_or(usual.to_vec(), |known| vec![known]);
        let starts = start..text.bytes().len().min(SAMPLE_BYTES);
        let attempts = delimiters.iter().map(|&delimiter| {
            Attempt::new(
                &text,
                scan(&text.padded, starts.clone(), delimiter),
                delimiter,
                key,
                reading,
            )
        });
        let best =
            attempts.rev().max_by_key(Attempt::merit).map_or(b',', |attempt| attempt.delimiter);
        let records = text.scan_whole(starts, best)?;
        Attempt::new(&text, records, best, key, reading).into_header(&text, reading)
    }

    /// Whether the columns are the first fields, so that a record's start stands for the row.
    pub fn is_gapless(&self) -> bool {
        self.positions.last().is_some_and(|last| last + 1 == self.positions.len())
    }
}

fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !matches!(byte, 0 | b'"' | b'\r' | b'\n')
}

impl Attempt {
    fn new(
        text: &Text<'_>,
        records: Records,
        delimiter: u8,
        key: &[String],
        reading: &Reading,
    ) -> Attempt {
        let (mut lines, mut first_lines, mut follows_blank) = (Vec::new(), Vec::new(), false);
        for line in records.iter() {
            let span = records.span(line.clone());
            if is_blank(&text.padded[span.clone()], delimiter) {
                follows_blank |=
                    span.start == 0 || !text.padded[span.start - 1..].starts_with(b"\r\n");
                continue;
            }
            if lines.len() < TITLE_LINES + 2 {
                first_lines
                    .push(Line { fields: fields(text, &records, line.clone()), follows_blank });
            }
            follows_blank = false;
            lines.push(line);
        }
        let (header, names_key) = find_header(&first_lines, key, reading);
        Attempt { delimiter, records, lines, header, names_key }
    }

    /// The best attempt finds the key, splits its line, and fits the rows below.
    fn merit(&self) -> impl Ord + use<> {
        let width = self.lines.get(self.header).map_or(0, Range::len);
        let fits = width > 1 && self.lines[self.header..].iter().all(|line| line.len() == width);
        (self.names_key, fits, std::cmp::Reverse(self.header), width)
    }

    fn into_header(self, text: &Text<'_>, reading: &Reading) -> Result<Header, ReadError> {
        let Some(line) = self.lines.get(self.header) else {
            return Err(self.records.fault.map_or(
                "the file is empty but for blank or skipped lines: it has no header".into(),
                |fault| text.explain(fault),
            ));
        };
        let span = self.records.span(line.clone());
        if line.len() > MOST_COLUMNS {
            return Err(text.error(span.start, too_wide()));
        }
        text.check_utf8(span.clone())?;
        let rows = &self.lines[self.header + usize::from(!reading.no_header)..];
        let has_value = |row: &Range<usize>, at: usize| {
            at < row.len()
                && !is_empty(&text.padded[self.records.span(row.start + at..row.start + at + 1)])
        };
        let mut names = match reading.no_header {
            true => (0..line.len()).map(numbered).collect(),
            false => fields(text, &self.records, line.clone()),
        };
        names.truncate(
            names.iter().rposition(|name| !name.trim().is_empty()).map_or(1, |last| last + 1),
        );
        let is_wider = |row: &Range<usize>| (names.len()..row.len()).any(|at| has_value(row, at));
        if !self.names_key
            && rows.len() > 1
            && rows.iter().take(TITLE_LINES).rev().take(2).all(is_wider)
        {
            let cause = "this line has fewer fields than the rows below it. If it is a title, pass over it with --skip-rows or --comment";
            return Err(text.error(span.start, cause));
        }
        // Some programs end every row with a delimiter, and some only the header.
        let is_even = |width: &usize| {
            (names.len()..=MOST_COLUMNS).contains(width)
                && rows.iter().all(|row| row.len() == *width && !is_wider(row))
        };
        let width = rows.first().map(Range::len).filter(is_even).unwrap_or(line.len());
        let is_named = |at: usize| names.get(at).is_some_and(|name| !name.trim().is_empty());
        let (positions, unnamed): (Vec<usize>, _) = (0..width).partition(|&at| {
            is_named(at)
                || (at < names.len()
                    && (names.len() == 1 || rows.iter().any(|row| has_value(row, at))))
        });
        Ok(Header {
            delimiter: self.delimiter,
            names: distinct(
                positions
                    .iter()
                    .map(|&at| if is_named(at) { names[at].clone() } else { numbered(at) })
                    .collect(),
            ),
            positions,
            unnamed,
            width,
            title_lines: self.header,
            names_key: self.names_key,
            end: text.offset + if reading.no_header { span.start } else { span.end + 1 } as u64,
        })
    }
}

/// At most one more than the limit on columns.
fn fields(text: &Text<'_>, records: &Records, line: Range<usize>) -> Vec<String> {
    let field = |mark: usize| match &text.padded[records.span(mark..mark + 1)] {
        [b'"', content @ .., b'"'] => {
            let mut content = content.to_vec();
            let length = undouble(&mut content);
            String::from_utf8_lossy(&content[..length]).into_owned()
        }
        bare => String::from_utf8_lossy(bare).into_owned(),
    };
    line.take(MOST_COLUMNS + 1).map(field).collect()
}

pub(super) fn is_empty(field: &[u8]) -> bool {
    matches!(field, b"" | b"\"\"")
}

/// Whether a record has nothing but delimiters and spaces.
pub(super) fn is_blank(record: &[u8], delimiter: u8) -> bool {
    record.iter().all(|&byte| byte == delimiter || byte == b' ')
}

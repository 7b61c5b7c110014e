//! Writes an export's rows as plain delimited text, each on the line that it had.

use std::io::Write;

use tabdelta_core::{Budget, ReadError, Reading};

use super::clients::{Footer, is_failure};
use super::fields::Record;
use super::layout::{Layout, Pages, Shape, is_rule};
use super::lines::{Lines, at_line, without_end};
use crate::csv::NEVER_CLOSED;
use crate::limits::{longest_record, too_long};

const MISFIT: &str = "this line does not fit the columns above it. A value may span several lines or be wider than its column; export it as CSV, or with wider lines. If it follows the table, pass over it with --skip-footer";

const SECOND_RESULT: &str = "one result has ended here, and another follows; export one at a time";

/// How a program writes NULL, where that is not an empty field.
#[derive(Clone, Copy)]
pub(super) struct Nulls {
    pub word: &'static str,
    /// Whether an empty field is then certainly empty text.
    pub is_only_way: bool,
}

pub(super) struct Rewriter<'a> {
    pub layout: Layout,
    pub reading: &'a Reading,
    pub nulls: Option<Nulls>,
    pub delimiter: u8,
    pub has_footer: bool,
    /// Whether only its length shows that a line is the rest of a value, and no row.
    pub is_padded: bool,
    pub budget: Budget,
    /// The names that `--widths` gives, which the first line may repeat.
    pub names: &'a [String],
}

/// What has been seen since the last row.
#[derive(Default)]
struct Gap {
    blank_lines: usize,
    title_lines: usize,
    /// The line of the first of those.
    first_title: Option<usize>,
    awaits_ruler: bool,
    is_outside_frame: bool,
}

struct Output<'a> {
    out: &'a mut dyn Write,
    text: Vec<u8>,
    line: usize,
    records: u64,
    nulls_read: u64,
}

impl Rewriter<'_> {
    /// Returns how many records it wrote, with any header, and how many NULLs were spelled out.
    pub fn run(
        &mut self,
        mut lines: Lines<'_>,
        out: &mut dyn Write,
    ) -> Result<(u64, u64), ReadError> {
        let mut output = Output { out, text: Vec::new(), line: 0, records: 0, nulls_read: 0 };
        let (mut record, mut gap, mut start, mut last) = (Record::default(), Gap::default(), 0, 0);
        while let Some((number, whole)) = lines.next()? {
            let line = without_end(whole);
            last = number;
            if !self.is_within_record() {
                if !self.is_row(number, line, &mut gap, &mut output)? {
                    continue;
                }
                start = number;
                record.clear();
            }
            match &mut self.layout.shape {
                Shape::Fixed(grid) if self.is_padded && grid.stops_in_first(line) => {
                    return Err(at_line(number, MISFIT));
                }
                Shape::Fixed(grid) if grid.cut(line.trim_start_matches('\u{c}'), &mut record) => {}
                Shape::Fixed(_) if !self.reading.widths.is_empty() => {
                    return Err(at_line(
                        number,
                        "this line is longer than all of --widths together",
                    ));
                }
                Shape::Fixed(_) => return Err(at_line(number, MISFIT)),
                Shape::Delimited(splitter) => splitter
                    .feed(line, &whole[line.len()..], &mut record)
                    .map_err(|why| at_line(start, why))?,
            }
            if record.bytes() > longest_record(self.budget) {
                return Err(at_line(start, too_long(self.budget, "is a quote never closed?")));
            } else if !self.is_within_record() && !self.is_heading_or_total(start, &record) {
                self.write(start, &record, &mut output)?;
            }
        }
        match self.layout.pages {
            _ if self.is_within_record() => return Err(at_line(start, NEVER_CLOSED)),
            Pages::Framed { .. } if !gap.is_outside_frame => {
                return Err(at_line(
                    last,
                    "the table's frame is never closed, so the file is cut short",
                ));
            }
            Pages::Ruled { .. } if let Some(number) = gap.first_title => {
                return Err(at_line(number, MISFIT));
            }
            Pages::Ruled { .. } if !self.has_footer => {}
            _ => self.write_blank_rows(gap.blank_lines, &mut output)?,
        }
        Ok((output.records, output.nulls_read))
    }

    fn is_within_record(&self) -> bool {
        matches!(&self.layout.shape, Shape::Delimited(splitter) if splitter.is_within_record())
    }

    /// Whether a line starts a record, and is not what stands between them.
    fn is_row(
        &self,
        number: usize,
        line: &str,
        gap: &mut Gap,
        output: &mut Output<'_>,
    ) -> Result<bool, ReadError> {
        let is_comment = self.reading.comment.as_ref().is_some_and(|start| line.starts_with(start));
        if number < self.layout.start || is_comment {
            return Ok(false);
        }
        let (bare, is_first) =
            (line.trim_start_matches('\u{c}').trim_end(), number == self.layout.start);
        let is_blank = line.trim_matches([' ', '\u{c}']).is_empty();
        match &self.layout.pages {
            _ if self.has_footer && Footer::parse(bare).is_some() => {
                return Err(at_line(number, SECOND_RESULT));
            }
            Pages::Framed { is_mysql: true, .. } if gap.is_outside_frame && is_rule(bare) => {
                return Err(at_line(number, SECOND_RESULT));
            }
            Pages::Ruled { .. } if !self.has_footer && is_failure(bare) => {
                return Err(at_line(number, "the query failed here, so the export is cut short"));
            }
            Pages::Ruled { ruler, .. } if gap.awaits_ruler && bare == ruler => {
                *gap = Gap::default()
            }
            Pages::Ruled { .. } if gap.awaits_ruler => return Err(at_line(number, MISFIT)),
            Pages::Ruled { title_lines, header, .. } if bare == header => {
                if let Some(number) = gap.first_title.filter(|_| gap.title_lines != *title_lines) {
                    return Err(at_line(number, MISFIT));
                } else if gap.title_lines == 0 {
                    self.write_blank_rows(gap.blank_lines.saturating_sub(1), output)?;
                }
                gap.awaits_ruler = true;
                return Ok(is_first);
            }
            Pages::Framed { header, .. }
                if bare == header && (is_first || gap.is_outside_frame) =>
            {
                *gap = Gap { awaits_ruler: true, ..Gap::default() };
                return Ok(is_first);
            }
            Pages::Framed { .. } if is_rule(bare) => {
                *gap = Gap { is_outside_frame: !gap.awaits_ruler, ..Gap::default() }
            }
            Pages::Framed { .. } if gap.is_outside_frame && !bare.starts_with('|') => {}
            _ if is_blank
                && (line.is_empty()
                    || !self.layout.is_single
                    || matches!(self.layout.pages, Pages::Ruled { .. })) =>
            {
                gap.blank_lines += 1
            }
            // Dashes below another header: a row that is too long for one line.
            Pages::Ruled { .. }
                if bare.starts_with("---")
                    && bare.bytes().all(|byte| b"- ".contains(&byte))
                    && bare.contains(' ') =>
            {
                return Err(at_line(number, MISFIT));
            }
            Pages::Ruled { title_lines, .. }
                if (gap.blank_lines + gap.title_lines > 0 || line.starts_with('\u{c}'))
                    && (!self.layout.is_single || *title_lines > 0) =>
            {
                gap.title_lines += 1;
                gap.first_title.get_or_insert(number);
            }
            _ => {
                self.write_blank_rows(std::mem::take(gap).blank_lines, output)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// SAP marks its totals with stars, in a first column that has no name.
    fn is_heading_or_total(&self, number: usize, record: &Record) -> bool {
        let mut fields = record.iter().map(|(field, _)| field);
        match &self.layout.pages {
            Pages::Framed { header, .. } => {
                header[1..].trim_start().starts_with('|')
                    && fields.next().is_some_and(|first| first.starts_with('*'))
            }
            _ => {
                number == self.layout.start
                    && fields
                        .map(str::to_lowercase)
                        .eq(self.names.iter().map(|name| name.to_lowercase()))
            }
        }
    }

    fn write_blank_rows(&self, count: usize, output: &mut Output<'_>) -> std::io::Result<()> {
        let count = if self.layout.is_single { count } else { 0 };
        (output.line, output.records) = (output.line + count, output.records + count as u64);
        (0..count).try_for_each(|_| output.out.write_all(b"\n"))
    }

    fn write(
        &self,
        number: usize,
        record: &Record,
        output: &mut Output<'_>,
    ) -> std::io::Result<()> {
        let text = &mut output.text;
        text.clear();
        // In a table of one column, a blank line would be a row.
        if !self.layout.is_single || output.records == 0 {
            text.resize(number.saturating_sub(output.line), b'\n');
        }
        let own_null = self
            .reading
            .null
            .iter()
            .find(|null| null.column.is_none())
            .map_or("", |null| &null.value);
        let is_header = output.records == 0 && !self.reading.no_header && self.names.is_empty();
        for (field, is_text) in record.iter() {
            let nulls = self.nulls.filter(|_| !is_text && !is_header);
            let is_special =
                |byte: u8| byte == self.delimiter || matches!(byte, b'"' | b'\n' | b'\r');
            if nulls.is_some_and(|nulls| field == nulls.word) {
                output.nulls_read += 1;
                text.extend(own_null.as_bytes());
            } else if is_text
                || field.bytes().any(is_special)
                || (field.is_empty() && nulls.is_some_and(|nulls| nulls.is_only_way))
            {
                text.push(b'"');
                for part in field.split_inclusive('"') {
                    text.extend(part.as_bytes());
                    text.extend(part.ends_with('"').then_some(b'"'));
                }
                text.push(b'"');
            } else {
                text.extend(field.as_bytes());
            }
            text.push(self.delimiter);
        }
        text.pop();
        text.push(b'\n');
        (output.line, output.records) =
            (output.line + memchr::memchr_iter(b'\n', text).count(), output.records + 1);
        output.out.write_all(text)
    }
}

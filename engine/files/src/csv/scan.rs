//! Finds the fields and records of CSV text, 64 bytes at a time.
//!
//! A quote opens a field only at its start; anywhere else in a bare field it is data. In a quoted
//! field a quote is doubled, and the closing one ends the field. CR and LF each end a record, so
//! CRLF leaves an empty record, which readers skip.

use std::ops::Range;

use wide::u8x16;

/// Zero bytes that must follow the text, so that whole blocks and views can be loaded.
pub(super) const PADDING: usize = 64;

/// The records that a scan found.
#[derive(Default)]
pub(super) struct Records {
    /// Where each field starts, and last where the next would. A separator lies before each.
    pub marks: Vec<u32>,
    /// For each record, the mark that follows its last field.
    ends: Vec<u32>,
    pub has_doubled_quotes: bool,
    /// Where quoting is not the least that will do: each quote in a bare field, and the separator
    /// after each field that needs none of its quotes.
    pub odd_quoting: Vec<u32>,
    /// Why the scan stopped short, after those records.
    pub fault: Option<Fault>,
}

/// Each holds the offset of the field at fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// The text ends inside a record.
    Unfinished(usize),
    TextAfterQuote(usize),
}

impl Records {
    /// Each record's fields, as a range of marks.
    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.ends
            .iter()
            .scan(0, |first, &end| Some(std::mem::replace(first, end as usize)..end as usize))
    }

    /// The bytes of some consecutive fields, with any quotes.
    pub fn span(&self, fields: Range<usize>) -> Range<usize> {
        self.marks[fields.start] as usize..self.marks[fields.end] as usize - 1
    }

    /// The offset that follows the last record.
    pub fn end(&self) -> usize {
        self.marks[self.ends.last().map_or(0, |&end| end as usize)] as usize
    }
}

/// Scans the records that start within `starts`, the first of them at its start.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+popcnt"))]
pub(super) fn scan(padded: &[u8], starts: Range<usize>, delimiter: u8) -> Records {
    let length = padded.len() - PADDING;
    let mut records = Records::default();
    records.marks.reserve(starts.len() / 6);
    records.marks.push(starts.start as u32);
    if starts.is_empty() {
        return records;
    }
    let mut quoting = Quoting { after_separator: 1, ..Quoting::default() };
    let mut offset = starts.start;
    while let Some(block) = padded[offset..].first_chunk().filter(|_| offset < length) {
        let [quotes, delimiters, line_ends] = classify(block, delimiter);
        let [quoted, mut stray, odd] = quoting.advance(quotes, delimiters | line_ends);
        push_marks(&mut records.odd_quoting, offset as u32, odd);
        records.has_doubled_quotes = quoting.doubled != 0;
        if length - offset < 64 {
            stray &= (1 << (length - offset)) - 1;
        }
        let sound = !quoted & stray.wrapping_sub(1) & !stray;
        let separators = (delimiters | line_ends) & sound;
        let first_mark = records.marks.len() as u32;
        push_marks(&mut records.marks, offset as u32 + 1, separators);
        let mut line_ends = line_ends & sound;
        let end_at = |line_ends: u64| {
            first_mark + (separators & line_ends.wrapping_sub(1) & !line_ends).count_ones()
        };
        if offset + 64 < starts.end {
            // Most blocks end one record or none, and a branch would often guess wrong which.
            let records_so_far = records.ends.len() + usize::from(line_ends != 0);
            records.ends.push(end_at(line_ends));
            records.ends.truncate(records_so_far);
            line_ends &= line_ends.wrapping_sub(1);
        }
        while line_ends != 0 {
            records.ends.push(end_at(line_ends));
            if offset + line_ends.trailing_zeros() as usize + 1 >= starts.end {
                return records;
            }
            line_ends &= line_ends - 1;
        }
        if stray != 0 {
            records.fault =
                records.marks.last().map(|&field| Fault::TextAfterQuote(field as usize));
            return records;
        }
        offset += 64;
    }
    records.fault = records.marks.last().map(|&field| Fault::Unfinished(field as usize));
    records
}

/// The state that one block leaves to the next.
#[derive(Default)]
struct Quoting {
    /// All ones within a quoted field.
    inside: u64,
    after_separator: u64,
    after_closing: u64,
    doubled: u64,
    seen: u64,
    /// Whether a quoted field has had no separator so far, and whether such a one has just closed.
    is_plain: bool,
    after_plain: u64,
}

impl Quoting {
    /// Returns the bytes within quotes, those that wrongly follow a closing quote, and odd quoting.
    #[inline(always)]
    fn advance(&mut self, mut quotes: u64, separators: u64) -> [u64; 3] {
        let field_starts =
            separators << 1 | std::mem::replace(&mut self.after_separator, separators >> 63);
        // Once quotes have been seen, a branch on each block's would often be mispredicted.
        self.seen |= quotes;
        if self.seen == 0 {
            return [0; 3];
        }
        let all_quotes = quotes;
        loop {
            let inside = running_parity(quotes) ^ self.inside;
            let (opening, closing) = (quotes & inside, quotes & !inside);
            let after_closing = closing << 1 | self.after_closing;
            let in_bare_field = opening & !(field_starts | after_closing);
            if in_bare_field == 0 {
                self.inside = (inside as i64 >> 63) as u64;
                self.after_closing = closing >> 63;
                self.doubled |= opening & after_closing;
                // A carry runs from each field's opening quote up to its first separator or next quote.
                let (plain, carried) = (inside & !separators, u64::from(self.is_plain));
                let (sum, overflows) = plain.overflowing_add((opening & field_starts) | carried);
                let needless = sum & closing;
                let odd = ((needless << 1 | self.after_plain) & separators) | (all_quotes ^ quotes);
                (self.is_plain, self.after_plain) = (overflows, needless >> 63);
                return [inside, after_closing & !(separators | quotes), odd];
            }
            // Only the first is sure to be data, because it upset the parity of the rest.
            quotes ^= 1 << in_bare_field.trailing_zeros();
        }
    }
}

#[inline(always)]
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

/// The quotes, delimiters and line ends of a block, one bit per byte.
#[inline(always)]
fn classify(block: &[u8; 64], delimiter: u8) -> [u64; 3] {
    let mut masks = [0; 3];
    for (at, &lane) in block.as_chunks::<16>().0.iter().enumerate() {
        let is = |byte| u8x16::new(lane).simd_eq(u8x16::splat(byte));
        for (mask, found) in masks.iter_mut().zip([is(b'"'), is(delimiter), is(b'\n') | is(b'\r')])
        {
            *mask |= u64::from(found.to_bitmask()) << (16 * at);
        }
    }
    masks
}

/// Writes marks a fixed number at a time and drops the surplus, to spare a branch for each.
#[inline(always)]
fn push_marks(marks: &mut Vec<u32>, base: u32, mut bits: u64) {
    let length = marks.len() + bits.count_ones() as usize;
    while marks.len() < length {
        marks.extend_from_slice(&std::array::from_fn::<u32, 12, _>(|_| {
            let mark = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
            mark
        }));
    }
    marks.truncate(length);
}

/// Halves the doubled quotes of a quoted field's content, in place. Returns the new length.
pub(super) fn undouble(content: &mut [u8]) -> usize {
    let (mut read, mut written) = (0, 0);
    while read < content.len() {
        let run =
            memchr::memchr(b'"', &content[read..]).map_or(content.len() - read, |quote| quote + 1);
        content.copy_within(read..read + run, written);
        (read, written) = (read + run + 1, written + run);
    }
    written
}

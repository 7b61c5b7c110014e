//! Reads CSV strictly and in parallel. Every column is text.
//!
//! The file is cut into chunks of one size, and a chunk owns the records that start in it. Where
//! its first record starts, its *seam*, depends on all the text before. So a thread guesses that
//! the chunk's first line end is outside quotes, scans from there, and only then waits for the
//! chunk before to tell the true seam. A wrong guess is scanned again.

mod columns;
mod header;
mod images;
mod landmarks;
mod scan;
mod stored;
#[cfg(test)]
mod tests;
mod text;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use tabdelta_core::{
    Batches, Content, FileContent, Place, ReadError, Reading, RecordSource, RowId, Source, Split,
    Splits, Storage, TextFormat,
};

use crate::heading::{advice, skipped, text_field};
use crate::input::Input;
use columns::Column;
pub(crate) use header::DELIMITERS;
use header::{Header, is_blank, is_empty};
use landmarks::Landmarks;
use scan::{PADDING, Records, scan};
use stored::StoredChunk;
use text::Text;
pub(crate) use text::{NEVER_CLOSED, TEXT_AFTER_QUOTE};

/// A smaller chunk would stay in the L2 cache, but loses more than that to each batch's fixed costs.
const CHUNK_BYTES: usize = 512 << 10;

/// A wide table needs larger chunks to have enough rows in each.
const CHUNK_BYTES_PER_COLUMN: usize = 4 << 10;

/// Landmarks take at most a 64th of the budget.
const BUDGET_PER_LANDMARK: usize = 64 * size_of::<u32>();

/// How many line ends a thread tries as the seam before it waits for the truth.
const GUESSES: usize = 4;
const WRONG_GUESS: &str = "no record starts here";

pub(crate) struct CsvSource {
    input: Input,
    header: Header,
    schema: SchemaRef,
    columns: Vec<Column>,
    reading: Reading,
    /// Without a key, nothing tells an empty row from a row of NULLs, so it counts as data.
    keeps_empty_rows: bool,
    is_nameless: bool,
    /// What a person should know of the text that it was made from.
    pub notes: Vec<String>,
    chunk_bytes: usize,
    slots: Vec<Slot>,
}

/// What is known of one chunk.
#[derive(Default)]
struct Slot {
    /// Whether some thread has taken on to give it an outcome.
    is_started: AtomicBool,
    /// It holds `None` if the chunk could not be read.
    outcome: OnceLock<Option<Outcome>>,
}

impl Slot {
    fn known(&self) -> Option<&Outcome> {
        self.outcome.get()?.as_ref()
    }

    fn start(&self) -> Promise<'_> {
        self.is_started.store(true, Relaxed);
        Promise(&self.outcome)
    }
}

struct Outcome {
    next_seam: u64,
    empty_rows: usize,
    landmarks: Landmarks,
}

/// A scanned and validated chunk.
struct Chunk<'a> {
    text: Text<'a>,
    records: Records,
    /// The first mark of each row.
    rows: Vec<u32>,
}

impl Chunk<'_> {
    fn keep(self, wanted: &[u32]) -> Self {
        let rows = wanted.iter().filter_map(|&row| self.rows.get(row as usize).copied()).collect();
        Chunk { rows, ..self }
    }
}

/// Makes sure that the next chunk never waits for one that failed.
struct Promise<'a>(&'a OnceLock<Option<Outcome>>);

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        self.0.get_or_init(|| None);
    }
}

impl CsvSource {
    /// `names` are for text without a header, if they are known.
    pub fn open(
        input: Input,
        key: &[String],
        reading: &Reading,
        names: &[String],
        chunk_bytes: Option<usize>,
    ) -> Result<Self, ReadError> {
        let mut header = Header::read(&input, key, reading)?;
        header.names.iter_mut().zip(names).for_each(|(own, given)| own.clone_from(given));
        let chunk_bytes = chunk_bytes.unwrap_or(
            (header.width * CHUNK_BYTES_PER_COLUMN).min(input.budget.batch()).max(CHUNK_BYTES),
        );
        let fields: Vec<Field> =
            header.names.iter().map(|name| text_field(name, reading)).collect();
        let column =
            |(name, &position): (&String, _)| Column { position, nulls: reading.nulls(name) };
        let columns = header.names.iter().zip(&header.positions).map(column).collect();
        let chunks = input.len().saturating_sub(header.end).div_ceil(chunk_bytes as u64);
        let slots = (0..chunks).map(|_| Slot::default()).collect();
        Ok(CsvSource {
            input,
            header,
            schema: Arc::new(Schema::new(fields)),
            columns,
            reading: reading.clone(),
            keeps_empty_rows: key.is_empty(),
            is_nameless: reading.no_header && names.is_empty(),
            notes: Vec::new(),
            chunk_bytes,
            slots,
        })
    }

    /// The title's and the header's, if it has them.
    pub fn lines_above_rows(&self) -> usize {
        self.header.title_lines + usize::from(!self.reading.no_header)
    }

    /// The offset at which a chunk starts.
    fn edge(&self, number: usize) -> u64 {
        self.header.end + (number * self.chunk_bytes) as u64
    }

    /// The bytes that are read for a chunk, unless its last record is very long. One byte more at
    /// the front shows whether a record starts right at its edge.
    fn bytes_of(&self, number: usize) -> Range<u64> {
        let end = self.edge(number + 1) + self.chunk_bytes as u64 / 32;
        self.edge(number).saturating_sub(1)..end.min(self.input.len())
    }

    /// Where a chunk's first record starts. It scans any chunks before that nobody else does.
    fn seam(&self, number: usize) -> Result<u64, ReadError> {
        let is_started = |number: usize| self.slots[number].is_started.load(Relaxed);
        let first = (0..number).rfind(|&earlier| is_started(earlier)).map_or(0, |last| last + 1);
        for earlier in (first..number).filter(|&earlier| !is_started(earlier)) {
            self.read_chunk(earlier)?;
        }
        let Some(before) = number.checked_sub(1) else { return Ok(self.header.end) };
        let outcome = self.slots[before].outcome.wait().as_ref();
        Ok(outcome.ok_or("the lines before these could not be read")?.next_seam)
    }

    fn text_of(&self, number: usize) -> Result<Text<'_>, ReadError> {
        let Range { start, end } = self.bytes_of(number);
        Text::read(&self.input, start, (end - start) as usize)
    }

    fn chunk(&self, number: usize, wanted: Option<&[u32]>) -> Result<Chunk<'_>, ReadError> {
        match wanted {
            Some(wanted) => self.read_rows(number, wanted),
            None => self.read_chunk(number),
        }
    }

    fn read_chunk(&self, number: usize) -> Result<Chunk<'_>, ReadError> {
        let _until_it_has_failed = self.slots[number].start();
        self.scan_chunk(number, self.text_of(number)?)
    }

    fn scan_chunk<'a>(&'a self, number: usize, mut text: Text<'a>) -> Result<Chunk<'a>, ReadError> {
        let (promise, offset) = (self.slots[number].start(), text.offset);
        let stop = (self.input.len().min(self.edge(number + 1)) - offset) as usize;
        // All work is done on the guess, so that the chunks wait for each other only for a moment.
        let is_unknown = number > 0 && self.slots[number - 1].outcome.get().is_none();
        let guess = is_unknown.then(|| self.guess(&text, stop)).flatten();
        let guess =
            guess.and_then(|records| Some((self.rows(&text, &records, false).ok()?, records)));
        let start = (self.seam(number)? - offset) as usize;
        let ((rows, empty_rows), records) =
            match guess.filter(|(_, records)| records.marks[0] as usize == start) {
                Some(right) => right,
                None => {
                    let records = text.scan_whole(start..stop, self.header.delimiter)?;
                    (self.rows(&text, &records, true)?, records)
                }
            };
        promise.0.get_or_init(|| {
            let starts = rows.iter().map(|&row| records.marks[row as usize]);
            let most = self.input.budget.bytes() / BUDGET_PER_LANDMARK / self.slots.len();
            let landmarks = Landmarks::new(offset, starts, records.end() as u32, most);
            Some(Outcome { next_seam: offset + records.end() as u64, empty_rows, landmarks })
        });
        if start < stop {
            text.check_utf8(start..records.end())?;
        }
        Ok(Chunk { text, records, rows })
    }

    fn read_rows(&self, number: usize, wanted: &[u32]) -> Result<Chunk<'_>, ReadError> {
        // In a file of one column a blank line can be a row, depending on the line end before it.
        let known = self.slots[number].known().filter(|_| self.header.width > 1);
        let Some(Outcome { landmarks, .. }) = known.filter(|known| known.landmarks.pay_for(wanted))
        else {
            return self.read_chunk(number).map(|chunk| chunk.keep(wanted));
        };
        let (bytes, numbers) = landmarks.gather(&self.input, wanted)?;
        let text = Text::gathered(&self.input, bytes);
        let records = scan(&text.padded, 0..text.bytes().len(), self.header.delimiter);
        text.check_utf8(0..records.end())?;
        let (rows, _) = self.rows(&text, &records, true)?;
        Ok(Chunk { text, records, rows }.keep(&numbers))
    }

    fn guess(&self, text: &Text<'_>, stop: usize) -> Option<Records> {
        let line_ends = memchr::memchr2_iter(b'\n', b'\r', &text.padded[..stop]).take(GUESSES);
        let mut scans =
            line_ends.map(|line_end| scan(&text.padded, line_end + 1..stop, self.header.delimiter));
        scans.find(|records| records.fault.is_none())
    }

    /// Checks every record. Returns the rows, and how many were skipped as empty. Finding a fault's
    /// line takes a pass over the file, which only a seam that `is_sure` is worth.
    fn rows(
        &self,
        text: &Text<'_>,
        records: &Records,
        is_sure: bool,
    ) -> Result<(Vec<u32>, usize), ReadError> {
        let Header { delimiter, width, .. } = self.header;
        let (mut rows, mut empty_rows) = (Vec::new(), 0);
        for fields in records.iter() {
            let span = records.span(fields.clone());
            if span.is_empty() && text.padded[span.start - 1..].starts_with(b"\r\n") {
                continue;
            }
            let is_row = match fields.len() == width {
                true => {
                    self.keeps_empty_rows
                        || span.len() >= 3 * width
                        || first_value(text, records, fields.clone()).is_some()
                }
                false if is_blank(&text.padded[span.clone()], delimiter) => false,
                false if !is_sure => return Err(WRONG_GUESS.into()),
                false => return Err(self.ragged(text, span, fields.len())),
            };
            if is_row {
                let unnamed = self.header.unnamed.iter().map(|at| fields.start + at);
                if let Some(span) = first_value(text, records, unnamed) {
                    let cause = "this row has a value in a column that the header does not name";
                    return Err(if is_sure {
                        text.error(span.start, cause)
                    } else {
                        WRONG_GUESS.into()
                    });
                }
                rows.push(fields.start as u32);
            } else {
                empty_rows += usize::from(!span.is_empty());
            }
        }
        records.fault.map_or(Ok((rows, empty_rows)), |fault| Err(text.explain(fault)))
    }

    fn ragged(&self, text: &Text<'_>, row: Range<usize>, fields: usize) -> ReadError {
        /// A trailer is among the last few lines.
        const NEAR_THE_END: u64 = 1 << 10;
        let (line, width) = (&text.padded[row.clone()], self.header.width);
        let advice = match line {
            [b'#', ..] | [b'-', b'-', ..] | [b'/', b'/', ..] => {
                ". If it is a comment, name its start with --comment"
            }
            _ if line.contains(&b'\\') => {
                ". If a backslash escapes a delimiter or a line end, give --escape backslash"
            }
            _ if fields > width && line.contains(&b'\'') => {
                ". If ' encloses fields, give --quote \"'\""
            }
            _ if self.input.len().saturating_sub(text.offset + row.end as u64) < NEAR_THE_END => {
                ". If it follows the table, pass over it with --skip-footer"
            }
            _ => "",
        };
        let count = |fields| format!("{fields} field{}", if fields == 1 { "" } else { "s" });
        text.error(
            row.start,
            format!("this row has {} but the header has {}{advice}", count(fields), count(width)),
        )
    }

    fn batches(
        &self,
        Chunk { text, records, rows }: Chunk<'_>,
        columns: &[Column],
        schema: SchemaRef,
    ) -> Result<Batches<'_>, ReadError> {
        if rows.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let text = Buffer::from_vec(text.padded);
        // SAFETY: a chunk's records come from a scan of its text, which was checked to be UTF-8.
        let mut arrays = unsafe { columns::build(&text, &records, &rows, columns) };
        if schema.fields().len() > columns.len() {
            arrays.extend(images::build(&text, &records, &rows, self.header.names.len()));
        }
        Ok(Box::new(std::iter::once(Ok(RecordBatch::try_new(schema, arrays)?))))
    }

    /// The given columns as views, and then the extra ones.
    fn batch_schema(&self, columns: &[usize], extra: &[Field]) -> SchemaRef {
        let views = columns
            .iter()
            .map(|&at| self.schema.field(at).clone().with_data_type(DataType::Utf8View));
        Arc::new(Schema::new(views.chain(extra.iter().cloned()).collect::<Vec<_>>()))
    }

    fn chunks(&self, columns: &[usize], extra: &[Field]) -> Splits<'_> {
        let schema = self.batch_schema(columns, extra);
        let columns: Arc<[Column]> = columns.iter().map(|&at| self.columns[at].clone()).collect();
        Box::new((0..self.slots.len()).map(move |number| {
            let (columns, schema) = (columns.clone(), schema.clone());
            Ok(Split::new(move |wanted| match wanted {
                Some([]) => Ok(Box::new(std::iter::empty())),
                _ => self.batches(self.chunk(number, wanted)?, &columns, schema),
            }))
        }))
    }
}

/// The first of these fields that is not empty.
fn first_value(
    text: &Text<'_>,
    records: &Records,
    fields: impl Iterator<Item = usize>,
) -> Option<Range<usize>> {
    fields
        .map(|field| records.span(field..field + 1))
        .find(|span| !is_empty(&text.padded[span.clone()]))
}

impl RecordSource for CsvSource {
    fn dialect(&self) -> u8 {
        self.header.delimiter
    }

    fn splits_with_records(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        Ok(self.chunks(
            columns,
            &["image", "record"].map(|name| Field::new(name, DataType::BinaryView, false)),
        ))
    }

    fn expand(&self, records: &dyn Array) -> Result<RecordBatch, ReadError> {
        let mut text = Vec::new();
        for record in records.as_binary_view().iter().flatten() {
            text.extend_from_slice(record);
            text.push(b'\n');
        }
        let length = simdutf8::basic::from_utf8(&text)?.len();
        text.resize(length + PADDING, 0);
        let records = scan(&text, 0..length, self.header.delimiter);
        let rows: Vec<u32> = records.iter().map(|fields| fields.start as u32).collect();
        let columns: Vec<usize> = (0..self.header.names.len()).collect();
        // SAFETY: the text was checked and scanned just above.
        let arrays = unsafe { columns::build(&text.into(), &records, &rows, &self.columns) };
        Ok(RecordBatch::try_new(self.batch_schema(&columns, &[]), arrays)?)
    }
}

impl Storage for CsvSource {
    fn contents(&self) -> Vec<Box<dyn Content + '_>> {
        (0..self.slots.len()).map(|number| Box::new(StoredChunk::new(self, number)) as _).collect()
    }

    fn file_content(&self, length: Option<u64>) -> Result<Option<FileContent>, ReadError> {
        self.input.content(length)
    }

    fn records(&self) -> Option<&dyn RecordSource> {
        (self.header.is_gapless() && self.reading.null.is_empty()).then_some(self as _)
    }
}

impl Source for CsvSource {
    fn name(&self) -> &str {
        self.input.name()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        Ok(self.chunks(columns, &[]))
    }

    /// A batch has a fixed cost for each column, and so has each copy of its changed rows.
    fn reader_bytes(&self) -> usize {
        self.header.width * (5 << 10)
    }

    fn storage(&self) -> &dyn Storage {
        self
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        self.input.confirm_unchanged()
    }

    fn empty_is_null(&self) -> bool {
        self.reading.empty_is_null()
    }

    fn text_format(&self) -> Option<TextFormat> {
        Some(TextFormat {
            has_semicolons: self.header.delimiter == b';',
            is_nameless: self.is_nameless,
            advice: (!self.header.names_key && !self.reading.no_header)
                .then(|| advice(&self.header.names)),
        })
    }

    fn locate(&self, id: RowId) -> Option<Place> {
        let Chunk { text, records, rows } = self.read_chunk(id.split as usize).ok()?;
        self.input
            .line_at(text.offset + u64::from(records.marks[*rows.get(id.row as usize)? as usize]))
    }

    fn notes(&self) -> Vec<String> {
        let empty_rows =
            self.slots.iter().filter_map(Slot::known).map(|known| known.empty_rows).sum();
        [self.notes.clone(), skipped(self.header.title_lines, empty_rows)].concat()
    }
}

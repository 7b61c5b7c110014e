//! Reads JSON Lines, an array of objects, or an object that holds one. Each member is a column.

mod columns;
mod scan;
mod survey;
#[cfg(test)]
mod tests;
mod wrapper;

use std::borrow::Cow;
use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use tabdelta_core::{
    Batches, FileContent, Place, ReadError, Reading, RowId, Source, Split, Splits, Storage,
    TextFormat, from_json,
};

use crate::heading::text_field;
use crate::input::{CHANGED, Input};
use columns::Value;
use scan::Scanner;
use survey::{Chunk, Survey, Surveyor};

/// With its values, a chunk of this size about fills an L2 cache.
const CHUNK_BYTES: usize = 512 << 10;

/// Records may each have a few of very many columns, so a batch is limited in cells.
const BATCH_CELLS: usize = 1 << 18;

pub(crate) struct JsonSource {
    input: Input,
    survey: Survey,
    /// For records that were converted from XML, how that was read.
    xml: Option<Reading>,
    /// The path of the member or the element that holds the rows, unless they are the whole file.
    pub rows_at: Option<String>,
    schema: SchemaRef,
    notes: Vec<String>,
}

impl JsonSource {
    /// `records` are JSON Lines that stand for an XML file's.
    pub fn of_xml(
        records: Input,
        key: &[String],
        reading: &Reading,
        rows_at: Option<String>,
        notes: Vec<String>,
    ) -> Result<Self, ReadError> {
        let survey = match next_byte(&records, 0)? {
            Some((start, _)) => {
                Surveyor { input: &records, is_array: false, chunk_bytes: CHUNK_BYTES }
                    .run(start)?
            }
            None => Survey::default(),
        };
        Ok(JsonSource { rows_at, ..Self::new(records, survey, key, Some(reading.clone()), notes)? })
    }

    pub fn open(
        input: Input,
        key: &[String],
        record: Option<&str>,
        may_be_wrapped: bool,
        chunk_bytes: Option<usize>,
    ) -> Result<Self, ReadError> {
        let chunk_bytes = chunk_bytes.unwrap_or(CHUNK_BYTES);
        let (start, first) = next_byte(&input, input.after_mark()?)?
            .ok_or("the file is empty but for blank lines")?;
        let wrapped = if first == b'{' && may_be_wrapped {
            wrapper::find(&input, start, key, record)?
        } else {
            None
        };
        let array =
            wrapped.as_ref().map(|array| array.start).or((first == b'[').then_some(start + 1));
        let surveyor = Surveyor { input: &input, is_array: array.is_some(), chunk_bytes };
        let survey = match next_byte(&input, array.unwrap_or(start))? {
            Some((end, b']')) if array.is_some() => {
                Survey { end: Some(end + 1), ..Survey::default() }
            }
            Some((start, _)) => surveyor.run(start)?,
            None => return Err("the array is never closed, so the file is cut short".into()),
        };
        if let (None, Some((extra, _))) =
            (&wrapped, next_byte(&input, survey.end.unwrap_or(input.len()))?)
        {
            return Err(input.error(extra, "there is more text here, after the array of rows"));
        }
        let rows_at = wrapped.map(|array| array.path);
        let notes =
            rows_at.iter().map(|path| format!("the rows are the member {path:?}")).collect();
        Ok(JsonSource { rows_at, ..Self::new(input, survey, key, None, notes)? })
    }

    fn new(
        input: Input,
        mut survey: Survey,
        key: &[String],
        xml: Option<Reading>,
        notes: Vec<String>,
    ) -> Result<Self, ReadError> {
        // Without a record, nothing else says that the table has its key.
        for name in key.iter().filter(|_| survey.chunks.is_empty()) {
            survey.names.add(name)?;
        }
        survey.kinds.resize(survey.names.names.len(), 0);
        Ok(JsonSource {
            schema: schema_of(&survey, xml.as_ref()),
            input,
            survey,
            xml,
            rows_at: None,
            notes,
        })
    }

    /// Gives the files of one table the same columns and types.
    pub fn unify(parts: &mut [&mut JsonSource]) -> Result<(), ReadError> {
        let mut all = Survey::default();
        parts.iter().try_for_each(|part| all.widen(&part.survey))?;
        for part in parts {
            part.survey.widen(&all)?;
            part.schema = schema_of(&part.survey, part.xml.as_ref());
        }
        Ok(())
    }

    fn text_of(&self, chunk: &Chunk) -> Result<Vec<u8>, ReadError> {
        Ok(self.input.read(chunk.bytes.start, (chunk.bytes.end - chunk.bytes.start) as usize)?)
    }

    fn batches(
        &self,
        chunk: &'_ Chunk,
        columns: Arc<[usize]>,
        wanted: Option<&[u32]>,
    ) -> Result<Batches<'_>, ReadError> {
        let mut rows =
            wanted.map_or_else(|| (0..chunk.rows).collect(), <[u32]>::to_vec).into_iter();
        if rows.len() == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let text = Buffer::from_vec(self.text_of(chunk)?);
        let mut cursor = Cursor { is_lines: chunk.is_lines, at: 0, row: 0 };
        simdutf8::basic::from_utf8(&text).map_err(|_| CHANGED)?;
        let batch_rows = (BATCH_CELLS / self.survey.kinds.len().max(1)).max(1);
        Ok(Box::new(std::iter::from_fn(move || {
            let rows: Vec<u32> = rows.by_ref().take(batch_rows).collect();
            (!rows.is_empty()).then(|| self.batch(&text, &mut cursor, &rows, &columns))
        })))
    }

    /// `text` is UTF-8.
    fn batch(
        &self,
        text: &Buffer,
        cursor: &mut Cursor,
        rows: &[u32],
        columns: &[usize],
    ) -> Result<RecordBatch, ReadError> {
        let (width, mut names) = (self.survey.kinds.len(), Cow::Borrowed(&self.survey.names));
        let mut values = vec![Value::ABSENT; rows.len() * width];
        for (at, &row) in rows.iter().enumerate() {
            let mut scanner = cursor.seek(text, row, &mut names).ok_or(CHANGED)?;
            let values = &mut values[at * width..][..width];
            let keep = |column, token, bytes: std::ops::Range<usize>| {
                *values.get_mut::<usize>(column).ok_or(scan::Fault::Unfinished)? =
                    Value { token, bytes: [bytes.start as u32, bytes.end as u32] };
                Ok(())
            };
            scanner.record(&mut names, keep).map_err(|_| CHANGED)?;
            (cursor.at, cursor.row) = (scanner.at, row + 1);
        }
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for &column in columns {
            let field = self.schema.field(column);
            // SAFETY: `batches` checked the text, and these values are from the scan above.
            let array = unsafe {
                columns::build(field, text, values[column..].iter().step_by(width).copied())
            }?;
            fields.push(field.clone().with_data_type(array.data_type().clone()));
            arrays.push(array);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
    }
}

/// A place in a chunk: at its start, or just after the record before `row`.
struct Cursor {
    is_lines: bool,
    at: usize,
    row: u32,
}

impl Cursor {
    /// A scanner at the start of a record from here on.
    fn seek<'a>(
        &mut self,
        text: &'a [u8],
        row: u32,
        names: &mut Cow<'_, scan::Names>,
    ) -> Option<Scanner<'a, false>> {
        loop {
            let start = self.at + text[self.at..].iter().position(|&byte| byte == b'{')?;
            let mut scanner = Scanner { text, at: start };
            if self.row == row {
                return Some(scanner);
            }
            match self.is_lines {
                true => scanner.at += memchr::memchr(b'\n', &text[start..])?,
                false => scanner.record(names, |_, _, _| Ok(())).ok()?,
            }
            (self.at, self.row) = (scanner.at, self.row + 1);
        }
    }
}

fn schema_of(survey: &Survey, xml: Option<&Reading>) -> SchemaRef {
    let text = |name: &String| {
        xml.map_or_else(
            || from_json(Field::new(name, DataType::Utf8, true)),
            |reading| text_field(name, reading),
        )
    };
    let fields = survey
        .names
        .names
        .iter()
        .zip(&survey.kinds)
        .map(|(name, &kinds)| columns::field(text(name), kinds));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The first byte from `offset` on that is not white space, with its own offset.
pub(crate) fn next_byte(input: &Input, offset: u64) -> std::io::Result<Option<(u64, u8)>> {
    let mut bytes = BufReader::new(input.reader_from(offset)).bytes().zip(offset..);
    let found = bytes.find(|(byte, _)| !matches!(byte, Ok(b' ' | b'\t' | b'\r' | b'\n')));
    found.map(|(byte, at)| Ok((at, byte?))).transpose()
}

impl Storage for JsonSource {
    fn file_content(&self, length: Option<u64>) -> Result<Option<FileContent>, ReadError> {
        self.input.content(length)
    }
}

impl Source for JsonSource {
    fn name(&self) -> &str {
        self.input.name()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let columns = Arc::<[usize]>::from(columns);
        Ok(Box::new(self.survey.chunks.iter().map(move |chunk| {
            let columns = columns.clone();
            Ok(Split::new(move |wanted| self.batches(chunk, columns, wanted)))
        })))
    }

    fn row_count(&self) -> Option<u64> {
        Some(self.survey.chunks.iter().map(|chunk| u64::from(chunk.rows)).sum())
    }

    /// A chunk's text, a copy of its changed rows, and those that wait for their turn.
    fn reader_bytes(&self) -> usize {
        4 * self
            .survey
            .chunks
            .iter()
            .map(|chunk| chunk.bytes.end - chunk.bytes.start)
            .max()
            .unwrap_or(0) as usize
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
        self.xml.as_ref().is_some_and(Reading::empty_is_null)
    }

    fn text_format(&self) -> Option<TextFormat> {
        Some(TextFormat::default())
    }

    fn locate(&self, id: RowId) -> Option<Place> {
        let chunk = self.survey.chunks.get(id.split as usize)?;
        let (text, mut cursor) =
            (self.text_of(chunk).ok()?, Cursor { is_lines: chunk.is_lines, at: 0, row: 0 });
        let start = cursor.seek(&text, id.row, &mut Cow::Borrowed(&self.survey.names))?.at;
        self.input.line_at(chunk.bytes.start + start as u64)
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }
}

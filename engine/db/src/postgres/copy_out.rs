//! Parses the output of a binary COPY into Arrow arrays, a buffer at a time.
//!
//! After a header, each row is its number of fields in 16 bits, and then each field's length in
//! 32 bits and its bytes. A length of -1 is NULL, and a row of -1 fields is the end. A first pass
//! finds the fields of a buffer's rows, and a second decodes one column at a time.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

/// The signature, no flags, and no extension.
pub const HEADER: &[u8; 19] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// What a column's values are on the wire.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Boolean,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    /// It is read as a count of units with this many places.
    Numeric(i8),
    Text,
    Bytes,
}

#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The bytes are not the rows that were asked for.
    Malformed,
    /// The numeric column at this position holds what no count of units can, such as NaN.
    Misfit(usize),
}
use Fault::Malformed;

/// A field's place in the buffer. NULL has a negative length.
#[derive(Clone, Copy)]
struct Cell {
    start: u32,
    length: i32,
}

pub struct Parser {
    wires: Vec<Wire>,
    buffer: Vec<u8>,
    /// The fields of the buffer's rows, one row after another.
    cells: Vec<Cell>,
    has_started: bool,
    has_ended: bool,
}

impl Parser {
    /// There must be a column.
    pub fn new(wires: Vec<Wire>) -> Parser {
        Parser {
            wires,
            buffer: Vec::new(),
            cells: Vec::new(),
            has_started: false,
            has_ended: false,
        }
    }

    /// Adds bytes, which may end anywhere, and returns how many wait to be parsed.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> usize {
        self.buffer.extend_from_slice(bytes);
        self.buffer.len()
    }

    /// The columns of the whole rows so far, if there are any.
    pub fn take_rows(&mut self) -> Result<Option<Vec<ArrayRef>>, Fault> {
        let parsed = self.find_cells()?;
        let columns = (0..self.wires.len()).map(|at| self.column(at));
        let columns = (!self.cells.is_empty()).then(|| columns.collect()).transpose()?;
        self.buffer.drain(..parsed);
        Ok(columns)
    }

    /// Whether the server has said that there are no more rows, and all have been taken.
    pub fn is_finished(&self) -> bool {
        self.has_ended && self.buffer.is_empty()
    }

    /// Returns the end of the last whole row.
    fn find_cells(&mut self) -> Result<usize, Fault> {
        let (buffer, width, mut parsed) = (&self.buffer[..], self.wires.len(), 0);
        self.cells.clear();
        if i32::try_from(buffer.len()).is_err() {
            return Err(Malformed);
        } else if !self.has_started {
            let Some(header) = buffer.first_chunk() else { return Ok(0) };
            (self.has_started, parsed) = (true, HEADER.len());
            (header == HEADER).then_some(()).ok_or(Malformed)?;
        }
        'rows: while let Some(fields) = buffer[parsed..].first_chunk() {
            let (fields, mut at) = (i16::from_be_bytes(*fields), parsed + 2);
            if self.has_ended || fields != -1 && fields as usize != width {
                return Err(Malformed);
            }
            self.has_ended = fields == -1;
            for _ in 0..fields {
                let Some(length) = buffer.get(at..).and_then(<[u8]>::first_chunk) else {
                    break 'rows;
                };
                let length = i32::from_be_bytes(*length);
                if length < -1 {
                    return Err(Malformed);
                }
                self.cells.push(Cell { start: at as u32 + 4, length });
                at += 4 + length.max(0) as usize;
            }
            if at > buffer.len() {
                self.cells.pop();
                break;
            }
            parsed = at;
        }
        self.cells.truncate(self.cells.len() / width * width);
        Ok(parsed)
    }

    fn column(&self, at: usize) -> Result<ArrayRef, Fault> {
        let cells = self.cells.chunks_exact(self.wires.len()).map(|row| row[at]);
        let nulls = (cells.clone().any(|cell| cell.length < 0))
            .then(|| cells.clone().map(|cell| cell.length >= 0).collect());
        let values = cells.map(|Cell { start, length }| {
            usize::try_from(length).ok().map(|length| &self.buffer[start as usize..][..length])
        });
        Ok(match self.wires[at] {
            Wire::Boolean => {
                let truths = fixed(values, |[byte]| byte != 0).ok_or(Malformed)?;
                Arc::new(BooleanArray::new(BooleanBuffer::from(truths), nulls))
            }
            Wire::Int16 => array::<Int16Type>(fixed(values, i16::from_be_bytes), nulls)?,
            Wire::Int32 => array::<Int32Type>(fixed(values, i32::from_be_bytes), nulls)?,
            Wire::Int64 => array::<Int64Type>(fixed(values, i64::from_be_bytes), nulls)?,
            Wire::Float32 => array::<Float32Type>(fixed(values, f32::from_be_bytes), nulls)?,
            Wire::Float64 => array::<Float64Type>(fixed(values, f64::from_be_bytes), nulls)?,
            Wire::Numeric(scale) => {
                let counts = decoded(values, |numeric| units(numeric, scale));
                array::<Decimal128Type>(counts, nulls).map_err(|_| Fault::Misfit(at))?
            }
            Wire::Bytes => Arc::new(joined(values, nulls)),
            Wire::Text => Arc::new(
                StringArray::try_from_binary(joined(values, nulls)).map_err(|_| Malformed)?,
            ),
        })
    }
}

fn array<T: ArrowPrimitiveType>(
    values: Option<Vec<T::Native>>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, Fault> {
    Ok(Arc::new(PrimitiveArray::<T>::new(values.ok_or(Malformed)?.into(), nulls)))
}

/// `None` if any value can't be decoded.
fn decoded<'a, T: Default>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    decode: impl Fn(&[u8]) -> Option<T>,
) -> Option<Vec<T>> {
    let mut is_whole = true;
    let each = values.map(|value| {
        let decoded = value.map_or(Some(T::default()), &decode);
        is_whole &= decoded.is_some();
        decoded.unwrap_or_default()
    });
    let all = each.collect();
    is_whole.then_some(all)
}

fn fixed<'a, T: Default, const WIDTH: usize>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    decode: impl Fn([u8; WIDTH]) -> T,
) -> Option<Vec<T>> {
    decoded(values, |value| value.try_into().ok().map(&decode))
}

fn joined<'a>(
    values: impl Iterator<Item = Option<&'a [u8]>> + Clone,
    nulls: Option<NullBuffer>,
) -> BinaryArray {
    let values = values.map(Option::unwrap_or_default);
    let offsets = OffsetBuffer::from_lengths(values.clone().map(<[u8]>::len));
    let mut bytes = Vec::with_capacity(offsets[offsets.len() - 1] as usize);
    values.for_each(|value| bytes.extend_from_slice(value));
    BinaryArray::new(offsets, bytes.into(), nulls)
}

/// A numeric is four 16-bit words (count, weight, sign, scale) and then digits in base 10,000.
#[inline]
fn units(numeric: &[u8], scale: i8) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let (mut powers, mut at) = ([1; 39], 1);
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    let [_, weight, sign, _, digits @ ..] = numeric.as_chunks::<2>().0 else { return None };
    let (mut units, mut places) =
        (0i128, 4 * i32::from(i16::from_be_bytes(*weight)) + i32::from(scale));
    for digit in digits.iter().map(|digit| u16::from_be_bytes(*digit)) {
        // What lies past the scale is zeros, and the column's precision keeps the product in range.
        let worth = match places {
            -3 => i128::from(digit / 1000),
            -2 => i128::from(digit / 100),
            -1 => i128::from(digit / 10),
            _ => POWERS.get(places as usize)?.wrapping_mul(digit.into()),
        };
        units = units.checked_add(worth)?;
        places -= 4;
    }
    match u16::from_be_bytes(*sign) {
        0 => Some(units),
        0x4000 => units.checked_neg(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;

    use super::*;

    /// The rows (7, 'é', -12.5) and (NULL, '', NULL).
    fn two_rows() -> Vec<u8> {
        let first = b"\0\x03\0\0\0\x02\0\x07\0\0\0\x02\xc3\xa9\0\0\0\x0c\0\x02\0\0\x40\0\0\x01\0\x0c\x13\x88";
        let second = b"\0\x03\xff\xff\xff\xff\0\0\0\0\xff\xff\xff\xff";
        [&HEADER[..], first, second, b"\xff\xff"].concat()
    }

    fn parser() -> Parser {
        Parser::new(vec![Wire::Int16, Wire::Text, Wire::Numeric(2)])
    }

    #[test]
    fn the_rows_are_the_same_wherever_the_bytes_are_cut() {
        for size in 1..=two_rows().len() {
            let (mut parser, mut rows) = (parser(), Vec::new());
            for piece in two_rows().chunks(size) {
                assert!(!parser.is_finished());
                parser.push(piece);
                for columns in parser.take_rows().unwrap().iter() {
                    let numbers = columns[0].as_primitive::<Int16Type>().iter();
                    let texts = columns[1].as_string::<i32>().iter().map(|it| it.map(String::from));
                    rows.extend(
                        numbers.zip(texts).zip(columns[2].as_primitive::<Decimal128Type>()),
                    );
                }
            }
            assert!(parser.is_finished());
            let expected =
                [((Some(7), Some("é".into())), Some(-1250)), ((None, Some("".into())), None)];
            assert_eq!(rows, expected);
        }
    }

    #[test]
    fn a_wrong_count_width_or_encoding_is_a_fault_and_so_is_nan() {
        let row = HEADER.len();
        let edits = [(0, b'X', Malformed), (row + 1, 2, Malformed), (row + 12, 0xff, Malformed)];
        for (at, byte, fault) in edits.into_iter().chain([(row + 22, 0xc0, Fault::Misfit(2))]) {
            let (mut parser, mut bytes) = (parser(), two_rows());
            bytes[at] = byte;
            parser.push(&bytes);
            assert_eq!(parser.take_rows().unwrap_err(), fault);
        }
        let mut wider = Parser::new(vec![Wire::Int32, Wire::Text, Wire::Bytes]);
        wider.push(&two_rows());
        assert_eq!(wider.take_rows().unwrap_err(), Malformed);
    }
}

//! Encodes rows for a binary COPY, which spares the server all parsing. `copy_out` has the format.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::read::EPOCH_DAYS;
use crate::Result;
use crate::column::Class;
use crate::exact::{Capacity, DAY_MICROSECONDS, plain_digits};
use crate::feed::Feed;

/// A row of -1 fields.
pub(super) const TRAILER: [u8; 2] = [0xff; 2];

/// Adds the bytes of one row's value.
type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

pub(super) fn encode(
    feeds: &[Feed],
    capacities: &[Capacity],
    arrays: &[ArrayRef],
) -> Result<Vec<u8>> {
    let admitted = capacities.iter().zip(feeds).zip(arrays);
    let admitted = admitted.map(|((capacity, feed), array)| capacity.admit(feed, array));
    let arrays: Vec<ArrayRef> =
        admitted.collect::<Option<_>>().ok_or("the rows changed while they were being loaded")?;
    let columns = feeds.iter().zip(&arrays);
    let columns =
        Vec::from_iter(columns.map(|(feed, it)| (it.nulls(), writer(&feed.to.class, it))));
    let (rows, fields) = (arrays[0].len(), i16::try_from(arrays.len())?);
    let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0) + 6 * rows;
    let mut out = Vec::with_capacity(arrays.iter().map(size).sum());
    for row in 0..rows {
        out.extend(fields.to_be_bytes());
        for (nulls, write) in &columns {
            out.extend((-1i32).to_be_bytes());
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                let start = out.len();
                write(row, &mut out);
                let length = i32::try_from(out.len() - start)?;
                out[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
        }
    }
    Ok(out)
}

/// For values as [`Capacity::admit`] gives them.
fn writer<'a>(class: &Class, array: &'a ArrayRef) -> Writer<'a> {
    fn fixed<'a, T: Copy, const WIDTH: usize>(
        values: &'a [T],
        bytes: impl Fn(T) -> [u8; WIDTH] + 'a,
    ) -> Writer<'a> {
        Box::new(move |row, out| out.extend(bytes(values[row])))
    }
    let integers = || &array.as_primitive::<Int64Type>().values()[..];
    match (array.data_type(), class) {
        _ if array.null_count() == array.len() => Box::new(|_, _| {}),
        (DataType::Int64, Class::Integer(DataType::Int16)) => {
            fixed(integers(), |integer| (integer as i16).to_be_bytes())
        }
        (DataType::Int64, Class::Integer(DataType::Int32)) => {
            fixed(integers(), |integer| (integer as i32).to_be_bytes())
        }
        (DataType::Int64, Class::Date) => {
            fixed(integers(), |time| ((time / DAY_MICROSECONDS - EPOCH_DAYS) as i32).to_be_bytes())
        }
        (DataType::Int64, Class::Timestamp | Class::Instant) => {
            fixed(integers(), |time| (time - EPOCH_DAYS * DAY_MICROSECONDS).to_be_bytes())
        }
        (DataType::Int64, _) => fixed(integers(), i64::to_be_bytes),
        (DataType::Float32, _) => {
            fixed(array.as_primitive::<Float32Type>().values(), f32::to_be_bytes)
        }
        (DataType::Float64, _) => {
            fixed(array.as_primitive::<Float64Type>().values(), f64::to_be_bytes)
        }
        (DataType::Boolean, _) => {
            let truths = array.as_boolean();
            Box::new(move |row, out| out.push(truths.value(row).into()))
        }
        (&DataType::Decimal128(_, scale), _) => {
            let units = array.as_primitive::<Decimal128Type>().values();
            Box::new(move |row, out| {
                let mut digits = itoa::Buffer::new();
                numeric(
                    units[row] < 0,
                    digits.format(units[row].unsigned_abs()).bytes(),
                    scale as usize,
                    out,
                )
            })
        }
        (DataType::Utf8, Class::Decimal(..) | Class::Number) => {
            let texts = array.as_string::<i32>();
            Box::new(move |row, out| {
                let [whole, fraction] = plain_digits(texts.value(row)).unwrap_or_default();
                let digits = whole.bytes().chain(fraction.bytes());
                numeric(texts.value(row).starts_with('-'), digits, fraction.len(), out)
            })
        }
        (DataType::Utf8, _) => {
            let (texts, is_jsonb) = (array.as_string::<i32>(), *class == Class::Json);
            Box::new(move |row, out| {
                // The version of its format.
                out.extend(is_jsonb.then_some(1));
                out.extend(texts.value(row).as_bytes());
            })
        }
        _ => {
            let values = array.as_binary::<i32>();
            Box::new(move |row, out| out.extend(values.value(row)))
        }
    }
}

/// A numeric, given its decimal digits and how many places the last of them is after the point.
/// Its own digits are in base 10,000, and have the point between two of them.
fn numeric(is_negative: bool, digits: impl Iterator<Item = u8>, places: usize, out: &mut Vec<u8>) {
    let padding = places.next_multiple_of(4) - places;
    let length = digits.size_hint().0 + padding;
    let (groups, sign) = (length.div_ceil(4), if is_negative { 0x4000 } else { 0 });
    let weight = groups as i16 - places.div_ceil(4) as i16 - 1;
    for word in [groups as i16, weight, sign, places as i16] {
        out.extend(word.to_be_bytes());
    }
    let mut group = 0u16;
    for (digit, after) in digits.chain(std::iter::repeat_n(b'0', padding)).zip((0..length).rev()) {
        group = 10 * group + u16::from(digit - b'0');
        if after % 4 == 0 {
            out.extend(std::mem::take(&mut group).to_be_bytes());
        }
    }
}

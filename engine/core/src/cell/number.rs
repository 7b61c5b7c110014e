//! Cells of booleans, integers, decimals and floats. Nothing here rounds or overflows.

use std::fmt::{Display, LowerExp};
use std::io::Write;
use std::ops::Range;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_schema::DataType;
use half::f16;

use super::{Cell, Encoder, INVALID, hash_bytes, hash_cells, map_primitive};
use crate::rules::{Domain, FloatReading};

/// Counts with more digits than this are hashed, which keeps literals clear of NULL.
const LITERAL_DIGITS: u32 = 38;
const LITERAL_LIMIT: u128 = 10u128.pow(LITERAL_DIGITS);

pub(super) const POWERS_OF_TEN: [i128; 21] = {
    let (mut powers, mut zeros) = ([1; 21], 1);
    while zeros < powers.len() {
        powers[zeros] = 10 * powers[zeros - 1];
        zeros += 1;
    }
    powers
};

impl Encoder<'_> {
    pub(super) fn encode_numbers(&self, array: &dyn Array, rows: Range<usize>, out: &mut [Cell]) {
        match *array.data_type() {
            DataType::Boolean => {
                let values = array.as_boolean().values().slice(rows.start, rows.len());
                out.iter_mut().zip(&values).for_each(|(out, value)| *out = value.into());
            }
            DataType::Int8 => self.encode_exact::<Int8Type>(array, rows, out, 0),
            DataType::Int16 => self.encode_exact::<Int16Type>(array, rows, out, 0),
            DataType::Int32 => self.encode_exact::<Int32Type>(array, rows, out, 0),
            DataType::Int64 => self.encode_exact::<Int64Type>(array, rows, out, 0),
            DataType::UInt8 => self.encode_exact::<UInt8Type>(array, rows, out, 0),
            DataType::UInt16 => self.encode_exact::<UInt16Type>(array, rows, out, 0),
            DataType::UInt32 => self.encode_exact::<UInt32Type>(array, rows, out, 0),
            DataType::UInt64 => self.encode_exact::<UInt64Type>(array, rows, out, 0),
            DataType::Decimal32(_, scale) => {
                self.encode_exact::<Decimal32Type>(array, rows, out, scale)
            }
            DataType::Decimal64(_, scale) => {
                self.encode_exact::<Decimal64Type>(array, rows, out, scale)
            }
            DataType::Decimal128(_, scale) => {
                self.encode_exact::<Decimal128Type>(array, rows, out, scale)
            }
            DataType::Decimal256(_, scale) => {
                let rescale = self.rescale_from(scale);
                map_primitive::<Decimal256Type>(array, rows, out, |units| match units.to_i128() {
                    Some(units) => rescale.cell(units),
                    None => rescale.spelled(units),
                });
            }
            DataType::Float16 => {
                self.encode_floats::<Float16Type, _>(array, rows, out, shortest_half)
            }
            DataType::Float32 => {
                self.encode_floats::<Float32Type, _>(array, rows, out, |float| float)
            }
            _ => self.encode_floats::<Float64Type, _>(array, rows, out, |float| float),
        }
    }

    fn rescale_from(&self, from: i8) -> Rescale {
        let to = match self.domain {
            Domain::Number { scale, .. } => *scale,
            _ => from,
        };
        let places = u32::try_from(i32::from(to) - i32::from(from)).ok();
        Rescale {
            from,
            to,
            factor: places.and_then(|places| 10i128.checked_pow(places)),
            seed: self.seed,
        }
    }

    fn encode_exact<T: ArrowPrimitiveType<Native: Into<i128>>>(
        &self,
        array: &dyn Array,
        rows: Range<usize>,
        out: &mut [Cell],
        scale: i8,
    ) {
        let rescale = self.rescale_from(scale);
        match rescale.factor {
            Some(1) if size_of::<T::Native>() <= 8 => {
                map_primitive::<T>(array, rows, out, |units| units.into() as Cell)
            }
            Some(1) => map_primitive::<T>(array, rows, out, |units| {
                literal(units.into()).unwrap_or_else(|| rescale.spelled(units.into()))
            }),
            _ => map_primitive::<T>(array, rows, out, |units| rescale.cell(units.into())),
        }
    }

    /// `shortest` gives a value that prints as the float's shortest decimal.
    fn encode_floats<T: ArrowPrimitiveType<Native: Into<f64>>, S: LowerExp>(
        &self,
        array: &dyn Array,
        rows: Range<usize>,
        out: &mut [Cell],
        shortest: impl Fn(T::Native) -> S,
    ) {
        let seed = self.seed;
        let unlike_any_number = |float| unlike_any_number(float, seed);
        match *self.domain {
            Domain::Number { floats: FloatReading::Exact, .. } => {
                map_primitive::<T>(array, rows, out, |float| {
                    let float: f64 = float.into();
                    let whole = (float.fract() == 0.0).then(|| literal(float as i128)).flatten();
                    whole.unwrap_or_else(|| unlike_any_number(float))
                })
            }
            Domain::Number { floats: FloatReading::Shortest, scale } => {
                map_primitive::<T>(array, rows, out, |float| {
                    parse_printed(format_args!("{:e}", shortest(float)), scale, seed)
                        .unwrap_or_else(|| unlike_any_number(float.into()))
                })
            }
            _ => map_primitive::<T>(array, rows, out, |float| float_cell(float.into())),
        }
    }
}

/// Turns counts of `10^-from` into cells that count `10^-to`.
struct Rescale {
    from: i8,
    to: i8,
    factor: Option<i128>,
    seed: u64,
}

impl Rescale {
    #[inline]
    fn cell(&self, units: i128) -> Cell {
        let scaled = self.factor.and_then(|factor| units.checked_mul(factor));
        scaled.and_then(literal).unwrap_or_else(|| self.spelled(units))
    }

    #[cold]
    fn spelled(&self, units: impl Display) -> Cell {
        parse_printed(format_args!("{units}e{}", -i32::from(self.from)), self.to, self.seed)
            .unwrap_or(INVALID)
    }
}

#[inline]
fn literal(units: i128) -> Option<Cell> {
    (units.unsigned_abs() < LITERAL_LIMIT).then_some(units as Cell)
}

#[inline]
pub(super) fn float_cell(float: f64) -> Cell {
    // Adding zero turns -0 into 0.
    let canonical = if float.is_nan() { f64::NAN } else { float + 0.0 };
    canonical.to_bits().into()
}

fn unlike_any_number(float: f64, seed: u64) -> Cell {
    hash_cells(&[float_cell(float)], seed)
}

/// The double that prints as the shortest decimal that reads back as `half`.
pub(super) fn shortest_half(half: f16) -> f64 {
    let rounded = (0..5).filter_map(|places| format!("{:.places$e}", half.to_f64()).parse().ok());
    rounded.into_iter().find(|&decimal| f16::from_f64(decimal) == half).unwrap_or(half.to_f64())
}

fn parse_printed(number: std::fmt::Arguments<'_>, scale: i8, seed: u64) -> Option<Cell> {
    // A 256-bit integer has at most 78 digits.
    let mut text = std::io::Cursor::new([0; 96]);
    text.write_fmt(number).ok()?;
    parse_exact(&text.get_ref()[..text.position() as usize], scale, seed)
}

/// Reads a decimal of any length, with an optional exponent.
pub(super) fn parse_exact(text: &[u8], scale: i8, seed: u64) -> Option<Cell> {
    let (negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    };
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
    let exponent: i32 = match rest {
        _ if whole.is_empty() && fraction.is_empty() => {
            // Without a digit, only NaN and infinity parse.
            let special: f64 = str::from_utf8(text)
                .ok()
                .filter(|word| word.starts_with(char::is_alphabetic))?
                .parse()
                .ok()?;
            return Some(unlike_any_number(if negative { -special } else { special }, seed));
        }
        [] => 0,
        [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse().ok()?,
        _ => return None,
    };
    let digits = || whole.iter().chain(fraction);
    let length = whole.len() + fraction.len();
    // Most numbers fit a word, and need no search for their significant digits.
    if let (0, ..=18, Some(zeros @ ..=20)) = (
        exponent,
        length,
        usize::try_from(scale).ok().and_then(|scale| scale.checked_sub(fraction.len())),
    ) {
        let units = digits().fold(0, |units, digit| units * 10 + i64::from(digit - b'0'));
        return Some(
            (i128::from(if negative { -units } else { units }) * POWERS_OF_TEN[zeros]) as Cell,
        );
    }
    let leading = digits().take_while(|&&digit| digit == b'0').count();
    if leading == length {
        return Some(0);
    }
    let trailing = digits().rev().take_while(|&&digit| digit == b'0').count();
    let count = length - leading - trailing;
    let significant = digits().skip(leading).take(count);
    let zeros = i64::from(exponent) + i64::from(scale) + trailing as i64 - fraction.len() as i64;
    if zeros >= 0 && zeros + count as i64 <= LITERAL_DIGITS.into() {
        let units = significant.fold(0, |units, digit| units * 10 + i128::from(digit - b'0'))
            * 10i128.pow(zeros as u32);
        return Some(if negative { -units } else { units } as Cell);
    }
    let significant = hash_bytes(&significant.copied().collect::<Vec<u8>>(), seed);
    Some(hash_cells(&[negative.into(), zeros as Cell, significant], seed))
}

pub(super) fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

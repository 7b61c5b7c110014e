//! Columns of numbers: conversions, arithmetic and rounding. A result that does not fit is NULL.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Decimal256Type, Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, Decimal128Array, Decimal256Array, Float32Array, Float64Array, Int64Array,
};
use arrow_buffer::i256;
use arrow_cast::cast;
use arrow_schema::DataType;
use datafusion::arrow::compute::kernels::numeric;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;

use super::Values;
use super::exact::{Exact, Rounding, power_of_ten};
use crate::types::{Class, NUMBER, digits_of};

/// The values of an exact column. Those of a [`NUMBER`] have only the places that they need.
pub(super) fn exacts(array: &ArrayRef) -> Result<Values<'static, Exact>> {
    let scale = digits_of(array.data_type()).1;
    if let Some(wide) = array.as_primitive_opt::<Decimal256Type>().cloned() {
        let is_free = *array.data_type() == NUMBER;
        return Ok(Box::new((0..wide.len()).map(move |row| {
            let exact = Exact { units: wide.is_valid(row).then(|| wide.value(row))?, scale };
            Some(if is_free { exact.trimmed() } else { exact })
        })));
    }
    let narrow = cast(array, &DataType::Decimal128(38, scale as i8))?;
    let narrow = narrow.as_primitive::<Decimal128Type>().clone();
    Ok(Box::new((0..narrow.len()).map(move |row| {
        narrow.is_valid(row).then(|| Exact { units: i256::from_i128(narrow.value(row)), scale })
    })))
}

/// A column of decimals or integers.
pub(super) fn of_exacts(
    values: impl Iterator<Item = Option<Exact>>,
    to: &DataType,
    rounding: Rounding,
) -> Result<ArrayRef> {
    let (digits, scale) = digits_of(to);
    let limit = power_of_ten(digits).unwrap_or(i256::MAX);
    let units = values.map(|value| {
        Some(value?.at_scale(scale, rounding)?.units).filter(|units| units.wrapping_abs() < limit)
    });
    if let DataType::Decimal256(..) = to {
        return Ok(Arc::new(units.collect::<Decimal256Array>().with_data_type(to.clone())));
    }
    if to.is_integer() && *to != DataType::UInt64 {
        let whole = units.map(|units| units?.to_i128()?.try_into().ok());
        return Ok(cast(&whole.collect::<Int64Array>(), to)?);
    }
    let narrow: Decimal128Array = units.map(|units| units?.to_i128()).collect();
    Ok(cast(&narrow.with_data_type(DataType::Decimal128(digits as u8, scale as i8)), to)?)
}

/// The nearest floats. Text that is too large for one is no infinity.
pub(super) fn floats_of_texts<T: AsRef<str>>(
    texts: impl Iterator<Item = Option<T>>,
    to: &DataType,
) -> ArrayRef {
    fn read<F: std::str::FromStr + Copy + Into<f64>>(text: &str) -> Option<F> {
        let has_digits = || text.contains(|letter: char| letter.is_ascii_digit());
        text.parse().ok().filter(|&float: &F| float.into().is_finite() || !has_digits())
    }
    match to {
        DataType::Float32 => {
            Arc::new(texts.map(|text| read(text?.as_ref())).collect::<Float32Array>())
        }
        _ => Arc::new(texts.map(|text| read(text?.as_ref())).collect::<Float64Array>()),
    }
}

/// Doubles as floats of either width.
fn of_floats(values: impl Iterator<Item = Option<f64>>, to: &DataType) -> ArrayRef {
    // Adding zero turns -0 into 0, and NaN has many forms. Arrow would tell them all apart.
    let canonical = |float: f64| if float.is_nan() { f64::NAN } else { float + 0.0 };
    let narrow = |float: f64| Some(float as f32).filter(|own| own.is_finite() == float.is_finite());
    match to {
        DataType::Float32 => {
            Arc::new(values.map(|float| narrow(canonical(float?))).collect::<Float32Array>())
        }
        _ => Arc::new(values.map(|float| float.map(canonical)).collect::<Float64Array>()),
    }
}

fn doubles(array: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
}

/// From one type of number to another.
pub(super) fn convert(array: &ArrayRef, to: &DataType, rounding: Rounding) -> Result<ArrayRef> {
    let ((digits, scale), from) = (digits_of(array.data_type()), Class::of(array.data_type()));
    Ok(match (from, Class::of(to)) {
        (Class::Float, Class::Float) => of_floats(doubles(array)?.iter(), to),
        (Class::Float, Class::Integer) if rounding == Rounding::Nearest => {
            cast(&doubles(array)?.unary::<_, Float64Type>(f64::round_ties_even), to)?
        }
        // A float stands for the shortest decimal that reads back as it.
        (Class::Float, _) => {
            let texts = cast(array, &DataType::Utf8)?;
            of_exacts(
                texts.as_string::<i32>().iter().map(|text| Exact::parse(text?)),
                to,
                rounding,
            )?
        }
        // Arrow divides two floats, which rounds more than once unless both are exact.
        (Class::Decimal, Class::Float) if digits > 15 || *to == DataType::Float32 => {
            floats_of_texts(exacts(array)?.map(|exact| Some(exact?.to_string())), to)
        }
        (_, Class::Float) => cast(array, to)?,
        (Class::Integer, _) if digits_of(to).1 >= 0 => cast(array, to)?,
        (_, Class::Decimal) if digits_of(to).1 >= scale => cast(array, to)?,
        _ => of_exacts(exacts(array)?, to, rounding)?,
    })
}

/// The operands are of the result's class.
pub(super) fn calculate(
    operator: Operator,
    [left, right]: [&ArrayRef; 2],
    to: &DataType,
) -> Result<ArrayRef> {
    use Operator::*;
    match Class::of(to) {
        Class::Integer => {
            let work = match operator {
                Plus => i64::checked_add,
                Minus => i64::checked_sub,
                Multiply => i64::checked_mul,
                Divide => i64::checked_div,
                _ => i64::checked_rem,
            };
            let pairs =
                left.as_primitive::<Int64Type>().iter().zip(right.as_primitive::<Int64Type>());
            Ok(Arc::new(pairs.map(|(left, right)| work(left?, right?)).collect::<Int64Array>()))
        }
        Class::Float => {
            let work = |(left, right): (Option<f64>, Option<f64>)| {
                let (left, right) = (left?, right?);
                let result = match operator {
                    Plus => left + right,
                    Minus => left - right,
                    Multiply => left * right,
                    _ if right == 0.0 && !left.is_nan() => return None,
                    Divide => left / right,
                    _ => left % right,
                };
                (result.is_finite() || !left.is_finite() || !right.is_finite()).then_some(result)
            };
            Ok(of_floats(doubles(left)?.iter().zip(&doubles(right)?).map(work), to))
        }
        _ if let Some(result) = in_128_bits(operator, [left, right], to) => Ok(result),
        _ => {
            let work = |(left, right): (Option<Exact>, Option<Exact>)| match operator {
                Plus => left?.aligned(right?, i256::checked_add),
                Minus => left?.aligned(right?, i256::checked_sub),
                Multiply => left?.times(right?),
                Divide => left?.over(right?),
                _ => left?.aligned(right?, i256::checked_rem),
            };
            of_exacts(exacts(left)?.zip(exacts(right)?).map(work), to, Rounding::Never)
        }
    }
}

/// Arrow is faster, where nothing is rounded and all fits.
fn in_128_bits(operator: Operator, operands: [&ArrayRef; 2], to: &DataType) -> Option<ArrayRef> {
    let &DataType::Decimal128(digits, scale) = to else { return None };
    let [left, right] = operands.map(|operand| {
        let (digits, scale) = digits_of(operand.data_type());
        cast(operand, &DataType::Decimal128(digits as u8, scale as i8)).ok()
    });
    let work = match operator {
        Operator::Plus => numeric::add,
        Operator::Minus => numeric::sub,
        Operator::Multiply => numeric::mul,
        _ => return None,
    };
    let result = work(&left?, &right?).ok()?.as_primitive::<Decimal128Type>().clone();
    let fits = result.scale() == scale && result.validate_decimal_precision(digits).is_ok();
    fits.then(|| Arc::new(result.with_data_type(to.clone())) as _)
}

/// Rounds each value to its number of places, or without those to a whole number.
pub(super) fn round(
    rounding: Rounding,
    values: &ArrayRef,
    places: Option<&ArrayRef>,
    to: &DataType,
) -> Result<ArrayRef> {
    let is_float = to.is_floating();
    if is_float && places.is_none() {
        let work = match rounding {
            Rounding::Floor => f64::floor,
            Rounding::Ceiling => f64::ceil,
            Rounding::TowardZero => f64::trunc,
            _ => f64::round_ties_even,
        };
        return Ok(of_floats(doubles(values)?.iter().map(|float| float.map(work)), to));
    }
    let round = |exact: Exact, row: usize| {
        let places = places.map(|places| places.as_primitive::<Int64Type>());
        let places = places.map_or(Some(0), |all| all.is_valid(row).then(|| all.value(row)))?;
        exact.at_scale(places.clamp(-1000, exact.scale.max(-1000).into()) as i32, rounding)
    };
    if !is_float {
        let rounded = exacts(values)?.zip(0..).map(|(exact, row)| round(exact?, row));
        return of_exacts(rounded, to, Rounding::Never);
    }
    let texts = cast(values, &DataType::Utf8)?;
    let rounded = texts.as_string::<i32>().iter().zip(0..).map(|(text, row)| {
        let text = text?;
        Exact::parse(text).map_or(Some(text.into()), |exact| Some(round(exact, row)?.to_string()))
    });
    Ok(floats_of_texts(rounded, to))
}

/// The floats that are numbers.
pub(super) fn finite(array: &ArrayRef) -> Result<ArrayRef> {
    let floats = doubles(array)?;
    let finite = floats.iter().map(|float| float.filter(|float| !float.is_infinite()));
    Ok(of_floats(finite, array.data_type()))
}

//! The functions that typing puts into a query. SQL can't name them.
//!
//! Each gives NULL for a value that it can't compute. [`Kernel`] finds those and makes them errors, so
//! nothing is ever rounded, wrapped or lost without a word.

mod convert;
mod exact;
mod float_sum;
mod nested;
mod numbers;
mod texts;
mod times;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use tabdelta_core::Tag;

use crate::types::type_name;
pub(crate) use convert::{Conversion, Manner, has_conventions};
pub(crate) use exact::Rounding;
pub(crate) use float_sum::sliding_float_sum;
pub(crate) use texts::RANK_LENGTH;

/// One value for each row, or `None` for NULL.
type Values<'a, T> = Box<dyn Iterator<Item = Option<T>> + 'a>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Convert(Conversion),
    /// Takes the quotes or the padding off text with this tag.
    Unwrap(Tag),
    Calculate(Operator),
    /// Takes numbers, and perhaps the places to keep.
    Round(Rounding),
    /// `date_trunc` with this unit.
    Truncate(String),
    /// Passes on the floats that did not overflow.
    Finite,
    /// Passes on the intervals that `min` and `max` put in the right order.
    Orderable,
    /// Takes text and what it means, and puts a prefix before the text that sorts as the meaning does.
    Rank,
    /// Respells what `regexp_replace` puts in, from PostgreSQL's form to DataFusion's.
    Replacement,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Kernel {
    step: Step,
    result: DataType,
    /// DataFusion tells some expressions apart by name alone.
    name: String,
    signature: Signature,
}

impl Step {
    pub fn call(self, arguments: Vec<Expr>, result: DataType) -> Expr {
        let signature = Signature::any(arguments.len(), Volatility::Immutable);
        let name = format!("{self:?} as {result}");
        ScalarUDF::from(Kernel { step: self, result, name, signature }).call(arguments)
    }
}

impl Kernel {
    fn run(&self, arrays: &[ArrayRef]) -> Result<ArrayRef> {
        let (first, result) = (&arrays[0], &self.result);
        match &self.step {
            Step::Convert(conversion) => conversion.run(first),
            Step::Unwrap(tag) => texts::unwrapped(*tag, first),
            Step::Calculate(operator) if first.data_type().is_numeric() => {
                numbers::calculate(*operator, [first, &arrays[1]], result)
            }
            Step::Calculate(operator) => times::calculate(*operator, [first, &arrays[1]], result),
            Step::Round(rounding) => numbers::round(*rounding, first, arrays.get(1), result),
            Step::Truncate(unit) => {
                let zone =
                    if let DataType::Timestamp(_, zone) = result { zone.as_deref() } else { None };
                times::truncate(unit, first, zone.map(str::parse).transpose()?)
            }
            Step::Finite => numbers::finite(first),
            Step::Orderable => Ok(times::orderable(first)),
            Step::Rank => texts::ranked(first, &arrays[1]),
            Step::Replacement => texts::replacements(first),
        }
    }

    /// Why a row has no result, or `None` if NULL is its result.
    fn explain(&self, arrays: &[ArrayRef], row: usize) -> Option<String> {
        let text = |array: &ArrayRef| {
            let printed = texts::print(&array.slice(row, 1)).ok().filter(|text| text.is_valid(0));
            printed.map_or("a value that has no text".into(), |text| {
                text.as_string::<i32>().value(0).to_string()
            })
        };
        let (first, result) = (text(&arrays[0]), type_name(&self.result));
        Some(match &self.step {
            Step::Convert(conversion) => conversion.explain(arrays[0].data_type(), &first)?,
            Step::Calculate(operator) => match text(&arrays[1]) {
                zero if zero.parse() == Ok(0.0) => format!("{first} is divided by zero"),
                second => format!("{first} {operator} {second} overflows: {result} can't hold it"),
            },
            Step::Orderable => format!(
                "the interval {first} has no one length; compare extract(epoch FROM …) instead"
            ),
            _ => format!("{first} overflows: {result} can't hold the result"),
        })
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let result = self.run(&arrays)?;
        let may_fail = matches!(&self.step, Step::Convert(own) if own.manner == Manner::TryCast);
        if let Some(nulls) =
            result.logical_nulls().filter(|nulls| nulls.null_count() > 0 && !may_fail)
        {
            let given = arrays.iter().fold(None, |all: Option<NullBuffer>, array| {
                NullBuffer::union(all.as_ref(), array.logical_nulls().as_ref())
            });
            let lost = given.map_or(!nulls.inner(), |given| given.inner() & &!nulls.inner());
            if let Some(why) = lost.set_indices().find_map(|row| self.explain(&arrays, row)) {
                return Err(DataFusionError::Execution(why));
            }
        }
        Ok(match call.args.iter().all(|value| matches!(value, ColumnarValue::Scalar(_))) {
            true => ScalarValue::try_from_array(&result, 0)?.into(),
            false => result.into(),
        })
    }
}

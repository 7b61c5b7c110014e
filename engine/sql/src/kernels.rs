//! The functions that coercion puts into a query. SQL can't name them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use tabdelta_core::{Spelling, plainly_spelled};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kernel {
    /// These three fail where they would overflow.
    Add,
    Subtract,
    Multiply,
    /// Takes text and the name of its spelling.
    Plain,
    UuidText,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Kernel, Signature);

impl Kernel {
    pub fn call(self, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::from(Function(self, Signature::any(arguments.len(), Volatility::Immutable)))
            .call(arguments)
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        ["add", "subtract", "multiply", "plain", "uuid_text"][self.0 as usize]
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(if self.0 == Kernel::UuidText { DataType::Utf8 } else { arguments[0].clone() })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (first, second) =
            (call.args[0].to_array(call.number_rows)?, |rows| call.args[1].to_array(rows));
        let result: ArrayRef = match self.0 {
            Kernel::Add => numeric::add(&first, &second(first.len())?)?,
            Kernel::Subtract => numeric::sub(&first, &second(first.len())?)?,
            Kernel::Multiply => numeric::mul(&first, &second(first.len())?)?,
            Kernel::Plain => {
                let spelling =
                    Spelling::try_from(second(1)?.as_string::<i32>().value(0).to_string())
                        .map_err(DataFusionError::Execution)?;
                plainly_spelled(&spelling.on(Field::new("", DataType::Utf8, true)), &first)?
            }
            Kernel::UuidText => {
                let text = |bytes: Option<&[u8]>| {
                    Some(
                        uuid::Uuid::from_slice(bytes?)
                            .ok()?
                            .hyphenated()
                            .encode_lower(&mut [0; 36])
                            .to_string(),
                    )
                };
                Arc::new(first.as_fixed_size_binary().iter().map(text).collect::<StringArray>())
            }
        };
        Ok(result.into())
    }
}

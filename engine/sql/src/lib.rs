//! SQL for tabdelta, run by DataFusion on this machine.
//!
//! [`Transformed`] is a source whose rows are a query over other sources, and pass a [`Transform`]'s
//! checks. A [`Condition`] limits a diff to some keys. Nothing here starts until one of them is made.

mod coercion;
mod condition;
mod functions;
mod input;
mod kernels;
mod names;
mod query;
mod sum;
mod transform;

pub use condition::Condition;
pub use transform::{INPUT, REASON, Transform, Transformed};

use arrow_schema::ArrowError;
use datafusion::error::DataFusionError;
use tabdelta_core::BoxError;

/// The cause alone, without the names of the planner's steps.
fn explain(error: DataFusionError) -> BoxError {
    match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => {
            "the SQL needs more --memory. A join holds its left table whole, so put the smaller one first".into()
        }
        DataFusionError::SQL(cause, _) => format!("in the SQL: {}", cause.to_string().trim_start_matches("sql parser error: ")).into(),
        root @ DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::CastError(_) | ArrowError::ParseError(_)) => {
            format!("in the SQL: {}. If the text has another convention, name it with --decimal or --date-format", root.message()).into()
        }
        root => format!("in the SQL: {}", root.message()).into(),
    }
}

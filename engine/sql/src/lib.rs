//! SQL for tabdelta, run by DataFusion on this machine.
//!
//! [`Transformed`] is a source whose rows are a query over other sources, and pass a [`Transform`]'s
//! checks. A [`Condition`] limits a diff to some keys. Nothing here starts until one of them is made.
//!
//! DataFusion parses, optimises and runs a query. In between, `typing` gives every value its type,
//! and puts `kernels` in place of the casts and the arithmetic that would round or wrap around.

mod condition;
mod copies;
mod correlated;
mod dialect;
mod functions;
mod input;
mod kernels;
mod names;
mod origin;
mod pending;
mod per_batch;
mod pool;
mod query;
mod row_by_row;
mod rows;
mod session;
mod shared_keys;
mod spill;
mod transform;
mod types;
mod typing;
mod windows;

pub use condition::Condition;
pub use transform::{INPUT, REASON, Transform, Transformed};

use datafusion::error::DataFusionError;
use tabdelta_core::BoxError;

/// The cause alone, without the names of the planner's steps.
fn explain(error: DataFusionError) -> BoxError {
    match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => {
            "the SQL needs more --memory. A join holds its left table whole, so put the smaller one first. A window over a whole partition holds the values that it reads".into()
        }
        DataFusionError::SQL(cause, _) => format!("in the SQL: {}", cause.to_string().trim_start_matches("sql parser error: ")).into(),
        root => format!("in the SQL: {}", root.message()).into(),
    }
}

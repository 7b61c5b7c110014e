//! The rules of comparison: which columns meet, and as what kind of value.
//! [`crate::cell`] then gives each value its one canonical form.

mod domain;
mod names;
mod plan;

pub use domain::PACKED_INTERVAL;
pub(crate) use domain::{Domain, FloatReading, FloatWidth, Member};
pub use names::fold_name;
pub(crate) use plan::Compared;
pub use plan::Plan;

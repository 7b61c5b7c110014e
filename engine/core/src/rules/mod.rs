//! The rules of comparison: which columns meet, and as what kind of value.
//! [`crate::cell`] then gives each value its one canonical form.

mod against_digest;
mod domain;
mod names;
mod plan;
mod tags;

pub use domain::PACKED_INTERVAL;
pub(crate) use domain::{Domain, FloatReading, FloatWidth, Member};
pub use names::{find_column, fold_name, match_columns};
pub(crate) use plan::Compared;
pub use plan::{Plan, parse_zone};
pub(crate) use tags::is_loose;
pub use tags::{Mixed, Tag, loosely_typed};

/// A time zone.
pub type Zone = arrow_array::timezone::Tz;

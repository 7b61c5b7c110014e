//! PostgreSQL's ways to write arrays, ranges and intervals. What an item or a bound means is left
//! to [`crate::cell`].

mod array;
mod interval;
mod range;

pub use array::array_items;
pub(crate) use array::{ArrayLiteral, MOST_DIMENSIONS};
pub(crate) use interval::Interval;
pub use interval::parse_interval;
pub(crate) use range::RangeLiteral;

/// C's `isspace`, which unlike Rust's ASCII white space has the vertical tab.
fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t'..='\r')
}

/// Takes `mark`, and any white space before it, off the front of `text`.
fn take(text: &mut &str, mark: char) -> Option<()> {
    *text = text.trim_start_matches(is_space).strip_prefix(mark)?;
    Some(())
}

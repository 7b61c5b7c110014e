//! Cells of text that spells a list, a map or a struct. Each is the cell of the Arrow value.

use arrow_array::StringArray;

use super::literals::Misfit;
use super::nested::combine;
use super::{Cell, Encoder, NULL, mark_nulls};
use crate::rules::Domain;
use crate::syntax::ArrayLiteral;

impl Encoder<'_> {
    /// Reads an array literal, or else JSON.
    pub(super) fn parse_nested(&self, text: &str) -> Option<Cell> {
        if self.is_list()
            && let Some(array) = ArrayLiteral::parse(text)
        {
            return Some(self.array_cell(array));
        }
        let value = serde_json::from_str(text).ok().filter(|_| text.starts_with(['[', '{']))?;
        let misfit = if self.is_loose { Misfit::Differs } else { Misfit::IsInvalid };
        Some(self.json_as_domain(value, false, misfit))
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self.domain, Domain::List(_) | Domain::Array(_))
    }

    /// Each further dimension is a list of lists.
    fn array_cell(&self, array: ArrayLiteral<'_>) -> Cell {
        let inner_lengths = array.lengths().get(1..).unwrap_or_default();
        let of_items = inner_lengths.iter().fold(&self.children[0], |encoder, _| {
            if encoder.is_list() { &encoder.children[0] } else { encoder }
        });
        let items: StringArray = array.items.iter().map(Option::as_deref).collect();
        let mut cells = vec![NULL; array.items.len()];
        of_items.encode_bytes(&items, 0..cells.len(), &mut cells);
        mark_nulls(&items, 0, &mut cells);
        for &length in inner_lengths.iter().rev() {
            cells = cells.chunks(length).map(|row| combine(row, self.seed)).collect();
        }
        let list = combine(&cells, self.seed);
        array
            .lower_bounds
            .iter()
            .fold(list, |cell, &lower| combine(&[NULL, NULL, cell, lower as Cell], self.seed))
    }
}

//! Cells of text that spells a range or a multirange, in the normal form that PostgreSQL gives it.

use super::nested::combine;
use super::{Cell, Encoder, NULL};
use crate::rules::{Domain, Ranges};
use crate::syntax::RangeLiteral;

/// A smaller cell is a count: every integer and date is, and a hash all but never.
const COUNT_LIMIT: u128 = 1 << 80;

/// A place on the line, just before or just after a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cut {
    Start,
    At { value: i128, is_after: bool },
    End,
}

impl Cut {
    fn is_ordered(self) -> bool {
        !matches!(self, Cut::At { value, .. } if value.unsigned_abs() >= COUNT_LIMIT)
    }

    fn cells(self) -> [Cell; 2] {
        match self {
            Cut::At { value, is_after } => [value as Cell, is_after.into()],
            Cut::Start | Cut::End => [NULL; 2],
        }
    }
}

impl Encoder<'_> {
    pub(super) fn parse_ranges(&self, text: &str, ranges: &Ranges) -> Option<Cell> {
        let literals = match ranges.is_multirange {
            true => RangeLiteral::parse_multirange(text)?,
            false => vec![RangeLiteral::parse(text)?],
        };
        let mut spans = Vec::new();
        for literal in literals {
            let RangeLiteral::Between([lower, upper]) = literal else { continue };
            let cut = |text: &str, is_after| {
                let cell = self.children[0].text_cell(text);
                cell.map(|cell| canonical(cell as i128, is_after, ranges.step))
            };
            let lower = lower.map_or(Some(Cut::Start), |(text, has_it)| cut(&text, !has_it))?;
            let upper = upper.map_or(Some(Cut::End), |(text, has_it)| cut(&text, has_it))?;
            let is_empty = matches!((lower, upper), (Cut::At { value: a, .. }, Cut::At { value: b, .. }) if a == b && lower >= upper);
            spans.extend((!is_empty).then_some([lower, upper]));
        }
        let has_counts =
            matches!(ranges.bounds, Domain::Number { .. } | Domain::WallClock | Domain::Instant(_));
        if has_counts && spans.iter().all(|[a, b]| a.is_ordered() && b.is_ordered() && a < b) {
            merge(&mut spans);
        }
        let cells: Vec<Cell> = spans.as_flattened().iter().flat_map(|cut| cut.cells()).collect();
        Some(combine(&cells, self.seed))
    }
}

/// Among discrete values, just after one is just before the next.
fn canonical(value: i128, is_after: bool, step: Option<i64>) -> Cut {
    match step.filter(|_| is_after && value.unsigned_abs() < COUNT_LIMIT) {
        Some(step) => Cut::At { value: value + i128::from(step), is_after: false },
        None => Cut::At { value, is_after },
    }
}

/// Sorts the spans, and joins those that touch.
fn merge(spans: &mut Vec<[Cut; 2]>) {
    spans.sort_unstable();
    spans.dedup_by(|[lower, upper], [_, reached]| {
        let touches = lower <= reached;
        if touches {
            *reached = (*reached).max(*upper);
        }
        touches
    });
}

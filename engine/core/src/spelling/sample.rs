//! Tells from a column's first values whether its text stands for numbers or dates.

use arrow_array::cast::AsArray;
use arrow_schema::DataType;

use super::{DateOrder, currency, date, number};
use crate::{Kind, ReadError, Source, parse_moment};

const SAMPLE_VALUES: usize = 1000;

/// The kind that most of them have, in any spelling.
pub(crate) fn apparent_kind(source: &dyn Source, column: usize) -> Result<Option<Kind>, ReadError> {
    let mut kinds = Vec::new();
    'sampling: for split in source.splits(&[column])? {
        for batch in split?.read(None)? {
            let texts = arrow_cast::cast(batch?.column(0), &DataType::Utf8View)?;
            let texts = texts.as_string_view().iter().flatten().map(str::trim);
            let wanted = SAMPLE_VALUES - kinds.len();
            kinds.extend(texts.filter(|text| !text.is_empty()).take(wanted).map(kind_of));
            if kinds.len() == SAMPLE_VALUES {
                break 'sampling;
            }
        }
    }
    let count = |kind: Kind| kinds.iter().filter(|own| **own == Some(kind)).count();
    Ok([Kind::Decimal, Kind::Timestamp].into_iter().find(|&kind| 2 * count(kind) > kinds.len()))
}

fn kind_of(text: &str) -> Option<Kind> {
    let money = currency::split(text);
    let bare = money.as_ref().map_or(text, |(_, bare)| bare);
    let is_date =
        |order| date::plain(text, order).is_some_and(|read| parse_moment(&read.text).is_some());
    if ['.', ','].into_iter().any(|mark| number::plain(bare, mark).is_some()) {
        Some(Kind::Decimal)
    } else {
        (parse_moment(text).is_some()
            || is_date(DateOrder::DayFirst)
            || is_date(DateOrder::MonthFirst))
        .then_some(Kind::Timestamp)
    }
}

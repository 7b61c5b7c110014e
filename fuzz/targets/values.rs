//! Numbers, dates, times, JSON, intervals, arrays and ranges in text, under every convention. A value
//! must equal itself.
#![no_main]

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};
use tabdelta_core::{
    Options, Spelling, Tag, array_items, convert_exactly, interval_texts, read_times, with_items,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (pattern, value) = text.split_once('\n').unwrap_or(("dmy", text));
    let formats =
        [pattern, "mdy", "ymd"].into_iter().filter_map(|format| Spelling::date_format(format).ok());
    let marks = [Spelling::DecimalPoint, Spelling::DecimalComma].map(|mark| mark.plain(value));
    marks.iter().flatten().for_each(|number| assert!(number.parse::<f64>().is_ok(), "{number}"));
    let plain = formats.map(|format| format.plain(value)).chain(marks).chain([Some(value.into())]);
    let (texts, field): (ArrayRef, _) =
        (Arc::new(plain.collect::<StringArray>()), Field::new("v", DataType::Utf8, true));
    for tag in [Tag::WallClock, Tag::Instant, Tag::TimeOfDay] {
        read_times(&texts, &field, tag, "Europe/Oslo".parse().ok());
    }
    array_items(value);
    let intervals = interval_texts(&texts, &field).unwrap();
    assert_eq!(interval_texts(&intervals, &field).unwrap(), intervals);
    let scalars = [Tag::Number, Tag::Float, Tag::Json, Tag::Interval, Tag::Elapsed, Tag::ZonedTime];
    let tags = scalars.into_iter().chain([Tag::Array, Tag::Range, Tag::Multirange]);
    for tag in tags.filter(|_| value.trim() == value) {
        convert_exactly(
            &texts.slice(texts.len() - 1, 1),
            &field,
            &with_items(tag.on(field.clone()), &Field::new("", DataType::Int64, true)),
            false,
            &Options::default(),
        )
        .unwrap();
    }
});

//! Numbers, dates, times and JSON in text, under every convention. A value must equal itself.
#![no_main]

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};
use tabdelta_core::{Options, Spelling, Tag, convert_exactly, read_times};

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
    for tag in [Tag::Number, Tag::Float, Tag::Json].into_iter().filter(|_| value.trim() == value) {
        convert_exactly(
            &texts.slice(texts.len() - 1, 1),
            &field,
            &tag.on(field.clone()),
            false,
            &Options::default(),
        )
        .unwrap();
    }
});

//! Snapshots of one table in parts, so that an edit leaves the other parts' bytes as they were.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, RecordBatch,
    StringArray, StructArray,
};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::prelude::*;

use crate::support::save;

/// A row's values all follow from its id, and from how often each column was edited.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub id: i64,
    pub edits: [i64; VALUES],
}

pub const VALUES: usize = 7;

pub type Parts = Vec<Vec<Row>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Rising,
    Composite,
    Scattered,
    Numeral,
    LongText,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    RowGroups,
    ParquetParts,
    Csv,
    CsvParts,
    Arrow,
}

impl Key {
    pub const ALL: [Key; 5] =
        [Key::Rising, Key::Composite, Key::Scattered, Key::Numeral, Key::LongText];

    pub fn names(self) -> &'static [&'static str] {
        if self == Key::Composite { &["id", "line"] } else { &["id"] }
    }
}

impl Format {
    pub const ALL: [Format; 5] =
        [Format::RowGroups, Format::ParquetParts, Format::Csv, Format::CsvParts, Format::Arrow];

    pub fn is_text(self) -> bool {
        matches!(self, Format::Csv | Format::CsvParts)
    }
}

/// The ids leave room for inserts between them.
pub fn parts(count: i64, rows: i64) -> Parts {
    let part = |at| (at * rows..(at + 1) * rows).map(|row| Row { id: 4 * row, edits: [0; VALUES] });
    (0..count).map(|at| part(at).collect()).collect()
}

/// A part and a row in it, most often at or next to the part's edge.
pub fn place(parts: &Parts, random: &mut StdRng) -> (usize, usize) {
    let part = random.random_range(0..parts.len());
    let last = parts[part].len() - 1;
    (part, *[0, 0, 1, last - 1, last, last, random.random_range(0..last)].choose(random).unwrap())
}

pub fn batch(rows: &[Row], key: Key, is_flat: bool) -> RecordBatch {
    let ids = || rows.iter().map(|row| row.id);
    let draws = |column: usize| rows.iter().map(move |row| row.id / 4 * 7 + row.edits[column]);
    let scattered = |id: i64| id.wrapping_mul(0x2545_F491_4F6C_DD1D);
    let texts = |texts: Vec<Option<String>>| Arc::new(StringArray::from(texts)) as ArrayRef;
    let id: ArrayRef = match key {
        Key::Rising => Arc::new(Int64Array::from_iter_values(ids().map(|id| id - 50))),
        Key::Composite => Arc::new(Int64Array::from_iter_values(ids().map(|id| id / 12))),
        Key::Scattered => Arc::new(Int64Array::from_iter_values(ids().map(scattered))),
        Key::Numeral => texts(ids().map(|id| Some(id.to_string())).collect()),
        Key::LongText => texts(ids().map(|id| Some(format!("key {:x}", scattered(id)))).collect()),
    };
    let floats = [0.0, -0.0, f64::NAN, 1.5, 1e300];
    let cents = Decimal128Array::from_iter_values(draws(1).map(i128::from));
    let notes = ["a, \"b\"", "", "two\nlines", "longer than a view holds"];
    let note =
        |draw: i64| (draw % 5 > 0).then(|| format!("{}{}", notes[draw as usize % 4], draw / 3));
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("id", id),
        ("line", Arc::new(Int64Array::from_iter_values(ids().map(|id| id % 12)))),
        (
            "count",
            Arc::new(Int64Array::from_iter(draws(0).map(|draw| (draw % 3 > 0).then_some(draw)))),
        ),
        ("price", Arc::new(cents.with_precision_and_scale(12, 2).unwrap())),
        (
            "weight",
            Arc::new(Float64Array::from_iter_values(
                draws(2).map(|draw| floats[draw as usize % 5]),
            )),
        ),
        (
            "state",
            texts(draws(3).map(|draw| (draw % 3 > 0).then(|| (draw % 3).to_string())).collect()),
        ),
        ("note", texts(draws(4).map(note).collect())),
    ];
    if !is_flat {
        let mut words = ListBuilder::new(StringBuilder::new());
        for draw in draws(5) {
            words.append_option(
                (draw % 6 > 0)
                    .then(|| (0..draw / 2 % 9).map(|at| Some(((draw + at) % 4).to_string()))),
            );
        }
        let flags: ArrayRef = Arc::new(BooleanArray::from_iter(
            draws(6).map(|draw| (draw % 3 > 0).then_some(draw % 2 == 0)),
        ));
        let members = [("flag", flags, true), ("text", texts(draws(6).map(note).collect()), true)];
        let inner = RecordBatch::try_from_iter_with_nullable(members).map(StructArray::from);
        columns.extend([
            ("words", Arc::new(words.finish()) as ArrayRef),
            ("inner", Arc::new(inner.unwrap())),
        ]);
    }
    let nullable =
        columns.into_iter().map(|(name, array)| (name, array.slice(0, rows.len()), name != "id"));
    RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
}

/// Returns the table's address. Snapshots with one `style` are written alike.
pub fn store(parts: &Parts, key: Key, format: Format, style: u64, stem: &Path) -> PathBuf {
    let batch = |rows: &[Row]| batch(rows, key, format.is_text());
    let write_parquet = |path: &Path, parts: &[Vec<Row>]| {
        let properties = WriterProperties::builder()
            .set_compression(
                [Compression::SNAPPY, Compression::UNCOMPRESSED][style as usize / 2 % 2],
            )
            .set_writer_version(
                [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][style as usize % 2],
            );
        let file = File::create(path).unwrap();
        let mut writer =
            ArrowWriter::try_new(file, batch(&[]).schema(), Some(properties.build())).unwrap();
        for part in parts {
            writer.write(&batch(part)).unwrap();
            writer.flush().unwrap();
        }
        writer.close().unwrap();
        path.to_path_buf()
    };
    match format {
        Format::RowGroups => write_parquet(&stem.with_extension("parquet"), parts),
        Format::Csv => save(&batch(&parts.concat()), &stem.with_extension("csv"), 1),
        Format::Arrow => save(&batch(&parts.concat()), &stem.with_extension("arrow"), 37),
        Format::ParquetParts | Format::CsvParts => {
            let folder = stem.join("region=north");
            std::fs::create_dir_all(&folder).unwrap();
            // By name, part 10 comes before part 2.
            for (at, part) in parts.iter().enumerate() {
                match format {
                    Format::CsvParts => save(&batch(part), &folder.join(format!("{at}.csv")), 1),
                    _ => write_parquet(&folder.join(format!("{at}.parquet")), &parts[at..=at]),
                };
            }
            stem.into()
        }
    }
}

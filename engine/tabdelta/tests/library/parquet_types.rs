//! Parquet types that the parquet crate, left to itself, would misread.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::*;
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use parquet::basic::ConvertedType;
use parquet::data_type::{
    ByteArray, ByteArrayType, DataType, FixedLenByteArrayType, Int64Type, Int96, Int96Type,
};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tabdelta::internal::Tuning;
use tabdelta::{Diff, Options, Table};

use crate::support::{counts, ids, numbered, save, stream, texts};

fn save_column<T: DataType>(path: PathBuf, declaration: &str, values: &[T::T]) -> PathBuf {
    let schema =
        parse_message_type(&format!("message table {{ required {declaration}; }}")).unwrap();
    let mut file =
        SerializedFileWriter::new(File::create(&path).unwrap(), Arc::new(schema), Arc::default())
            .unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.close().unwrap();
    path
}

fn diff(old: &Path, new: &Path) -> Diff<'static> {
    Diff::new(Table::file(old), Table::file(new), Options { no_key: true, ..Options::default() })
}

#[test]
fn int96_keeps_both_far_years_and_nanoseconds() {
    const JANUARY_2000: u32 = 2_451_545;
    const DECEMBER_9999: u32 = 5_373_484;
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, values: &[[u32; 3]]| {
        let values: Vec<Int96> = values.iter().map(|words| words.to_vec().into()).collect();
        save_column::<Int96Type>(folder.path().join(name), "int96 at", &values)
    };
    let (fine, far) =
        (save("fine", &[[1, 0, JANUARY_2000]]), save("far", &[[0, 0, DECEMBER_9999]]));
    let changes = diff(&fine, &far).collect().unwrap();
    assert_eq!(texts(&changes.deletes), [[Some("2000-01-01T00:00:00.000000001".into())]]);
    assert_eq!(texts(&changes.inserts), [[Some("9999-12-31T00:00:00".into())]]);
    let both = save("both", &[[1, 0, JANUARY_2000], [0, 0, DECEMBER_9999]]);
    assert!(
        diff(&fine, &both)
            .summarise()
            .unwrap_err()
            .to_string()
            .contains("both nanoseconds and years")
    );
}

#[test]
fn an_interval_keeps_its_months_through_a_change_set() {
    let folder = tempfile::tempdir().unwrap();
    let [old, new] = [1u32, 2].map(|months| {
        let packed = [months, 3, 500].map(u32::to_le_bytes).concat();
        save_column::<FixedLenByteArrayType>(
            folder.path().join(months.to_string()),
            "fixed_len_byte_array(12) term (INTERVAL)",
            &[packed.into()],
        )
    });
    assert_eq!(
        diff(&old, &new).write(folder.path().join("out")).unwrap().counts,
        counts(1, 0, 1, 0)
    );
    assert_eq!(
        tabdelta::show(folder.path().join("out"), 1).unwrap().sample.inserts[0].values[0]
            .1
            .as_deref(),
        Some("2 mons 3 days 0.5 secs")
    );
    let inserts = folder.path().join("out/inserts.parquet");
    assert!(diff(&new, &inserts).summarise().unwrap().is_same());
    let metadata =
        ParquetMetaDataReader::new().parse_and_finish(&File::open(inserts).unwrap()).unwrap();
    assert_eq!(
        metadata.file_metadata().schema_descr().column(0).converted_type(),
        ConvertedType::INTERVAL
    );
}

#[test]
fn a_folder_may_have_far_years_in_only_one_of_its_int96_files() {
    let folder = tempfile::tempdir().unwrap();
    for day in [2_451_545, 5_373_484] {
        save_column::<Int96Type>(
            folder.path().join(day.to_string()),
            "int96 at",
            &[vec![0, 0, day].into()],
        );
    }
    assert_eq!(diff(folder.path(), folder.path()).summarise().unwrap().counts, counts(0, 0, 0, 2));
}

#[test]
fn a_folders_files_may_differ_in_members_and_layouts() {
    let number = |value| Arc::new(Int32Array::from(vec![value])) as ArrayRef;
    let of = |members: Vec<(&str, ArrayRef)>| {
        Arc::new(StructArray::try_from(members).unwrap()) as ArrayRef
    };
    let in_list = |item: ArrayRef| {
        let field = Arc::new(Field::new_list_field(item.data_type().clone(), true));
        Arc::new(LargeListArray::new(field, OffsetBuffer::from_lengths([1]), item, None))
            as ArrayRef
    };
    let cases: [([ArrayRef; 2], [&str; 2]); 4] = [
        (
            [of(vec![("net", number(1))]), of(vec![("gross", number(2))])],
            ["{net: 1, gross: NULL}", "{net: NULL, gross: 2}"],
        ),
        (
            [
                in_list(of(vec![("a", number(1)), ("b", number(2))])),
                in_list(of(vec![("B", number(3)), ("a", number(4))])),
            ],
            ["[{a: 1, b: 2}]", "[{a: 4, b: 3}]"],
        ),
        (
            [
                Arc::new(DictionaryArray::<Int8Type>::from_iter(["a"])),
                Arc::new(LargeStringArray::from(vec!["b"])),
            ],
            ["a", "b"],
        ),
        ([number(-1), Arc::new(UInt64Array::from(vec![u64::MAX]))], ["-1", "18446744073709551615"]),
    ];
    for (parts, wanted) in cases {
        let folder = tempfile::tempdir().unwrap();
        for (at, part) in parts.into_iter().enumerate() {
            save(&numbered(part), &folder.path().join(format!("{at}.parquet")), 9);
        }
        let options = Options { no_key: true, ..Options::default() };
        let changes =
            Diff::new(stream(&ids([]), 1), Table::file(folder.path()), options).collect().unwrap();
        assert_eq!(
            texts(&changes.inserts)
                .into_iter()
                .map(|row| row[1].clone().unwrap())
                .collect::<Vec<_>>(),
            wanted
        );
    }
}

#[test]
fn a_chunk_that_gives_up_its_dictionary_is_not_spelled_out() {
    // Spelled out, the first batch's copies of the long text would be more than Arrow's text can hold.
    let (folder, long) = (tempfile::tempdir().unwrap(), "x".repeat(600_000));
    let path = folder.path().join("late.parquet");
    let schema = parse_message_type("message m { required int64 id; optional binary v (UTF8); }");
    let properties = WriterProperties::builder()
        .set_dictionary_page_size_limit(610_000)
        .set_statistics_enabled(EnabledStatistics::None);
    let file = File::create(&path).unwrap();
    let mut writer =
        SerializedFileWriter::new(file, schema.unwrap().into(), properties.build().into()).unwrap();
    let (mut group, rows) = (writer.next_row_group().unwrap(), 400_000);
    let mut ids = group.next_column().unwrap().unwrap();
    ids.typed::<Int64Type>().write_batch(&Vec::from_iter(0..rows), None, None).unwrap();
    ids.close().unwrap();
    let mut values = vec![ByteArray::from(&*long); 3700];
    values.extend((0..3000).map(|at| ByteArray::from(&*format!("{at:20}"))));
    let levels = Vec::from_iter((0..rows as usize).map(|row| i16::from(row < values.len())));
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&values, Some(&levels), None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();
    let tuning = Tuning { shortcuts: false, ..Tuning::default() };
    let options = Options { tuning, ..Options::keyed(["id"]) };
    let summary = Diff::new(Table::file(&path), Table::file(&path), options).summarise().unwrap();
    assert_eq!(summary.counts.unchanged, rows as u64);
}

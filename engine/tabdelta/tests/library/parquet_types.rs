//! Parquet types that the parquet crate, left to itself, would misread.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::ConvertedType;
use parquet::data_type::{DataType, FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tabdelta::{Diff, Options, Table};

use crate::support::{counts, texts};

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

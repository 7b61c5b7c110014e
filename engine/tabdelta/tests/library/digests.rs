//! A digest in place of OLD.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow_ipc::reader::FileReader;
use tabdelta::{Diff, Error, Options, Progress, Runtime, Side, Stage, Table};

use crate::support::{counts, ids, numbered, save, stream, texts};

fn digest(table: Table<'_>, folder: &Path) -> PathBuf {
    let file = folder.join("t.digest");
    tabdelta::digest(table, &Options::keyed(["id"]), &file, &Runtime::default()).unwrap();
    file
}

fn against(digest: &Path, new: &RecordBatch, options: Options) -> Diff<'static> {
    Diff::new(Table::file(digest), stream(new, 2), options)
}

fn with(table: &RecordBatch, name: &str) -> RecordBatch {
    let columns = table
        .schema_ref()
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .zip(table.columns().iter().cloned());
    RecordBatch::try_from_iter(
        columns.chain([(name, Arc::new(Int64Array::from_value(1, table.num_rows())) as ArrayRef)]),
    )
    .unwrap()
}

#[test]
fn deletes_carry_only_keys_and_each_digest_leads_to_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let file = digest(stream(&numbered(Int32Array::from(vec![5, 6, 7])), 2), folder.path());
    let new = numbered(Int64Array::from(vec![0, 6, 8, 9])).slice(1, 3);
    let changes =
        against(&file, &new, Options::default()).save_digest(file.clone()).collect().unwrap();
    assert_eq!(changes.summary.counts, counts(1, 1, 1, 1));
    assert_eq!((texts(&changes.deletes), changes.before.len()), (vec![vec![Some("0".into())]], 0));
    assert!(against(&file, &new, Options::default()).summarise().unwrap().is_same());
}

#[test]
fn a_column_may_gain_places_and_still_compare_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let decimals = |units: Vec<i128>, scale| {
        numbered(Decimal128Array::from(units).with_precision_and_scale(20, scale).unwrap())
    };
    let file = digest(stream(&decimals(vec![15, 15], 1), 2), folder.path());
    assert_eq!(
        against(&file, &decimals(vec![1500, 1501], 3), Options::default())
            .summarise()
            .unwrap()
            .counts,
        counts(0, 1, 0, 1)
    );
}

#[test]
fn an_empty_column_may_gain_a_type_and_an_ignored_one_may_go() {
    let folder = tempfile::tempdir().unwrap();
    let (file, options) = (
        folder.path().join("t.digest"),
        Options { ignore: vec!["seen".into()], ..Options::keyed(["id"]) },
    );
    tabdelta::digest(
        stream(&with(&numbered(arrow_array::NullArray::new(2)), "seen"), 2),
        &options,
        &file,
        &Runtime::default(),
    )
    .unwrap();
    assert_eq!(
        against(&file, &numbered(Int32Array::from(vec![None, Some(0)])), options)
            .summarise()
            .unwrap()
            .counts,
        counts(0, 1, 0, 1)
    );
}

#[test]
fn other_columns_or_rules_are_an_error_that_says_which() {
    let (folder, table) = (tempfile::tempdir().unwrap(), numbered(Int32Array::from(vec![5, 6])));
    let file = digest(stream(&table, 2), folder.path());
    let csv = save(&table, &folder.path().join("t.csv"), 9);
    let cases = [
        (against(&file, &with(&table, "extra"), Options::default()), "\"extra\""),
        (against(&file, &ids(0..2), Options::default()), "[\"v\"]"),
        (
            against(&file, &table, Options { ignore: vec!["v".into()], ..Options::default() }),
            "[\"v\"]",
        ),
        (against(&file, &table, Options::keyed(["v"])), "its key is [\"id\"]"),
        (
            against(
                &file,
                &numbered(arrow_array::BooleanArray::from(vec![true; 2])),
                Options { no_key: true, ..Options::default() },
            ),
            "its key",
        ),
        (Diff::new(Table::file(&file), Table::file(csv), Options::default()), "text file"),
    ];
    for (diff, words) in cases {
        let error = diff.summarise().unwrap_err();
        assert!(
            matches!(error, Error::DigestMismatch { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
    assert!(
        against(
            &file,
            &with(&table, "extra"),
            Options { ignore: vec!["extra".into()], ..Options::default() }
        )
        .summarise()
        .unwrap()
        .is_same()
    );
    let of_text = digest(stream(&numbered(StringArray::from(vec!["5", "6"])), 2), folder.path());
    assert!(
        against(&of_text, &table, Options::default())
            .summarise()
            .unwrap_err()
            .to_string()
            .contains("\"v\" was Utf8 and is now Int32")
    );
}

#[test]
fn a_run_that_fails_keeps_the_earlier_digest_and_no_other_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let file = digest(stream(&ids(0..3), 2), folder.path());
    let (before, taken) =
        (fs::read(&file).unwrap(), save(&ids(0..1), &folder.path().join("taken.parquet"), 9));
    assert!(
        against(&file, &ids([1, 1]), Options::default())
            .save_digest(file.clone())
            .summarise()
            .is_err()
    );
    assert!(
        against(&file, &ids(0..9), Options::default())
            .save_digest(file.clone())
            .write(&taken)
            .is_err()
    );
    assert!(matches!(
        against(&file, &ids(0..9), Options::default()).save_digest(taken).summarise(),
        Err(Error::Write { .. })
    ));
    assert_eq!((fs::read(&file).unwrap(), fs::read_dir(&folder).unwrap().count()), (before, 2));
}

#[test]
fn a_damaged_digest_is_refused() {
    let (folder, table) =
        (tempfile::tempdir().unwrap(), numbered(Int32Array::from_iter_values(0..100)));
    let file = digest(stream(&table, 99), folder.path());
    let mut bytes = fs::read(&file).unwrap();
    bytes[900] ^= 1;
    fs::write(&file, bytes).unwrap();
    assert!(
        against(&file, &table, Options::default())
            .summarise()
            .unwrap_err()
            .to_string()
            .contains("damaged")
    );
}

#[test]
fn an_unchanged_file_is_known_by_its_content_and_not_parsed() {
    let folder = tempfile::tempdir().unwrap();
    let [old, new] = ["old.csv", "new.csv"].map(|name| folder.path().join(name));
    fs::write(&old, "id,v\n1,a\n").unwrap();
    let file = digest(Table::file(&old), folder.path());
    for (text, expected, is_parsed) in
        [("id,v\n1,a\n", counts(0, 0, 0, 1), false), ("id,v\n1,b\n", counts(0, 1, 0, 0), true)]
    {
        fs::write(&new, text).unwrap();
        let progress = Arc::<Progress>::default();
        let diff = Diff::new(Table::file(&file), Table::file(&new), Options::default())
            .save_digest(file.clone());
        assert_eq!(
            diff.runtime(Runtime { progress: progress.clone(), ..Runtime::default() })
                .summarise()
                .unwrap()
                .counts,
            expected
        );
        assert_eq!(
            progress.timings().iter().any(|(stage, _)| *stage == Stage::Read(Side::New)),
            is_parsed
        );
    }
}

/// If this fails, the encoding has changed: that needs a new format version, and a way to read this one.
#[test]
fn the_pinned_format_still_matches_its_table() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/digest-v2");
    let table =
        FileReader::try_new(File::open(fixture.join("table.arrow")).unwrap(), None).unwrap();
    let diff = Diff::new(
        Table::file(fixture.join("table.digest")),
        Table::reader("table", table),
        Options::default(),
    );
    assert_eq!(diff.summarise().unwrap().counts, counts(0, 0, 0, 3));
}

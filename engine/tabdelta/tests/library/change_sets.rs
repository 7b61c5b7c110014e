//! The change set on disk.

use std::fs;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use arrow_array::{Date64Array, IntervalMonthDayNanoArray, RecordBatch};
use arrow_buffer::IntervalMonthDayNano;
use serde_json::{Value, json};
use tabdelta::{ChangeKind, ChangeSet, Diff, Error, Options, Table};

use crate::support::{counts, ids, numbered, on_threads, save, stream};

fn diff(inserts: i64) -> Diff<'static> {
    Diff::new(stream(&ids(0..3), 9), stream(&ids(0..3 + inserts), 9), Options::keyed(["id"]))
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<String> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn inserts_in(folder: &Path) -> u64 {
    ChangeSet::open(folder).unwrap().manifest().summary.counts.inserts
}

#[test]
fn every_file_exists_even_when_empty_but_before_can_be_skipped() {
    let folder = tempfile::tempdir().unwrap();
    diff(0).write(folder.path().join("all")).unwrap();
    assert_eq!(
        names_in(&folder.path().join("all")),
        [
            "before.parquet",
            "deletes.parquet",
            "inserts.parquet",
            "manifest.json",
            "updates.parquet"
        ]
    );
    let options = Options { no_before: true, ..Options::keyed(["id"]) };
    let summary = Diff::new(stream(&ids(0..3), 9), stream(&ids(0..3), 9), options)
        .write(folder.path().join("less"))
        .unwrap();
    assert_eq!(
        names_in(&folder.path().join("less")),
        ["deletes.parquet", "inserts.parquet", "manifest.json", "updates.parquet"]
    );
    assert_eq!(summary.changed_columns, None);
}

#[test]
fn only_an_earlier_change_set_is_replaced_and_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    fs::create_dir(&out).unwrap();
    fs::set_permissions(&out, fs::Permissions::from_mode(0o700)).unwrap();
    diff(1).write(&out).unwrap();
    assert!(diff(2).write(&out).unwrap_err().to_string().contains("--overwrite"));
    assert_eq!(inserts_in(&out), 1);

    let repeating =
        Diff::new(stream(&ids([1]), 9), stream(&ids([2, 2]), 9), Options::keyed(["id"]));
    assert!(matches!(repeating.overwrite(true).write(&out), Err(Error::DuplicateKeys { .. })));
    assert_eq!(inserts_in(&out), 1);

    std::os::unix::fs::symlink(&out, folder.path().join("link")).unwrap();
    diff(3).overwrite(true).write(folder.path().join("link")).unwrap();
    assert_eq!(
        (inserts_in(&out), out.metadata().unwrap().permissions().mode() & 0o777),
        (3, 0o700)
    );

    fs::write(out.join("notes.txt"), "mine").unwrap();
    for target in [&out, folder.path(), &out.join("notes.txt")] {
        assert!(matches!(diff(4).overwrite(true).write(target), Err(Error::Write { .. })));
    }
    assert_eq!((inserts_in(&out), fs::read(out.join("notes.txt")).unwrap()), (3, b"mine".into()));
    assert_eq!(names_in(folder.path()), ["link", "out"]);
}

#[test]
fn a_reader_refuses_what_the_manifest_does_not_confirm() {
    let refusal = |tamper: &dyn Fn(&Path, &mut Value)| {
        let folder = tempfile::tempdir().unwrap();
        diff(2).write(&folder).unwrap();
        let path = folder.path().join("manifest.json");
        let mut manifest = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        tamper(folder.path(), &mut manifest);
        fs::write(path, manifest.to_string()).unwrap();
        ChangeSet::open(&folder).err().unwrap().to_string()
    };
    let swap = |folder: &Path, _: &mut Value| {
        drop(fs::copy(folder.join("inserts.parquet"), folder.join("deletes.parquet")))
    };
    assert!(refusal(&swap).contains("deletes.parquet: its checksum"));
    assert!(
        refusal(&|folder, _| fs::remove_file(folder.join("before.parquet")).unwrap())
            .contains("before.parquet")
    );
    assert!(refusal(&|_, manifest| manifest["format_version"] = json!(2)).contains("upgrade"));
    assert!(
        refusal(&|_, manifest| manifest["files"]["inserts"] = json!([])).contains("counts 2 rows")
    );
    assert!(
        refusal(&|_, manifest| manifest["files"]["inserts"][0]["path"] = json!("../x"))
            .contains("out of the folder")
    );
}

#[test]
fn the_pinned_first_format_still_opens() {
    let summary =
        tabdelta::show(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/change-set-v1"), 1)
            .unwrap();
    assert_eq!(summary.counts, counts(3, 6, 2, 32));
    assert_eq!(summary.sample.updates[0].changes[0].new.as_deref(), Some("delivered"));
}

#[test]
fn what_parquet_cannot_hold_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let write = |new: RecordBatch| {
        Diff::new(stream(&new.slice(0, 0), 9), stream(&new, 9), Options::keyed(["id"]))
            .write(folder.path().join("out"))
    };
    for table in [
        numbered(IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::ONE])),
        numbered(Date64Array::from(vec![1])),
    ] {
        let message = write(table).unwrap_err().to_string();
        assert!(message.contains("\"v\"") && message.contains("can't hold"), "{message}");
    }
    assert!(names_in(folder.path()).is_empty());
}

#[test]
fn one_large_row_group_gives_the_same_ordered_rows_on_any_number_of_threads() {
    let folder = tempfile::tempdir().unwrap();
    let values = |step: i32| {
        numbered(arrow_array::Int32Array::from_iter_values((0..300_000).map(|n| n % 2 * step)))
    };
    let [old, new] = [1, 2].map(|step| {
        save(&values(step), &folder.path().join(format!("{step}.parquet")), usize::MAX)
    });
    for threads in [1, 3] {
        let out = folder.path().join(format!("out{threads}"));
        let diff = Diff::new(Table::file(&old), Table::file(&new), Options::keyed(["id"]))
            .runtime(on_threads(threads));
        assert_eq!(diff.write(&out).unwrap().counts, counts(0, 150_000, 0, 150_000));
        let changes = ChangeSet::open(&out).unwrap();
        for kind in [ChangeKind::Updates, ChangeKind::Before] {
            let keys: Vec<_> =
                changes.batches(kind).map(|batch| batch.unwrap().project(&[0]).unwrap()).collect();
            let keys = arrow_select::concat::concat_batches(&keys[0].schema(), &keys).unwrap();
            assert_eq!(keys.columns(), ids((1..300_000).step_by(2)).columns());
        }
    }
}

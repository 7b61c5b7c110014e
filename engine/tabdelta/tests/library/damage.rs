//! A failed read is never a short table, and leaves nothing behind.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator, StringArray};
use arrow_schema::ArrowError;
use tabdelta::{ChangeKind, Diff, Error, Options, Place, Progress, Runtime, Side, Sink, Table};

use crate::support::{counts, ids, numbered, on_threads, save, slices, stream};

fn names(rows: usize) -> RecordBatch {
    numbered(StringArray::from_iter(
        (0..rows).map(|n| (n % 7 > 0).then(|| format!("name number {}", n % 9))),
    ))
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

/// Calls a closure for each batch of changes.
struct OnWrite<F>(F);

impl<F: Fn() -> tabdelta::Result<()> + Sync> Sink for OnWrite<F> {
    fn write(&self, _: ChangeKind, _: RecordBatch) -> tabdelta::Result<()> {
        (self.0)()
    }
}

#[test]
fn a_stream_that_fails_or_panics_at_any_batch_publishes_nothing() {
    let (folder, table) = (tempfile::tempdir().unwrap(), names(50));
    for (failing, side) in (0..5).flat_map(|batch| [(batch, Side::Old), (batch, Side::New)]) {
        let batches = slices(&table, 10).into_iter().enumerate().map(move |(at, batch)| {
            match at == failing {
                true if at % 2 == 0 => Err(ArrowError::ComputeError("connection lost".into())),
                true => panic!("connection lost"),
                false => Ok(batch),
            }
        });
        let mut sides = [stream(&names(30), 10), stream(&names(30), 10)];
        sides[side as usize] =
            Table::reader("flaky", RecordBatchIterator::new(batches, table.schema()));
        let [old, new] = sides;
        let error = Diff::new(old, new, Options::keyed(["id"]))
            .write(folder.path().join("a/b"))
            .unwrap_err();
        assert!(
            matches!(&error, Error::Read { table, error } if table.side == side && error.cause.to_string().contains("connection lost")),
            "{error}"
        );
        assert!(is_empty(folder.path()));
    }
}

#[test]
fn a_batch_that_breaks_its_streams_schema_is_refused() {
    let lying = RecordBatchIterator::new([Ok(names(2)), Ok(ids(2..4))], names(0).schema());
    let error =
        Diff::new(stream(&names(4), 9), Table::reader("lying", lying), Options::keyed(["id"]))
            .summarise()
            .unwrap_err();
    assert!(matches!(error, Error::Read { error, .. } if error.place == Some(Place::Batch(2))));
}

#[test]
fn a_cut_file_is_refused_at_every_length() {
    let (folder, table) = (tempfile::tempdir().unwrap(), names(12));
    for format in ["parquet", "arrow", "arrows"] {
        let path = save(&table, &folder.path().join(format!("t.{format}")), 4);
        let bytes = fs::read(&path).unwrap();
        for length in 0..bytes.len() {
            fs::write(&path, &bytes[..length]).unwrap();
            let result = Diff::new(stream(&table, 99), Table::file(&path), Options::keyed(["id"]))
                .summarise();
            assert!(
                matches!(result, Err(Error::Read { .. })),
                "{format} cut to {length}: {result:?}"
            );
        }
    }
}

#[test]
fn a_damaged_byte_never_shortens_a_parquet_table() {
    let (folder, table) = (tempfile::tempdir().unwrap(), names(12));
    let path = save(&table, &folder.path().join("t.parquet"), 6);
    let bytes = fs::read(&path).unwrap();
    for (at, flip) in (0..bytes.len()).flat_map(|at| [(at, 0x02), (at, 0xFF)]) {
        let mut damaged = bytes.clone();
        damaged[at] ^= flip;
        fs::write(&path, damaged).unwrap();
        match Diff::new(stream(&table, 99), Table::file(&path), Options::keyed(["id"])).collect() {
            Ok(changes) => assert_eq!(changes.summary.counts.new_rows(), 12, "byte {at}"),
            Err(error) => assert!(!matches!(error, Error::Internal(_)), "byte {at}: {error}"),
        }
    }
}

#[test]
fn damage_in_a_row_group_that_threads_share_is_named() {
    let (folder, table) = (tempfile::tempdir().unwrap(), ids(0..300_000));
    let path = save(&table, &folder.path().join("t.parquet"), usize::MAX);
    let mut bytes = fs::read(&path).unwrap();
    let third = bytes.len() / 3;
    bytes[third * 2..][..third / 2].fill(0xFF);
    fs::write(&path, bytes).unwrap();
    let error = Diff::new(Table::file(&path), stream(&ids(0..9), 9), Options::keyed(["id"]))
        .runtime(on_threads(5))
        .summarise()
        .unwrap_err();
    assert!(
        matches!(&error, Error::Read { error, .. } if error.place == Some(Place::RowGroup(1))),
        "{error}"
    );
}

#[test]
fn a_file_that_changes_during_the_run_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = save(&names(5), &folder.path().join("old.csv"), 9);
    let append = OnWrite(|| {
        fs::File::options().append(true).open(&path).unwrap().write_all(b"9,late\n").unwrap();
        Ok(())
    });
    let error = Diff::new(Table::file(&path), stream(&names(6), 9), Options::keyed(["id"]))
        .stream(&append)
        .unwrap_err();
    assert!(
        matches!(&error, Error::Read { table, error } if table.side == Side::Old && error.cause.to_string().contains("changed")),
        "{error}"
    );
}

#[test]
fn a_sink_that_fails_or_a_cancellation_stops_the_run() {
    let diff =
        || Diff::new(stream(&ids(0..500), 10), stream(&ids(250..750), 10), Options::keyed(["id"]));
    assert_eq!(diff().stream(&OnWrite(|| Ok(()))).unwrap().counts, counts(250, 0, 250, 250));
    let full = OnWrite(|| Err(Error::Write { path: "out".into(), cause: "no space".into() }));
    assert!(matches!(diff().stream(&full), Err(Error::Write { .. })));
    let progress = Arc::<Progress>::default();
    let cancel = OnWrite(|| {
        progress.cancel();
        Ok(())
    });
    assert!(matches!(
        diff()
            .runtime(Runtime { progress: progress.clone(), ..Runtime::default() })
            .stream(&cancel),
        Err(Error::Cancelled)
    ));
}

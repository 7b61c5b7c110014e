//! `--memory`, `--temp-dir` and pipes.

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, Int32Array, ListArray, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use crate::support::{BINARY, Scratch, run};

#[test]
fn a_record_too_long_for_the_budget_names_a_larger_one() {
    let scratch = Scratch::with_pair("id,v\n1,a\n", &format!("id,v\n1,{}\n", "x".repeat(5 << 20)));
    scratch
        .run("diff old.csv new.csv -k id --memory 64M")
        .assert_refused(&["line 2", "--memory 128M"]);
    assert_eq!(scratch.run("diff old.csv new.csv -k id --memory 128M").status, Some(1));
    scratch.run("diff old.csv new.csv -k id --memory 512").assert_refused(&["at least 64M"]);
}

#[test]
fn spilling_leaves_no_file_and_a_full_disk_is_a_clear_error() {
    let rows = |value| {
        (0..500_000).fold(String::from("id,v\n"), |text, n| text + &format!("row {n:09},{value}\n"))
    };
    let scratch = Scratch::with_pair(&rows(1), &rows(2));
    fs::create_dir(scratch.path("spill")).unwrap();
    let diff = "\"$0\" diff old.csv new.csv --no-key --memory 64M --temp-dir spill";
    assert!(
        run(scratch.command("sh").args(["-c", diff, BINARY]))
            .stdout
            .contains("500,000 inserts, 0 updates, 500,000 deletes")
    );
    let limited =
        run(scratch.command("sh").args(["-c", &format!("ulimit -f 100 && {diff}"), BINARY]));
    limited.assert_refused(&["temporary file in spill", "File too large"]);
    assert_eq!(fs::read_dir(scratch.path("spill")).unwrap().count(), 0);
}

#[test]
fn standard_input_is_a_table() {
    let scratch = Scratch::with_pair("id,v\n1,a\n", "");
    let mut diff = scratch
        .command(BINARY)
        .args(["diff", "old.csv", "-", "-k", "id"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    diff.stdin.take().unwrap().write_all(b"id,v\n1,b\n").unwrap();
    assert!(String::from_utf8(diff.wait_with_output().unwrap().stdout).unwrap().contains("a → b"));
}

/// Checks that a diff under `--memory 128M` finds these updates, within 1.25 times that.
#[track_caller]
fn assert_bounded(scratch: &Scratch, arguments: &[&str], updates: u64) {
    let mut timed = scratch.command("/usr/bin/time");
    timed.args([
        "-qf", "%M", "-o", "peak", BINARY, "diff", "-k", "id", "--memory", "128M", "--json",
    ]);
    assert_eq!(run(timed.args(arguments)).counts(), [0, updates, 0]);
    let peak: u64 = scratch.read("peak").trim().parse().unwrap();
    // The peak counts the code too, and DataFusion's is far larger where it is not optimised.
    let code = if cfg!(debug_assertions) && arguments.contains(&"--old-sql") { 32 } else { 0 };
    assert!(peak <= (160 + code) << 10, "{peak} kB");
}

fn pair_of(header: &str, rows: u64, row: impl Fn(&str) -> String) -> Scratch {
    let table = |value| {
        (0..rows)
            .fold(format!("id,{header}\n"), |text, id| text + &format!("{id},{}\n", row(value)))
    };
    Scratch::with_pair(&table("a"), &table("b"))
}

/// `columns` makes those after the key, from the number of the side.
fn assert_bounded_in_parquet(
    group_rows: usize,
    updates: u64,
    columns: impl Fn(i32) -> Vec<ArrayRef>,
) {
    let scratch = Scratch::with_pair("", "");
    for (side, name) in [(0, "old.parquet"), (1, "new.parquet")] {
        let columns = columns(side);
        let ids: ArrayRef = Arc::new(Int32Array::from_iter_values(0..columns[0].len() as i32));
        let named = columns.into_iter().enumerate().map(|(at, column)| (format!("c{at}"), column));
        let table =
            RecordBatch::try_from_iter([("id".into(), ids)].into_iter().chain(named)).unwrap();
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(group_rows))
            .set_write_batch_size(1)
            .set_dictionary_enabled(false);
        let file = fs::File::create(scratch.path(name)).unwrap();
        let mut writer =
            ArrowWriter::try_new(file, table.schema(), Some(properties.build())).unwrap();
        writer.write(&table).and_then(|()| writer.close()).unwrap();
    }
    assert_bounded(&scratch, &["old.parquet", "new.parquet", "-o", "out"], updates);
}

#[test]
fn the_budget_holds_on_many_columns() {
    let names: Vec<_> = (0..5000).map(|column| format!("c{column}")).collect();
    let scratch = pair_of(&names.join(","), 400, |value| value.to_string() + &",42".repeat(4999));
    assert_bounded(&scratch, &["old.csv", "new.csv"], 400);
    scratch
        .run("diff old.csv new.csv -k id --memory 128M -o out")
        .assert_refused(&["--memory 199M"]);
}

#[test]
fn the_budget_holds_on_large_cells() {
    assert_bounded(
        &pair_of("v", 12, |value| value.repeat(7_000_000)),
        &["old.csv", "new.csv", "-o", "out"],
        12,
    );
}

#[test]
fn the_budget_holds_on_a_run_of_large_values() {
    assert_bounded_in_parquet(1 << 20, 400, |side| {
        let value =
            |row| if row < 50_000 { String::new() } else { side.to_string().repeat(500_000) };
        vec![Arc::new(StringArray::from_iter_values((0..50_400).map(value)))]
    });
}

#[test]
fn the_budget_holds_on_many_row_groups() {
    assert_bounded_in_parquet(1, 1500, |side| {
        vec![Arc::new(Int32Array::from(vec![side; 1500])) as _; 100]
    });
}

#[test]
fn the_budget_holds_on_long_lists() {
    assert_bounded_in_parquet(1 << 20, 3000, |side| {
        let list = |_| Some(std::iter::repeat_n(Some(side as f32), 1536));
        vec![Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>((0..3000).map(list)))]
    });
}

#[cfg(feature = "sql")]
#[test]
fn sorts_and_windows_spill() {
    let rows =
        (0..300_000).fold(String::from("id,v\n"), |text, id| text + &format!("{id},{id:0200}\n"));
    let scratch = Scratch::with_pair(&rows, "id,n\n0,1\n");
    let sql = "SELECT id, n FROM (SELECT *, count(*) OVER () AS n, row_number() OVER (PARTITION BY id ORDER BY v) AS r, \
        max(v) OVER (PARTITION BY id) AS m FROM input) ORDER BY r, m, v LIMIT 1";
    assert_bounded(&scratch, &["old.csv", "new.csv", "--old-sql", sql], 1);
}

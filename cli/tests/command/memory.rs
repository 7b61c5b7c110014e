//! `--memory`, `--temp-dir` and pipes.

use std::fs;
use std::io::Write;
use std::process::Stdio;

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

//! Bad input, a full disk and signals: a clear message, and no change set.

use std::fs;
use std::process::{Command, Stdio};

use crate::support::{BINARY, Scratch, run};

fn rows(count: usize) -> String {
    (0..count).fold("id,v\n".into(), |text, n| {
        text + &format!("{n},{:x}\n", n.wrapping_mul(0x9E37_79B9_7F4A_7C15))
    })
}

#[test]
fn bad_input_names_side_file_place_and_cause() {
    let cases: [(&str, &[&str]); 6] = [
        ("id,v\n1,a\n2,\"b\n3,c\n", &["NEW (new.csv), line 3", "never closed"]),
        ("id,v\n1,a\n2,b,c\n", &["NEW (new.csv), line 3", "3 fields"]),
        ("id,v\n7,a\n1,a\n7,b\n", &["NEW (new.csv)", "duplicate", "id=\"7\" at line 2 and line 4"]),
        ("ident,v\n1,a\n", &["NEW (new.csv)", "Did you mean \"ident\""]),
        ("PAR1\x15 and no more", &["NEW (new.csv)", "cut short"]),
        ("", &["NEW (new.csv)", "empty"]),
    ];
    for (new, words) in cases {
        let scratch = Scratch::with_pair("id,v\n1,a\n", new);
        scratch.run("diff old.csv new.csv -k id -o out").assert_refused(words);
        assert_eq!(scratch.file_count(), 2);
    }
}

#[test]
fn a_write_that_fails_leaves_nothing() {
    let scratch = Scratch::with_pair("id,v\n", &rows(20_000));
    let limited = "ulimit -f 40 && exec \"$0\" diff old.csv new.csv -k id -o out";
    run(scratch.command("sh").args(["-c", limited, BINARY]))
        .assert_refused(&["cannot write out/inserts.parquet: File too large"]);
    assert_eq!(scratch.file_count(), 2);
}

#[test]
fn a_signal_stops_the_run_and_leaves_nothing() {
    let scratch = Scratch::with_pair("id,v\n", &rows(2_000_000));
    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        let arguments = ["diff", "old.csv", "new.csv", "-k", "id", "-o", "out", "--threads", "1"];
        let mut child =
            scratch.command(BINARY).args(arguments).stderr(Stdio::piped()).spawn().unwrap();
        while scratch.file_count() == 2 && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        Command::new("sh")
            .args(["-c", &format!("kill -s {signal} {}", child.id())])
            .status()
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), scratch.file_count()), (Some(status), 2));
        assert_eq!(output.stderr, b"error: interrupted; nothing was written\n");
    }
}

#[test]
fn show_refuses_a_damaged_change_set() {
    let scratch = Scratch::with_pair("id,v\n", &rows(3));
    scratch.run("diff old.csv new.csv -k id -o out");
    fs::write(scratch.path("out/inserts.parquet"), "PAR1").unwrap();
    scratch.run("show out").assert_refused(&["inserts.parquet", "checksum"]);
    scratch.run("show .").assert_refused(&["no manifest.json"]);
}

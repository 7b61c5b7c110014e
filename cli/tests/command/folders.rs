//! Folders and globs, as their writers leave them.

use std::fs;

use crate::formats::gzip;
use crate::support::{BINARY, Scratch, run};

fn with_files(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::with_pair("id\n1\n2\n", "");
    files.iter().for_each(|(name, text)| scratch.write(name, text));
    scratch
}

#[test]
fn a_glob_or_a_partition_has_the_safeguards_of_its_table() {
    for (marker, word) in [
        ("t/_delta_log/0.json", "Delta"),
        ("t/.hoodie/hoodie.properties", "Hudi"),
        ("t/_temporary/0/part.csv", "still being written"),
    ] {
        let scratch = with_files(&[("t/p=1/a.csv", "id\n1\n"), (marker, "")]);
        for address in ["t", "t/*/*.csv", "t/p=1", "t/p=1/*.csv", "t*/p=1/a.csv"] {
            scratch.run(&format!("diff old.csv {address} -k id")).assert_refused(&[word]);
        }
    }
    let iceberg = with_files(&[("t/data/a.csv", "id\n1\n"), ("t/metadata/v1.metadata.json", "{}")]);
    iceberg.run("diff old.csv t/data/*.csv -k id").assert_refused(&["Iceberg"]);
    let finished = with_files(&[
        ("t/1/a.csv", "id\n1\n2\n"),
        ("t/1/b.csv", ""),
        ("t/1/_SUCCESS", ""),
        ("t/1/README.md", "x"),
    ]);
    assert_eq!(finished.diff("old.csv t/*/* -k id"), [0; 3]);
}

#[test]
fn only_the_files_in_a_streams_log_are_read() {
    let entry = |name: &str| {
        format!("\n{{\"path\":\"s3a://moved/out/p=a%2520b/{name}\",\"action\":\"add\"}}")
    };
    let scratch = with_files(&[
        ("t/p=a%20b/1.json", "{\"id\":1}"),
        ("t/p=a%20b/2.json", "{\"id\":2}"),
        ("t/p=a%20b/failed.json", "{\"id\":2}"),
        ("t/_spark_metadata/8", "expired"),
        ("t/_spark_metadata/9.compact", &format!("v1{}", entry("1.json"))),
        ("t/_spark_metadata/10", &format!("v1{}", entry("2.json"))),
    ]);
    for address in ["t", "t/*/*.json", "t/p=a%20b"] {
        assert_eq!(scratch.diff(&format!("old.csv {address} -k id")), [0; 3]);
    }
    scratch.write("t/_spark_metadata/12", "v1");
    scratch.run("diff old.csv t -k id").assert_refused(&["batch 11", "missing"]);
    scratch.write("t/_spark_metadata/11", format!("v1{}", entry("3.json")));
    scratch.run("diff old.csv t -k id").assert_refused(&["3.json", "missing"]);
}

#[test]
fn an_error_page_is_never_an_empty_table() {
    let page = |id| format!("{{\"orders\":[{{\"id\":{id}}}],\"links\":[],\"errors\":[]}}");
    let scratch = with_files(&[("t/2.json", &page(1)), ("t/3.json", &page(2))]);
    scratch.write("t/1.json", "{\"orders\":[],\"links\":[],\"errors\":[],\"next\":null}");
    assert_eq!(scratch.diff("old.csv t -k id"), [0; 3]);
    for error in [
        "{\"orders\":null,\"errors\":[]}",
        "{\"orders\":null,\"links\":[]}",
        "{\"orders\":[],\"errors\":[{\"message\":\"rate limited\"}]}",
        "{\"message\":\"rate limited\"}",
    ] {
        scratch.write("t/1.json", error);
        for arguments in ["t -k id", "t --no-key", "t/1.json -k id"] {
            scratch.run(&format!("diff old.csv {arguments}")).assert_refused(&[".json"]);
        }
    }
    let scratch =
        with_files(&[("t/1.xml", "<page><r id='1'/><r id='2'/></page>"), ("t/2.xml", "<page/>")]);
    assert_eq!(scratch.diff("old.csv t -k id"), [0; 3]);
    for error in ["<error/>", "<page>Too many requests</page>", "<page><error code='429'/></page>"]
    {
        scratch.write("t/2.xml", error);
        scratch.run("diff old.csv t -k id").assert_refused(&["2.xml"]);
    }
}

#[test]
fn a_partition_named_null_is_null_only_where_its_writer_means_that() {
    let (null, text) = ("{\"id\":1,\"p\":null}", "{\"id\":1,\"p\":\"NULL\"}");
    for (files, flags, wanted) in [
        (&["t/p=NULL/part-0.json", "t/_SUCCESS"][..], "", text),
        (&["t/p=NULL/0.json"], " --new-null p=NULL", null),
        (&["t/p=NULL/0.json"], " --new-null p=__HIVE_DEFAULT_PARTITION__", text),
    ] {
        let scratch = with_files(&[("want.json", wanted)]);
        files.iter().for_each(|name| scratch.write(name, "{\"id\":1}"));
        assert_eq!(scratch.diff(&format!("want.json t -k id{flags}")), [0; 3], "{files:?}");
    }
    with_files(&[("t/p=NULL/data_0.json", "{\"id\":1}")])
        .run("diff old.csv t -k id")
        .assert_refused(&["--null p=NULL"]);
}

#[test]
fn sparks_empty_outputs_are_empty_tables() {
    for part in [None, Some(Vec::new()), Some(gzip(b""))] {
        let scratch = with_files(&[("t/_SUCCESS", ""), ("none.csv", "id,v\n")]);
        part.iter().for_each(|part| scratch.write("t/part-0.csv", part));
        for arguments in ["t -k id", "t --no-key", "t/*.csv -k id"] {
            assert_eq!(scratch.diff(&format!("old.csv {arguments}")), [0, 0, 2]);
            assert_eq!(scratch.run(&format!("diff none.csv {arguments}")).status, Some(0));
        }
        assert_eq!(scratch.diff("t t -k id"), [0; 3]);
        fs::remove_file(scratch.path("t/_SUCCESS")).unwrap();
        scratch.run("diff old.csv t -k id").assert_refused(&[]);
    }
}

#[test]
fn a_folder_may_have_more_files_than_can_be_open() {
    let scratch = Scratch::with_pair("", "");
    for id in 0..300 {
        scratch.write(&format!("a/{id}.csv"), format!("id,v\n{id},1\n"));
        scratch.write(
            &format!("b/{id}.csv.gz"),
            gzip(format!("id,v\n{id},{}\n", id % 100).as_bytes()),
        );
    }
    let limited = "ulimit -n 64 && \"$0\" diff a b -k id --json";
    assert_eq!(run(scratch.command("sh").args(["-c", limited, BINARY])).counts(), [0, 297, 0]);
}

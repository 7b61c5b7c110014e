//! `apply --base`.

use crate::support::Scratch;

#[test]
fn the_base_and_its_changes_give_new_in_every_format() {
    for (old, flags) in [
        ("old.csv", ""),
        ("orders.parquet", " --no-before"),
        ("orders.xlsx", ""),
        ("orders.jsonl", ""),
    ] {
        let folder = if old == "old.csv" { "orders" } else { "exports" };
        let scratch = Scratch::with_pair("", "")
            .with_sample("orders/new.csv")
            .with_sample(&format!("{folder}/{old}"));
        scratch.run(&format!("diff {old} new.csv -k order_id -o out{flags}"));
        for file in ["t.parquet", "t.csv", "t.tsv", "t.jsonl"] {
            let ran = scratch.run(&format!("apply out --base {old} -o {file}"));
            assert!(ran.stdout.contains("41 rows"), "{old} {file}: {}", ran.stderr);
            assert_eq!(
                scratch
                    .run(&format!("diff {file} new.csv -k order_id --type unit_price=decimal"))
                    .status,
                Some(0),
                "{old} {file}"
            );
        }
    }
}

#[test]
fn text_takes_the_types_of_new_under_its_recorded_convention() {
    let scratch = Scratch::with_pair("", "")
        .with_sample("exports/orders.parquet")
        .with_sample("exports/orders-de.csv");
    scratch.write(
        "old.csv",
        scratch.read("orders-de.csv").replacen("Porto", "Braga", 1).replace("CITY", "Ort"),
    );
    assert_eq!(
        scratch.diff("old.csv orders.parquet -k order_id --date-format dmy --map ort=city -o out"),
        [0, 1, 0]
    );
    assert_eq!(scratch.run("apply out --base old.csv -o t.parquet").stderr, "");
    let summary = scratch.run("diff t.parquet orders.parquet -k order_id --json").json();
    assert_eq!(
        (&summary["unchanged"], &summary["schema"]["retyped"]),
        (&40.into(), &serde_json::json!([]))
    );
}

#[test]
fn repeats_count_without_a_key() {
    let scratch = Scratch::with_pair("v\na\na\na\nb\n", "v\na\nc\na\n");
    scratch.run("diff old.csv new.csv --no-key -o out");
    scratch.run("apply out --base old.csv -o t.csv");
    assert_eq!(scratch.read("t.csv"), "v\na\na\nc\n");
}

#[test]
fn another_base_is_refused() {
    let scratch = Scratch::with_pair("id,v\n1,a\n2,b\n3,c\n", "id,v,more\n2,B,x\n3,c,x\n4,d,x\n");
    scratch.run("diff old.csv new.csv -k id -o out");
    let cases = [
        ("1,a\n2,b\n", "2 rows"),
        ("1,A\n2,b\n3,c\n", "id=\"1\""),
        ("1,a\n2,x\n3,c\n", "id=\"2\""),
        ("1,a\n2,b\n4,d\n", "inserted keys"),
    ];
    for (rows, words) in cases {
        scratch.write("base.csv", format!("id,v\n{rows}"));
        scratch
            .run("apply out --base base.csv -o t.csv --exclude more")
            .assert_refused(&["not the table", words]);
    }
    scratch.run("apply out --base old.csv -o t.csv").assert_refused(&["\"more\"", "--exclude"]);
    scratch
        .run("apply out --base old.csv -o old.csv --exclude more")
        .assert_refused(&["--overwrite"]);
    assert_eq!(scratch.file_count(), 4);
}

#[cfg(feature = "sql")]
#[test]
fn changes_under_a_condition_still_know_the_size_of_their_base() {
    let scratch = Scratch::with_pair("id,v\n1,a\n2,b\n3,c\n4,d\n", "id,v\n1,A\n2,b\n3,c\n4,D\n");
    scratch.run("diff old.csv new.csv -k id --where id<3 -o out");
    scratch.write("cut.csv", "id,v\n1,a\n2,b\n3,c\n");
    scratch.run("apply out --base cut.csv -o t.csv").assert_refused(&["3 rows, and that had 4"]);
    let ran = scratch.run("apply out --base old.csv -o t.csv");
    assert!(
        ran.stdout.contains("4 rows") && ran.stdout.contains("outside --where"),
        "{}",
        ran.stdout
    );
    assert_eq!(scratch.read("t.csv"), "id,v\n2,b\n3,c\n4,d\n1,A\n");
}

#[cfg(feature = "sql")]
#[test]
fn a_table_that_was_read_through_sql_is_no_base() {
    let scratch = Scratch::with_pair("id,v\n1,a\n2,B\n", "id,v\n1,x\n2,B\n");
    scratch.run("diff old.csv new.csv -k id --sql SELECT/**/id,lower(v)v/**/FROM/**/input -o out");
    scratch.run("apply out --base old.csv -o t.csv").assert_refused(&["not the table", "--sql"]);
}

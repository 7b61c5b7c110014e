//! `--format`.

use serde_json::{Value, json};

use crate::support::Scratch;

fn pair() -> Scratch {
    Scratch::with_pair(
        "id,v,gone\n1,a,x\n2,b,x\n3,c,x\n",
        "id,v\n4,\"<b>|[\"\"d\"\"](e) \"\n3,\"\"\n2,\n",
    )
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn csv_and_markdown_put_each_old_version_above_its_new_one() {
    let ran = pair().run("diff old.csv new.csv -k id --format csv");
    let expected = "_change_type,id,v,gone\ninsert,4,\"<b>|[\"\"d\"\"](e) \",\nupdate_preimage,2,b,x\nupdate_postimage,2,,\n\
        update_preimage,3,c,x\nupdate_postimage,3,\"\",\ndelete,1,a,x\n";
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(1), expected));
    assert!(ran.stderr.contains("1 insert, 2 updates, 1 delete"));
    let markdown = pair().run("diff old.csv new.csv -k id --format markdown --no-before").stdout;
    let expected = "| \\_change_type | id | v | gone |\n| --- | --- | --- | --- |\n| insert | 4 | \\<b\\>\\|\\[\"d\"\\](e)&#32; |  |\n\
        | update_postimage | 3 |  |  |\n| update_postimage | 2 | *NULL* |  |\n| delete | 1 | a | x |\n";
    assert_eq!(markdown, expected);
}

#[test]
fn json_keeps_kinds_and_digits() {
    let scratch = pair();
    scratch.write("old.json", r#"[{"id": 1, "n": 0.10, "v": [1], "ok": true}]"#);
    scratch.write("new.json", "[{\"id\": 1, \"n\": NaN, \"v\": {\"a\":\n2}, \"ok\": null}]");
    let expected = "{\"_change_type\":\"update_preimage\",\"id\":1,\"n\":0.10,\"v\":[1],\"ok\":true}\n\
        {\"_change_type\":\"update_postimage\",\"id\":1,\"n\":\"NaN\",\"v\":{\"a\": 2},\"ok\":null}\n";
    assert_eq!(scratch.run("diff old.json new.json -k id --format jsonl").stdout, expected);
}

#[test]
fn debezium_has_both_versions_in_one_envelope() {
    let events =
        lines(&pair().run("diff old.csv new.csv -k id --exclude gone --format debezium").stdout);
    assert_eq!(
        events.iter().map(|event| event["op"].as_str().unwrap()).collect::<String>(),
        "cuud"
    );
    assert_eq!(
        [&events[1]["before"], &events[1]["after"]],
        [&json!({"id": "2", "v": "b"}), &json!({"id": "2", "v": null})]
    );
    assert!(
        events[0]["before"].is_null()
            && events[3]["after"].is_null()
            && events[0]["ts_ms"].is_u64()
    );
}

#[test]
fn a_failed_diff_prints_no_row() {
    let scratch = Scratch::with_pair(
        "id\n",
        &(0..200_000).chain([7]).fold("id\n".into(), |text: String, id| text + &format!("{id}\n")),
    );
    scratch
        .run("diff old.csv new.csv -k id --format csv --report r.html")
        .assert_refused(&["duplicate"]);
    assert_eq!(scratch.file_count(), 2);
}

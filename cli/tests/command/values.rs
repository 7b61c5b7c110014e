//! Values that look alike and are not, and the opposite.

use rust_xlsxwriter::{Formula, Workbook};

use crate::support::Scratch;

#[test]
fn a_code_differs_from_a_number_that_has_no_declared_type() {
    let (scratch, mut book) =
        (Scratch::with_pair("id,zip\n1,01234\n2,90210\n3,007\n", ""), Workbook::new());
    let sheet = book.add_worksheet().write_row(0, 0, ["id", "zip"]).unwrap();
    sheet.write_row_matrix(1, 0, [[1, 1234], [2, 90210], [3, 7]]).unwrap();
    book.save(scratch.path("t.xlsx")).unwrap();
    scratch.write(
        "t.jsonl",
        "{\"id\":1,\"zip\":1234}\n{\"id\":2,\"zip\":90210}\n{\"id\":3,\"zip\":7.0}",
    );
    for name in ["t.xlsx", "t.jsonl"] {
        assert_eq!(scratch.diff(&format!("old.csv {name} -k id")), [0, 2, 0]);
        let declared = scratch.run(&format!("diff old.csv {name} -k id --type zip=integer"));
        assert_eq!(declared.status, Some(0));
        assert!(
            declared.stdout.contains("leading zeros were not compared, such as \"01234\": 2"),
            "{}",
            declared.stdout
        );
    }
}

#[test]
fn folding_reaches_the_strings_inside_json() {
    let scratch = Scratch::with_pair("", "");
    scratch.write(
        "a.jsonl",
        "{\"id\":1,\"n\":\"Ann \",\"o\":{\"k\":[\" X\"]}}\n{\"id\":2,\"n\":5,\"o\":{\"k\":1}}",
    );
    scratch.write(
        "b.jsonl",
        "{\"id\":1,\"n\":\"ann\",\"o\":{\"k\":[\"x\"]}}\n{\"id\":2,\"n\":5,\"o\":{\"K\":1}}",
    );
    assert_eq!(scratch.diff("a.jsonl b.jsonl -k id --trim"), [0, 2, 0]);
    assert_eq!(scratch.diff("a.jsonl b.jsonl -k id --trim --ignore-case"), [0, 1, 0]);
}

#[test]
fn the_order_of_mixed_or_interleaved_xml_and_its_types_are_data() {
    for (old, new, status) in [
        ("<d>Pay <i>Ann</i> not <b>Bob</b></d>", "<d>Pay <b>Bob</b> not <i>Ann</i></d>", 1),
        ("<d>a<i/>b</d>", "<d>ab<i/></d>", 1),
        ("<k>a</k><yes/><k>b</k><no/>", "<k>a</k><no/><k>b</k><yes/>", 1),
        ("<v xsi:type='xs:int'>5</v>", "<v xsi:type='xs:string'>5</v>", 1),
        ("<v xsi:type='a:Credit'><n>5</n></v>", "<v xsi:type='b:Credit'><n>5</n></v>", 0),
        ("<d><a/><a/><b/></d>", "<d>\n <b/>\n <a/>\n <a/>\n</d>", 0),
    ] {
        let scratch = Scratch::with_pair("", "");
        scratch.write("a.xml", format!("<t><r id='1'>{old}</r></t>"));
        scratch.write("b.xml", format!("<t><r id='1'>{new}</r></t>"));
        assert_eq!(scratch.run("diff a.xml b.xml -k id").status, Some(status), "{old}");
    }
}

#[test]
fn a_formula_counts_only_by_a_real_result() {
    let scratch = Scratch::with_pair("id,total\n21,42\n", "");
    for (formula, status) in
        [(Formula::new("=A2*2"), 2), (Formula::new("=A2*2").set_result("42"), 0)]
    {
        let mut book = Workbook::new();
        let sheet = book.add_worksheet().write_row(0, 0, ["id", "total"]).unwrap();
        sheet.write(1, 0, 21).unwrap().write(1, 1, formula).unwrap().write(3, 0, "Total").unwrap();
        book.save(scratch.path("t.xlsx")).unwrap();
        let ran = scratch.run("diff old.csv t.xlsx -k id --new-skip-footer 1");
        assert_eq!((ran.status, ran.stderr.contains("placeholder")), (Some(status), status == 2));
    }
}

//! Tables as database clients and ERP systems write them.

use crate::support::{BINARY, Ran, Scratch, run};

const CLEAN: &str = "id,name,amount\n1,\"Müller, GmbH\",1234.50\n14,Zed,\n";
const RULED: &str = "id   name         amount\n---- ------------ --------\n";
const FIXED: [&str; 2] = ["   1 Müller, GmbH  1234.50\n", "  14 Zed\n"];
const FRAME: &str = "----------------------------\n";

/// Arguments are separated by spaces, and `·` is a space inside one.
fn against(clean: &str, export: impl AsRef<[u8]>, flags: &str) -> Ran {
    let scratch = Scratch::with_pair(clean, "");
    scratch.write("t.txt", export);
    let flags = flags.split_whitespace().map(|flag| flag.replace('·', " "));
    run(scratch.command(BINARY).args(["diff", "old.csv", "t.txt"]).args(flags))
}

#[track_caller]
fn assert_same(clean: &str, export: &str, flags: &str) {
    for export in
        [export.to_string(), export.replace('\n', "\r\n"), format!("\u{feff}{export}\u{1a}")]
    {
        for key in ["-k id", "--no-key"] {
            let ran = against(clean, &export, &format!("{key} {flags}"));
            assert_eq!(ran.status, Some(0), "{export}\n{key}\n{}{}", ran.stdout, ran.stderr);
        }
    }
}

#[test]
fn a_clients_output_needs_no_flag() {
    let [first, second] = FIXED;
    let (title, header) =
        ("\u{c}Mon Mar 25      page 1\n  Customers\n\n", "|  |id|name        |amount |\n");
    let sap = |rows: &str| {
        format!("25.03.2024  List  1\n{FRAME}{header}|{}|\n{rows}{FRAME}", &FRAME[2..28])
    };
    for export in [
        "Changed database context to 'erp'.\nid|name|amount\n--|----|------\n1|Müller, GmbH|1234.50\n14|Zed|NULL\n\n(2 rows affected)\n".into(),
        "id;name;amount\n--;----;------\n1;Müller, GmbH;1234.50\n14;Zed;NULL\n".into(),
        "id  ,name        ,amount \n----,------------,-------\n   1,Müller, GmbH,1234.50\n  14,Zed         ,   NULL\n\n(2 Zeilen betroffen)\n".into(),
        format!("{RULED}{first}  14 Zed              NULL\n\n(2 rows affected)\n\n\nCompletion time: 2024-03-25T10:11:12\n"),
        format!("SQL> select *\n  2  from t;\n\n{RULED}{first}\n{RULED}{second}\n2 rows selected.\n\nSQL> spool off\n"),
        format!("{title}{RULED}{first}\n{title}{RULED}{second}"),
        "\n        ID NAME             AMOUNT\n---------- ------------ ----------\n\t 1 Müller, GmbH    1234.50\n\t14 Zed\n".into(),
        "SQLcl: Release 23.4\n\nConnected to:\nOracle\n\nSQL> select * from t;\n\"ID\",\"NAME\",\"AMOUNT\"\n1,\"Müller, GmbH\",1234.50\n14,\"Zed\",\n\n2 rows selected. \n\nSQL> exit\n".into(),
        "id|name|amount\n1|Müller, GmbH|1234.50\n14|Zed|\n(2 rows)\n".into(),
        "shop=# table t;\n id |     name     | amount  \n----+--------------+---------\n  1 | Müller, GmbH | 1234.50\n 14 | Zed          |        \n(2 rows)\n\nTime: 0.3 ms\n".into(),
        "+----+--------------+---------+\n| id | name         | amount  |\n+----+--------------+---------+\n|  1 | Müller, GmbH | 1234.50 |\n| 14 | Zed          |    NULL |\n+----+--------------+---------+\n2 rows in set (0.00 sec)\n".into(),
        sap("|  | 1|Müller, GmbH|1234.50|\n") + &sap("|  |14|Zed         |       |\n|* |  |            |1234.50|\n"),
        "id, name, amount\n1, \"Müller, GmbH\", 1234.50\n14, Zed,\n".into(),
    ] {
        assert_same(CLEAN, &export, "");
    }
    assert_same(
        "id,v\n1,日本\n2,\"\"\"a|b\"\n",
        " id |  v   \n----+------\n  1 | 日本\n  2 | \"a|b\n(2 rows)\n",
        "",
    );
    assert_same("id,v\n1,\"\"\"40\"\"\"\n", "id|v\n1|\"40\"\n(1 row)\n", "");
    assert_same("id\n1\n\n2\n", " id \n----\n  1\n   \n  2\n(3 rows)\n\n", "");
    assert_same("id,v\n1,a\n", "SET\n id | v \n----+---\n  1 | a\n(1 row)\n", "");
    assert_same("id\n\"a,\"\"b\"\n", "id\na,\"b\n(1 row)\n", "");
    assert_same(
        "id,v\n1,a\n",
        "id|v\n--|-\n1|a\nWarning: Null value is eliminated by an aggregate.\n\n(1 rows affected)\n",
        "",
    );
    let frame = "+----+------+\n";
    assert_same(
        "id,日本\nid,日本\n",
        &format!("{frame}| id | 日本 |\n{frame}| id | 日本 |\n{frame}"),
        "",
    );
    assert_same("id,v\n", "id,v\n--,-\n\n(0 rows affected)\n", "");
}

#[test]
fn other_dialects_have_flags() {
    for (export, flags) in [
        ("id~|~name~|~amount\n1~|~Müller, GmbH~|~1234.50\n14~|~Zed~|~\n", "--new-delimiter ~|~"),
        ("id¦name¦amount\n1¦Müller, GmbH¦1234.50\n14¦Zed¦\n", "--new-delimiter ¦"),
        ("id,name,amount\n1,'Müller, GmbH',1234.50\n14,'Zed',\n", "--new-quote '"),
        ("id,name,amount\n1,Müller\\, GmbH,1234.50\n14,Zed,\\N\n", "--escape backslash"),
        ("# made by \"x\nid,name,amount\n1,\"Müller, GmbH\",1234.50\n#\n14,Zed,\n", "--comment #"),
        (&format!("{CLEAN}TRL,2\n\nend\n\n"), "--new-skip-footer 2"),
        (" 1Müller, GmbH1234.50\n14Zed\n", "--new-widths id=2,name=12,amount=7"),
        (
            "x\nidname        amount\n 1Müller, GmbH1234.50\n14Zed\n",
            "--new-widths 2,12,7 --new-skip-rows 1",
        ),
    ] {
        assert_same(CLEAN, export, flags);
    }
    let escaped = "id\tv\n1\ta\\tb\\\\N\\\nc\n2\t\\N\n3\t\n";
    let ran = against(
        "id,v\n1,\"a\tb\\N\nc\"\n2,\n3,\"\"\n",
        escaped,
        "-k id --new-escape backslash --old-null= --new-null=\\N",
    );
    assert_eq!(ran.status, Some(0), "{}{}", ran.stdout, ran.stderr);
    assert_eq!(
        against("id,v\n1,Köln £\n", b"id,v\n1,K\x94ln \x9c\n", "-k id --new-encoding cp850").status,
        Some(0)
    );
}

#[test]
fn a_plain_file_is_never_taken_for_an_export() {
    for (plain, rows) in [
        ("a,b\n-,-\n1,2\n", 2),
        ("a,b\n1,\"x\n--- ---\nSQL> y\n(1 row)\"\n", 1),
        ("a\nTime: 5 ms\nTime: 6 ms\n", 2),
        ("id,a\n--,--\n1,x\n", 2),
        ("PO-# a,b\n1,2\n", 1),
        ("Time: start\n1\n", 1),
        ("a;b, c\n1;x, y\n", 1),
        ("a,b\n1,x\n--,--\n2,y\n", 3),
    ] {
        let scratch = Scratch::with_pair(plain, plain);
        assert_eq!(
            scratch.run("diff old.csv new.csv --no-key --json").json()["unchanged"],
            rows,
            "{plain}"
        );
    }
    assert_eq!(against("id,v\n1,a\n", "id,v\n1, a\n", "-k id").status, Some(1));
}

#[test]
fn a_damaged_export_is_refused_with_its_line_and_the_flag_that_helps() {
    let [first, second] = FIXED;
    let cases: [(String, &[&str]); 17] = [
        (format!("{RULED}{first}ab\n"), &["line 4", "does not fit"]),
        (format!("\n{RULED}{first}ERROR:\nORA-01722: invalid number\n"), &["line 5", "failed"]),
        ("+----+\n| id |\n+----+\n|  1 |\n+----+\n".repeat(2), &["another follows"]),
        (format!("{RULED}{first}\n(2 rows affected)\n"), &["(2 rows affected)", "holds 1"]),
        (format!("{RULED}{first}     more\n\n{second}"), &["line 6", "does not fit"]),
        (format!("{RULED}{first}12345 Zed\n"), &["line 4", "does not fit"]),
        (
            format!("{RULED}{first}\n(1 row affected)\n{RULED}{first}\n(1 row affected)\n"),
            &["another follows"],
        ),
        (" id | v \n----+---\n  1 | a+\n    | b\n".into(), &["line 3", "several lines"]),
        ("-------\n|id|v |\n-------\n|1 |a |\n".into(), &["never closed", "cut short"]),
        (format!("SQL> select 1;\n\n{RULED}{first}\n{RULED}{first}"), &["line 5 and line 9"]),
        (format!("{CLEAN}TRL,2\n"), &["line 4", "--skip-footer"]),
        (format!("{CLEAN}# end\n"), &["--comment"]),
        ("id,v\n1,\"a\\\"b\"\n".into(), &["--escape backslash"]),
        ("id,v\n1,\"a\n".into(), &["--quote none"]),
        ("1,a,5\n2,b,6\n".into(), &["--no-header"]),
        ("id    name\n1     a\n".into(), &["--widths"]),
        ("<!DOCTYPE html><p>Sign in".into(), &["HTML", "error page"]),
    ];
    for (export, words) in cases {
        against(CLEAN, export, "-k id").assert_refused(words);
    }
    let scratch = Scratch::with_pair(CLEAN, "");
    for (text, kind) in
        [("\n<table><tr><td>id", "HTML"), ("<?xml version=\"1.0\"?><Workbook/>", "XML")]
    {
        scratch.write("t.xls", text);
        scratch.run("diff old.csv t.xls -k id").assert_refused(&[kind, ".xlsx"]);
    }
}

#[test]
fn a_repeated_name_is_numbered() {
    assert_same("id,v,v_3,v_2\n1,a,b,c\n", "id,v,v,v_2\n1,a,b,c\n", "");
}

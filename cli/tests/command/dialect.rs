//! What SQL makes of a file's text, and of the forms that DataFusion alone would read otherwise.

use crate::support::{BINARY, Scratch, run};

/// The rows of a query over `t.csv`, without the header, or its refusal.
fn rows(scratch: &Scratch, sql: &str, flags: &str) -> Result<String, String> {
    scratch.write("none.csv", "row\n");
    let sql = format!("SELECT row_number() OVER () AS row, * FROM ({sql})");
    let mut diff = scratch.command(BINARY);
    diff.args(["diff", "none.csv", "t.csv", "-k", "row", "--format", "csv", "--new-sql", &sql]);
    let ran = run(diff.args(flags.split_whitespace()));
    let rows: Vec<_> =
        ran.stdout.lines().skip(1).filter_map(|row| row.splitn(3, ',').nth(2)).collect();
    if ran.status == Some(2) { Err(ran.stderr) } else { Ok(rows.join(" ")) }
}

fn with_table(text: &str) -> Scratch {
    let scratch = Scratch::with_pair("", "");
    scratch.write("t.csv", text);
    scratch
}

#[track_caller]
fn assert_refused(result: Result<String, String>, words: &str) {
    assert!(result.as_ref().is_err_and(|refusal| refusal.contains(words)), "{result:?}");
}

#[test]
fn text_that_stands_for_numbers_or_dates_has_their_order() {
    let scratch = with_table(
        "id,paid,total,zip,day\n1,9.00,100.00,01234,31.01.2024\n2,100.00,20.00,N1,01.02.2024\n10,-2,-10,999,\n",
    );
    for (sql, expected) in [
        (
            "SELECT max(paid) AS a, min(total) AS b, max(day) AS c FROM input",
            "100.00,-10,01.02.2024",
        ),
        ("SELECT max(paid) - min(paid) AS a FROM input HAVING max(trim(paid)) > 50", "102"),
        ("SELECT max(zip) AS a, min(zip) AS b FROM input WHERE id <> '2'", "01234,999"),
        ("SELECT max(id) OVER (ORDER BY zip) AS a FROM input", "10 10 10"),
        ("SELECT id FROM input ORDER BY id DESC LIMIT 1", "10"),
        ("SELECT first_value(id ORDER BY day DESC NULLS LAST) AS a FROM input", "2"),
        ("SELECT id FROM input WHERE paid <= total", "1"),
        ("SELECT greatest(paid, total) AS a FROM input", "100.00 100.00 -2"),
        ("SELECT max(paid::text) AS a, max(left(paid, 1)) AS b FROM input", "9.00,9"),
        ("SELECT id FROM input WHERE zip >= '9'", "2 10"),
    ] {
        assert_eq!(rows(&scratch, sql, "").as_deref(), Ok(expected), "{sql}");
    }
    assert_eq!(
        rows(&scratch, "SELECT max(paid) AS paid FROM input", "--type paid=text").unwrap(),
        "9.00"
    );
    let checked = "--check ok=paid<=total --rejects r.csv";
    assert_eq!(
        rows(&scratch, "SELECT id, paid, total FROM input", checked).unwrap(),
        "1,9.00,100.00"
    );
    assert_refused(rows(&scratch, "SELECT id FROM input WHERE zip < paid", ""), "--null");
}

#[test]
fn a_convention_is_that_of_the_text_s_own_file() {
    let scratch = with_table("id;cur;amt\n1;USD;1,234\n");
    scratch.write("fx.csv", "cur,rate\nUSD,1.085\n");
    let joined = "SELECT amt * rate AS v FROM input JOIN fx USING (cur)";
    assert_eq!(rows(&scratch, joined, "--input fx=fx.csv --decimal comma").unwrap(), "1.33889");
    let against_numbers = |scratch: &Scratch, sql: &str, flags: &[&str]| {
        scratch.write("n.jsonl", "{\"amt\":1.234}");
        run(scratch
            .command(BINARY)
            .args(["diff", "n.jsonl", "t.csv", "--no-key", "--new-sql", sql])
            .args(flags))
    };
    let [respelled, kept] = ["',', '.'", "' ', ''"].map(|change| {
        let sql = format!("SELECT replace(amt, {change}) AS amt FROM input");
        against_numbers(&scratch, &sql, &["--decimal", "comma"])
    });
    respelled.assert_refused(&["a CAST"]);
    assert_eq!(kept.status, Some(0));

    let scratch = with_table("id,amt,price\n1,1.234,n/a\n2,\"5,5\",\"$1,234.50\"\n");
    against_numbers(&scratch, "SELECT amt FROM input WHERE id = 1", &[])
        .assert_refused(&["--decimal"]);
    assert_eq!(
        rows(&scratch, "SELECT sum(try_cast(price AS DECIMAL(9, 2))) AS v FROM input", "").unwrap(),
        "1234.50"
    );
}

#[test]
fn a_quotient_does_not_depend_on_whether_a_file_has_fractions() {
    let scratch = Scratch::with_pair("id,v\n1,7\n", "");
    scratch.write("n.jsonl", "{\"id\":1,\"v\":7}");
    for quotient in ["(v + 0) / 2", "CAST(v AS INT) / 2", "count(v) OVER () / 2"] {
        let sql = format!("SELECT id, {quotient} AS q FROM input");
        let ran = run(scratch
            .command(BINARY)
            .args(["diff", "old.csv", "n.jsonl", "-k", "id", "--sql", &sql]));
        assert_eq!(ran.status, Some(0), "{sql}\n{}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn patterns_lists_and_zones_are_read_as_postgresql_does_or_refused() {
    let scratch = with_table("id,t,ok\n1,2024-12-31T23:30:00Z,true\n");
    for (value, expected) in [
        (r"regexp_replace('ab', '(a)', '$USD \1[\&]\\')", r"$USD a[a]\b"),
        ("array_to_string(ARRAY[id * 1.5, 2], '+')", "1.5+2"),
        ("ok IS TRUE", "true"),
        ("CAST(t::timestamptz AT TIME ZONE 'Europe/Berlin' AS DATE)", "2025-01-01"),
        ("CAST(to_timestamp(253402300799) AS DATE)", "9999-12-31"),
    ] {
        assert_eq!(
            rows(&scratch, &format!("SELECT {value} AS v FROM input"), "").as_deref(),
            Ok(expected)
        );
    }
    for (value, words) in [
        ("t AT TIME ZONE 'Europe/Berlin'", "TIMESTAMPTZ"),
        ("to_char(now(), 'YYYY-MM')", "strftime"),
        ("CAST(ARRAY[id, 'x'] AS INT[])", "is not"),
    ] {
        assert_refused(rows(&scratch, &format!("SELECT {value} AS v FROM input"), ""), words);
    }
}

#[test]
fn a_condition_keeps_out_the_rows_that_could_not_be_computed() {
    let scratch = with_table(&format!("a,b,n\n1,1,0\n1,1,n/a\n{}", "1,3,2\n".repeat(20)));
    for sql in [
        "SELECT n, (a + b) / n AS v FROM input WHERE n NOT IN ('0', 'n/a') LIMIT 1",
        "SELECT n, 2 AS v FROM input WHERE n <> 'n/a' AND n <> 0 AND b / n > 1 LIMIT 1",
        "SELECT n, 2 AS v FROM (SELECT * FROM input WHERE n <> 'n/a') WHERE n > 1 LIMIT 1",
    ] {
        assert_eq!(rows(&scratch, sql, "").as_deref(), Ok("2,2"), "{sql}");
    }
}

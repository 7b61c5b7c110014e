//! Every type survives a round trip, and equal values are equal across engines.

use super::Engine::*;
use super::{Database, ENGINES, Engine};

/// Each value is inserted once and written once over another: by a sync, by a change set's
/// script, and into a table that `--create` makes.
fn round_trip(engine: Engine, columns: &[(&str, &[&str])]) {
    let length = columns.iter().map(|(_, values)| values.len() + 1).max().unwrap();
    let row = |id: usize, at: usize| {
        let values = columns.iter().map(|(_, values)| *values.get(at % length).unwrap_or(&"NULL"));
        format!("({id}, {})", values.collect::<Vec<_>>().join(", "))
    };
    let source: Vec<_> = (0..2 * length).map(|id| row(id, id)).collect();
    let target: Vec<_> = (0..length).map(|id| row(id, id + 1)).collect();
    let definitions: Vec<_> =
        columns.iter().enumerate().map(|(at, (sql_type, _))| format!("c{at} {sql_type}")).collect();
    let prelude = Database::pick(
        engine,
        [
            "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN price AS numeric(6,2);",
            "",
            "",
        ],
    );
    let [definitions, source, target] = [definitions, source, target].map(|parts| parts.join(", "));
    let tables = [("s", &source), ("t", &target), ("scripted", &target)];
    let tables = tables.map(|(name, rows)| format!("CREATE TABLE {name} (id int PRIMARY KEY, {definitions}); INSERT INTO {name} VALUES {rows};"));
    let database = Database::new(engine, &format!("{prelude} {}", tables.concat()));
    let exactly = |table: &str| {
        let shown =
            Database::pick(engine, ["#::text", "hex(concat(#))", "typeof(#), hex(#), quote(#)"]);
        let values: Vec<_> =
            (0..columns.len()).map(|at| shown.replace('#', &format!("c{at}"))).collect();
        database.sql(&format!("SELECT id, {} FROM {table} ORDER BY id", values.join(", ")))
    };

    assert_eq!(
        database.run("diff #scripted #s -o changes --json").counts(),
        [length as u64, length as u64, 0]
    );
    let script = database.run("apply changes --to #scripted --print-sql");
    assert_eq!(script.status, Some(0), "{}", script.stderr);
    database.sql(&script.stdout);
    assert_eq!(database.sync(""), [length as u64, length as u64, 0]);
    database.settle("--from #s --to #made --create");
    for table in ["t", "scripted", "made"] {
        assert_eq!(exactly(table), exactly("s"), "{table}");
    }
}

#[test]
fn postgres_types() {
    round_trip(
        Postgres,
        &[
            (
                "text",
                &[
                    "''",
                    "'NULL'",
                    r"'\N'",
                    r"E'a\tb\r\nc\\'",
                    "'λ 🙂 \"q\"'",
                    "'''); DROP TABLE t; --'",
                ],
            ),
            (
                "numeric",
                &[
                    "1e-60",
                    "0",
                    "123456789012345678901234567890123456789012.5",
                    "'NaN'",
                    "'-Infinity'",
                ],
            ),
            (
                "numeric(38,20)",
                &[
                    "123456789012345678.00000000000000000001",
                    "0.00000000000000000002",
                    "-10000",
                    "0",
                ],
            ),
            ("numeric(38,0)", &["99999999999999999999999999999999999999", "1e37"]),
            ("numeric(38,37)", &["-9.9999999999999999999999999999999999999"]),
            ("price", &["-0.05", "9999.99"]),
            ("float8", &["0.30000000000000004", "5e-324", "'NaN'", "'-Infinity'"]),
            ("real", &["0.1", "3.4028235e38"]),
            ("bigint", &["-9223372036854775808"]),
            ("boolean", &["true", "false"]),
            ("char(3)", &["'a'", "''"]),
            ("timestamptz", &["'2024-03-01 12:00:00.000001+02'", "'9999-12-31 00:00Z'"]),
            ("date", &["'0001-01-01'", "'9999-12-31'"]),
            ("time", &["'23:59:59.999999'"]),
            ("timetz", &["'12:00+05:30'"]),
            ("interval", &["'1 mon 2 days'", "'-00:00:01'"]),
            (
                "jsonb",
                &[
                    r#"'{"n": 12345678901234567890123}'"#,
                    r#"'{"n": 12345678901234567890124}'"#,
                    "'null'",
                ],
            ),
            ("json", &[r#"'{"b": 1,  "a": 2}'"#]),
            ("bytea", &[r"'\x00ff5c'", "''"]),
            ("uuid", &["'0000000a-0000-4000-8000-00000000000b'"]),
            ("int[]", &["'{}'", "'{NULL}'", "'{{1,2},{3,4}}'"]),
            ("varbit", &["B'101'", "B'0101'"]),
            ("mood", &["'sad'"]),
            ("pair", &["ROW(NULL, NULL)", "ROW(1, 'a,b')"]),
            ("inet", &["'192.0.2.1'", "'2001:db8::/32'"]),
            ("money", &["'-12.34'"]),
            ("point", &["'(0.1,2)'"]),
            ("xml", &["'<a>b</a>'"]),
            ("int4range", &["'[1,5)'", "'empty'"]),
        ],
    );
}

#[test]
fn postgres_values_beyond_arrows_types() {
    round_trip(
        Postgres,
        &[
            ("numeric(6,2)", &["'NaN'", "1.5"]),
            (
                "timestamptz",
                &["'infinity'", "'294276-12-31 23:59:59Z'", "'2024-03-01 12:00:00.5+02'"],
            ),
            ("timestamp", &["'-infinity'", "'0044-03-15 12:00 BC'"]),
            ("date", &["'-infinity'", "'0044-03-15 BC'", "'5874897-12-31'", "'2024-02-29'"]),
            ("time", &["'24:00:00'", "'00:00:00'"]),
        ],
    );
}

#[test]
fn mysql_types() {
    round_trip(
        MySql,
        &[
            (
                "text",
                &[
                    "''",
                    "'NULL'",
                    r"'\\N'",
                    r"'a\tb\r\nc\\\0'",
                    "'λ 🙂 \"q\"'",
                    "'''); DROP TABLE t; --'",
                ],
            ),
            ("varchar(5) CHARACTER SET latin1", &["'a '", "'A'"]),
            ("char(3)", &["'a'", "''"]),
            (
                "decimal(65,30)",
                &["-12345678901234567890123456789012345.123456789012345678901234567891", "0"],
            ),
            ("decimal(6,2)", &["-0.05"]),
            ("bigint unsigned", &["18446744073709551615", "0"]),
            ("tinyint(1)", &["1", "0", "-7"]),
            ("mediumint unsigned", &["16777215"]),
            ("double", &["0.30000000000000004", "1.7976931348623157e308"]),
            ("float", &["0.1", "16777216"]),
            ("bit(1)", &["b'1'", "b'0'"]),
            ("bit(64)", &["18446744073709551615", "49"]),
            ("date", &["'9999-12-31'", "'1000-01-01'"]),
            ("datetime(6)", &["'2024-03-01 12:00:00.000001'"]),
            ("timestamp(3) NULL", &["'2024-03-01 12:00:00.5'"]),
            ("time(6)", &["'23:59:59.999999'"]),
            ("year", &["2155", "0"]),
            ("enum('1','b''c','0')", &["'0'", "'b''c'", "'1'"]),
            ("set('x','y')", &["'x,y'", "''"]),
            ("json", &[r#"'{"b": [1, 2.5], "a": "é"}'"#, "'null'"]),
            ("blob", &["X'00ff5c090a'", "''"]),
            ("binary(3)", &["X'61'"]),
            ("point", &["POINT(1, 2.5)"]),
        ],
    );
}

#[test]
fn mysql_values_beyond_arrows_types() {
    round_trip(
        MySql,
        &[
            ("date", &["'0000-00-00'", "'2024-00-00'", "'2024-02-29'"]),
            ("datetime", &["'0000-00-00 00:00:00'", "'2024-01-00 01:02:03'"]),
            ("timestamp NULL", &["'0000-00-00 00:00:00'"]),
            ("time", &["'-838:59:59'", "'100:00:00'", "'24:00:00'", "'-00:00:01'"]),
        ],
    );
}

#[test]
fn sqlite_types() {
    round_trip(
        Sqlite,
        &[
            ("", &["1", "'1'", "1.0", "X'31'", "'it''s'", "''", "9e999"]),
            ("integer", &["9223372036854775807", "1.5", "'n/a'", "''"]),
            ("real", &["0.30000000000000004", "'text'", "-9e999"]),
            ("text", &["'007'", "X'ff'", "'a' || char(13, 10, 0) || 'b'"]),
            ("blob", &["X''", "X'00'"]),
            ("decimal(10,2)", &["2", "1.5", "1e300"]),
            ("datetime", &["'2024-03-01T12:00:00Z'", "1709294400"]),
            ("boolean", &["1", "0"]),
            ("unsigned big int", &["5"]),
        ],
    );
}

fn everyday(engine: Engine) -> Database {
    let columns = Database::pick(
        engine,
        [
            "id uuid PRIMARY KEY, n bigint, price numeric(8,2), x float8, ok boolean, code char(4), name varchar(9), day date, at timestamp, doc jsonb, raw bytea",
            "id char(36) PRIMARY KEY, n bigint, price decimal(8,2), x double, ok tinyint(1), code char(4), name varchar(9), day date, at datetime(6), doc json, raw blob",
            "id text PRIMARY KEY, n integer, price decimal(8,2), x real, ok boolean, code char(4), name varchar(9), day date, at datetime, doc text, raw blob",
        ],
    );
    let bytes = Database::pick(engine, [r"'\x00ff'", "X'00ff'", "X'00ff'"]);
    let rows = format!(
        "('0000000a-0000-4000-8000-00000000000b', -9007199254740993, 1.10, 0.1, true, 'ab', 'Zoë', '2024-02-29', '2024-03-01 12:00:00.25', '{{\"a\": [1, 2]}}', {bytes}),
        ('0000000a-0000-4000-8000-00000000000c', NULL, 2, NULL, false, NULL, '', NULL, NULL, NULL, NULL)"
    );
    let stale =
        "('0000000a-0000-4000-8000-00000000000c', 1, 1, 1, true, 'x', 'x', NULL, NULL, NULL, NULL),
        ('0000000a-0000-4000-8000-00000000000d', 1, 1, 1, true, 'x', 'x', NULL, NULL, NULL, NULL)";
    Database::twins(engine, columns, &rows, stale)
}

#[test]
fn all_nine_pairs_agree_sync_and_create() {
    let sources = ENGINES.map(everyday);
    for (source, engine) in sources.iter().flat_map(|source| ENGINES.map(|engine| (source, engine)))
    {
        println!("{:?} to {engine:?}", source.engine);
        let (target, from) = (everyday(engine), source.table("s"));
        assert_eq!(target.run(&format!("diff #s {from} --json")).counts(), [0; 3]);
        assert_eq!(target.settle(&format!("--from {from} --to #t")), [1, 1, 1]);
        assert_eq!(target.settle(&format!("--from {from} --to #made --create")), [2, 0, 0]);
        let shown = |table| {
            target.sql(&format!("SELECT id, n, price + 0.00, x, ok, name, day, substr(CAST(at AS char(30)), 1, 22) FROM {table} ORDER BY id"))
        };
        assert_eq!(shown("t"), shown("s"));
        assert_eq!(target.run(&format!("diff #made {from} --json")).counts(), [0; 3]);
    }
}

#[test]
fn spelling_across_engines_is_no_difference_but_a_value_is() {
    let postgres = Database::new(
        Postgres,
        r#"CREATE TABLE s (id int PRIMARY KEY, u uuid, doc jsonb, code char(4), at timestamptz, day date);
        INSERT INTO s VALUES (1, '0000000a-0000-4000-8000-00000000000b', '{"a": 1.50, "b": "é"}', 'ab', '2024-03-01 12:00Z', '2024-03-01')"#,
    );
    let sqlite = Database::new(
        Sqlite,
        r#"CREATE TABLE s (id, u, doc, code, at, day);
        INSERT INTO s VALUES (1, '0000000A-0000-4000-8000-00000000000B', '{"b":"\u00e9","a":15e-1}', 'ab  ', '2024-03-01T13:00:00', '2024-03-01 00:00:00')"#,
    );
    let diff = format!("diff #s {} --json", postgres.table("s"));
    sqlite.run(&diff).assert_refused(&["\"at\"", "--timezone"]);
    assert_eq!(sqlite.run(&format!("{diff} --timezone Europe/Oslo")).counts(), [0; 3]);
    sqlite.sql(r#"UPDATE s SET doc = '{"a": "1.50", "b": "é"}', code = ' ab', day = 'soon'"#);
    let changed = sqlite.run(&format!("{diff} --timezone Europe/Oslo")).json();
    let columns: Vec<_> = changed["changed_columns"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| change["column"].as_str().unwrap())
        .collect();
    assert_eq!(columns, ["doc", "code", "day"]);
}

#[test]
fn a_csv_file_is_read_as_the_tables_types() {
    for engine in ENGINES {
        let time = Database::pick(engine, ["timestamp", "datetime", "datetime"]);
        let database = Database::new(
            engine,
            &format!(
                "CREATE TABLE t (id int PRIMARY KEY, price decimal(6,2), ok boolean, at {time}, name varchar(9) NOT NULL)"
            ),
        );
        database.folder.write(
            "new.csv",
            "Export\nID;Price;OK;At;Name\n1.0;1.5;yes;2024-03-01 12:00:00;\n;;;;\n02;\"\";F;;x\n",
        );
        assert_eq!(database.settle("--from new.csv --to #t"), [2, 0, 0]);
        assert_eq!(database.sql("SELECT id, at, name FROM t WHERE ok AND price = 1.5 OR NOT ok AND price IS NULL ORDER BY id"), "1|2024-03-01 12:00:00| 2|NULL|x");
    }
}

#[test]
fn a_query_or_a_view_is_a_source() {
    for engine in ENGINES {
        let database = Database::twins(
            engine,
            "id int PRIMARY KEY, price decimal(6,2), day date",
            "(1, 1.25, '2024-03-01'), (2, 3, NULL), (3, 0, NULL)",
            "",
        );
        database.sql("CREATE VIEW v AS SELECT id, price * 2 AS price, day FROM s WHERE id < 3");
        let query = "SELECT id, price * 2 AS price, day FROM s WHERE id < 3 -- two rows\n;";
        let ran = crate::support::run(
            database
                .command(&format!("sync --from {} --to #t --json --query", database.url))
                .arg(query),
        );
        assert_eq!(ran.counts(), [2, 0, 0]);
        assert_eq!(database.run("diff #t #v --json").counts(), [0; 3]);
        let writing = "DELETE FROM s RETURNING *";
        crate::support::run(
            database.command(&format!("diff #t {} --query", database.url)).arg(writing),
        )
        .assert_refused(&["NEW (a query on"]);
        assert_eq!(database.sql("SELECT count(*) FROM s"), "3");
    }
}

//! Arrays, money, ranges and the rest.

use super::super::types::round_trip;
use super::*;

const PRELUDE: &str = "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN price AS numeric(6,2);";

on_postgres!(
    fn every_type_survives_a_round_trip(backend: Backend) {
        let version = Database::new(backend, "SELECT 1").sql("SHOW server_version_num");
        let lowest =
            if version.parse::<u32>().unwrap() < 140_000 { "-1e100" } else { "'-Infinity'" };
        round_trip(
            backend,
            PRELUDE,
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
                        lowest,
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
);

on_postgres!(
    fn values_beyond_arrows_types_survive_a_round_trip(backend: Backend) {
        round_trip(
            backend,
            PRELUDE,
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
);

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

on_postgres!(
    fn an_array_equals_a_list_in_any_format(backend: Backend) {
        let database = Database::new(
            backend,
            r#"CREATE TABLE s (id int PRIMARY KEY, stops text[]); CREATE TABLE t (LIKE s INCLUDING ALL);
            INSERT INTO s VALUES (1, ARRAY['pier', 'old "town", north']), (2, '{}'), (3, NULL)"#,
        );
        let sample = format!("{}/testdata/nested/visits.parquet", crate::support::ROOT);
        std::fs::copy(sample, database.folder.path("visits.parquet")).unwrap();
        database.folder.write("visits.json", r#"[{"id": 1, "stops": ["pier", "old \"town\", north"]}, {"id": 2, "stops": []}, {"id": 3}]"#);
        let export = database.folder.path("visits.csv");
        database.sql(&format!("\\copy s TO '{}' CSV HEADER\nSELECT 1", export.display()));
        for file in ["visits.csv", "visits.json", "visits.parquet --exclude home"] {
            assert_eq!(database.diff(&format!("#s {file}")), [0; 3], "{file}");
            database.sql("DELETE FROM t; INSERT INTO t VALUES (1, ARRAY['old \"town\", north', 'pier']), (2, '{NULL}')");
            assert_eq!(database.settle(&format!("--to #t --from {file}")), [1, 2, 0], "{file}");
            assert_eq!(database.rows("t"), database.rows("s"));
        }
    }
);

on_postgres!(
    fn the_members_of_arrays_compare_by_value(backend: Backend) {
        let database = Database::new(backend, "CREATE TABLE s (id int PRIMARY KEY, x numeric[]); INSERT INTO s VALUES (1, '{1.0,2.00}'), (2, '{3,NULL}'), (3, '{4}');
            CREATE TABLE t (id int PRIMARY KEY, x int[]); INSERT INTO t VALUES (1, '{1,2}'), (2, '{3,NULL}'), (3, '{4,4}')");
        assert_eq!(database.sync(""), [0, 1, 0]);
        assert_eq!(database.rows("t"), "1|{1,2} 2|{3,NULL} 3|{4}");
    }
);

on_postgres!(
    fn arrays_keep_their_dimensions_and_bounds(backend: Backend) {
        round_trip(
            backend,
            "",
            &[
                (
                    "int[]",
                    &["'{1,2,3,4}'", "'{{1,2},{3,4}}'", "'{{{1,2,3,4}}}'", "'[0:3]={1,2,3,4}'"],
                ),
                ("text[]", &["'{NULL}'", r#"'{"NULL"}'"#, r#"'{""," a","{}","\\"}'"#]),
                ("bytea[]", &[r"ARRAY['\x00ff'::bytea]"]),
                ("date[]", &["'{2024-02-29,infinity}'"]),
            ],
        );
    }
);

on_postgres!(
    fn money_is_a_number(backend: Backend) {
        let database = Database::new(backend, "CREATE TABLE t (id int PRIMARY KEY, fee money); INSERT INTO t VALUES (1, 98765.4), (2, -0.5);
            CREATE TABLE s (id int PRIMARY KEY, fee numeric); INSERT INTO s VALUES (1, 98765.400), (2, -0.51), (3, 3)");
        database.folder.write("fees.csv", "id,fee\n1,98765.4\n2,-.50\n");
        assert_eq!(database.diff("#t fees.csv"), [0; 3]);
        assert_eq!(database.diff("#t #s --abs-tol 0.02"), [1, 0, 0]);
        assert_eq!(database.sync(""), [1, 1, 0]);
        assert_eq!(database.sql("SELECT fee::numeric FROM t ORDER BY id"), "98765.40 -0.51 3.00");
        let file = Database::new(Sqlite, "SELECT 1");
        file.settle(&format!("--from {} --to #t --create", database.table("t")));
        assert_eq!(file.sql("SELECT round(sum(fee), 2) FROM t"), "98767.89");
    }
);

on_postgres!(
    fn ranges_intervals_and_times_compare_by_value(backend: Backend) {
        let database = Database::new(backend, "SELECT 1");
        for (sql_type, stored, same, other) in [
            ("int4range", "[3,8)", "[3,7]", "[3,8]"),
            ("numrange", "[1.5,2)", "[1.50,2.0)", "[1.5,2]"),
            ("daterange", "[2025-01-01,2025-02-01)", "[2025-01-01,2025-01-31]", "[2025-01-01,)"),
            (
                "tstzrange",
                "[2025-01-01 10:00Z,)",
                "[2025-01-01 12:00:00+02,)",
                "[2025-01-01 10:00:00+02,)",
            ),
            ("interval", "1 day 01:30:00", "P1DT1H30M", "P1DT1H31M"),
            ("interval", "14 months", "1 year 2 mons", "1 year 2 days"),
            ("timetz", "09:15+02", "09:15:00.000+02:00", "09:15:00+03:00"),
        ] {
            println!("{sql_type} {same}");
            database.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, x {sql_type}); INSERT INTO t VALUES (1, '{stored}'), (2, '{stored}')"));
            database.folder.write("new.csv", format!("id,x\n1,\"{same}\"\n2,\"{other}\"\n"));
            assert_eq!(database.settle("--from new.csv --to #t"), [0, 1, 0]);
            assert_eq!(database.sql(&format!("SELECT id FROM t WHERE x = '{other}'")), "2");
        }
    }
);

on_postgres!(
    fn a_year_of_five_digits_is_created_and_loaded(backend: Backend) {
        let database = Database::new(backend, "CREATE TABLE s (id int PRIMARY KEY, day date, at timestamp, instant timestamptz);
            INSERT INTO s VALUES (1, '20240-11-30', '10000-01-01 08:00', '31000-05-06 07:08Z'), (2, '2024-11-30', NULL, NULL)");
        assert_eq!(database.sync("--create"), [2, 0, 0]);
        assert_eq!(database.rows("t"), database.rows("s"));
    }
);

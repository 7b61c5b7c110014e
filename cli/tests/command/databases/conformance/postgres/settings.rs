//! A database's own settings give views and defaults their meaning, and never change a value.

use super::*;

fn configured(backend: Backend, settings: &[&str], setup: &str) -> Database {
    let database = Database::new(backend, "SELECT 1");
    let name = parts(&database.url)[3];
    database.sql(
        &settings
            .iter()
            .map(|setting| format!("ALTER DATABASE {name} SET {setting};"))
            .collect::<String>(),
    );
    database.sql(setup);
    database
}

const JAPAN: &[&str] = &[
    "timezone = 'Asia/Tokyo'",
    "DateStyle = 'SQL, MDY'",
    "lc_monetary = 'ja_JP.UTF-8'",
    "IntervalStyle = sql_standard",
];
const GERMANY: &[&str] = &[
    "timezone = 'Europe/Berlin'",
    "DateStyle = 'German, DMY'",
    "lc_monetary = 'de_DE.UTF-8'",
    "extra_float_digits = -3",
];

on_postgres!(
    fn views_and_queries_mean_what_they_do_for_other_clients(backend: Backend) {
        let query = "SELECT id, at::date::text AS shown, extract(hour FROM at)::int AS hour, typed::date - '2025-01-01' AS days, fee::text AS fee FROM s";
        for settings in [JAPAN, GERMANY] {
            let database = configured(backend, settings, &format!(
                "CREATE TABLE s (id int PRIMARY KEY, at timestamptz, typed text, fee money);
                INSERT INTO s VALUES (1, '2025-07-31 22:30Z', '02/03/2025', 2500); CREATE VIEW v AS {query}"
            ));
            database.succeeds("sync --from #v --to #from_view -k id --create");
            let ran = run(database
                .command(&format!(
                    "sync --from {} --to #from_query -k id --create --query",
                    database.url
                ))
                .arg(query));
            assert_eq!(ran.status, Some(0), "{}", ran.stderr);
            for table in ["from_view", "from_query"] {
                assert_eq!(database.rows(table), database.rows("v"), "{table}");
            }
        }
    }
);

on_postgres!(
    fn defaults_mean_what_they_do_for_other_clients(backend: Backend) {
        let database = configured(backend, JAPAN, &format!(
            "CREATE TABLE s ({PLAIN}); INSERT INTO s VALUES (2, 'ours');
            CREATE TABLE t ({PLAIN}, opened timestamp DEFAULT to_timestamp(86400), label text DEFAULT make_date(2025, 2, 3)::text, fee money DEFAULT 300);
            INSERT INTO t VALUES (1, 'theirs')"
        ));
        assert_eq!(database.sync("--mode upsert"), [1, 0, 0]);
        assert_eq!(
            database.sql("SELECT DISTINCT opened, label, fee::numeric FROM t"),
            "01/02/1970 09:00:00|02/03/2025|300"
        );
    }
);

on_postgres!(
    fn values_copy_exactly_between_databases_with_other_settings(backend: Backend) {
        let columns = "id int PRIMARY KEY, fee money, day date, at timestamptz, x float8, span interval, stay daterange, shift tstzrange, days date[], fees money[], far date";
        let row = "1, 4200, '2025-02-03', '2025-02-03 04:05:06.7Z', 0.1::float8 + 0.2, make_interval(days => -1, hours => -2), '[2025-02-03,2025-04-05)',
            '[2025-02-03 04:05Z,)', '{2025-02-03}', ARRAY[75::money], '12025-02-03'";
        let tables = format!(
            "CREATE TABLE s ({columns}); CREATE TABLE t ({columns}); INSERT INTO s VALUES ({row})"
        );
        let databases =
            [JAPAN, GERMANY, &[]].map(|settings| configured(backend, settings, &tables));
        for (from, to) in [(0, 1), (1, 2), (2, 0)] {
            let (source, target) = (databases[from].table("s"), &databases[to]);
            assert_eq!(target.settle(&format!("--from {source} --to #t")), [1, 0, 0]);
            assert_eq!(
                target.sql("SELECT count(*) FROM (TABLE s INTERSECT TABLE t) same"),
                "1",
                "{} is not {}",
                target.rows("t"),
                target.rows("s")
            );
            assert_eq!(target.diff(&format!("#s {source}")), [0; 3]);
        }
    }
);

on_postgres!(
    fn money_has_the_decimals_of_its_own_currency(backend: Backend) {
        let database = configured(
            backend,
            JAPAN,
            "CREATE TABLE t (id int PRIMARY KEY, fee money); INSERT INTO t VALUES (1, 980)",
        );
        database.folder.write("fees.csv", "id,fee\n1,980\n2,12000\n");
        assert_eq!(database.settle("--from fees.csv --to #t"), [1, 0, 0]);
        assert_eq!(database.sql("SELECT fee::numeric FROM t ORDER BY id"), "980 12000");
        database.folder.write("fees.csv", "id,fee\n1,980.25\n2,12000\n");
        database.refuses("sync --from fees.csv --to #t", &["fee"]);
    }
);

on_postgres!(
    fn money_within_other_types_keeps_its_amount(backend: Backend) {
        let database = configured(backend, JAPAN,
            "CREATE TYPE price AS (amount money); CREATE TABLE s (id int PRIMARY KEY, fees money[], price price); CREATE TABLE t (LIKE s);
            INSERT INTO s VALUES (1, ARRAY[1500::money, NULL], ROW(150)); CREATE TABLE texts (id int PRIMARY KEY, price text)");
        database.succeeds("diff #t #s -k id --exclude price -o changes --exit-zero");
        database.sql(&database.succeeds("apply changes --to #t --print-sql").stdout);
        assert_eq!(database.sql("SELECT fees::numeric[] FROM t"), "{1500,NULL}");
        database.succeeds("sync --from #s --to #texts --exclude fees");
        assert_eq!(database.sql("SELECT price FROM texts"), "(￥150)");
    }
);

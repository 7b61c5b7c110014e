//! Job files.

use std::fs;

use serde_json::Value;

use super::*;
use crate::support::{ROOT, run};

/// Each entry as `name:status`.
pub fn statuses(ran: &Ran) -> String {
    let results: Value =
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    let each = results["tables"]
        .as_array()
        .unwrap()
        .iter()
        .map(|table| format!("{}:{}", table["name"], table["status"]));
    each.collect::<Vec<_>>().join(" ").replace('"', "")
}

fn sample(path: &str) -> String {
    fs::read_to_string(format!("{ROOT}/testdata/{path}")).unwrap()
}

/// A SQLite file called `dw.db`, beside `job.toml`.
fn warehouse(job: &str) -> Database {
    let mut dw = Database::new(Sqlite, "SELECT 1");
    dw.url = dw.url.replace("test.db", "dw.db");
    dw.folder.write("job.toml", job);
    dw
}

#[test]
fn the_example_stages_its_schema_without_a_server_and_from_postgres_to_mariadb() {
    let (erp, maria) =
        (Database::new(Postgres, &sample("erp/erp.sql")), Database::new(MySql, "SELECT 1"));
    let on_servers = sample("erp/job.toml")
        .replace("sqlite://erp.db", &erp.url)
        .replace("sqlite://dw.db", &maria.url);
    maria.folder.write(
        "job.toml",
        on_servers
            .replace("dw#F4211_ORDERDETAIL", "dw#f4211_orderdetail")
            .replace("dw#F4201_ORDERHEADER", "dw#f4201_orderheader"),
    );
    let local = warehouse(&sample("erp/job.toml"));
    fs::copy(format!("{ROOT}/testdata/erp/erp.db"), local.folder.path("erp.db")).unwrap();
    for (dw, case, integer) in [
        (&local, str::to_uppercase as fn(&str) -> String, "INTEGER"),
        (&maria, str::to_lowercase, "SIGNED"),
    ] {
        let all = |status: &str| {
            ["f0005", "f0101", "f4101", "f4201", "f4211", "f9312"]
                .map(|table| format!("{}:{status}", case(table)))
                .join(" ")
        };
        assert_eq!(
            statuses(&dw.run("run job.toml --json --check-only")),
            format!("{} daily_sales:unchecked", all("checked"))
        );
        assert_eq!(
            statuses(&dw.run("run job.toml --json")),
            format!("{} daily_sales:created", all("created"))
        );
        assert_eq!(
            statuses(&dw.run("run job.toml --json")),
            format!("{} daily_sales:up_to_date", all("up_to_date"))
        );
        assert_eq!(dw.sql(&case("SELECT count(drsy_installsystemcode) FROM f0005_userdefinedcodes; SELECT count(*) FROM f9312")), "3 3");
        assert_eq!(
            dw.sql(
                "SELECT day, CAST(sales * 100 AS INTEGER) FROM daily_sales ORDER BY 1"
                    .replace("INTEGER", integer)
                    .as_str()
            ),
            "2026-03-01|13575 2026-03-02|3700"
        );
    }
    erp.sql("DELETE FROM f4201 WHERE shdoco = 2503; INSERT INTO f9312 VALUES ('CLERK2', '01')");
    let changed = "f0005:up_to_date f0101:up_to_date f4101:up_to_date f4201:loaded f4211:loaded f9312:loaded daily_sales:loaded";
    assert_eq!(statuses(&maria.run("run job.toml --json")), changed);
    assert_eq!(maria.sql("SELECT count(*) FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()"), "0");
    assert_eq!(maria.sql("SELECT column_type FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name LIKE 'sdaexp%'"), "decimal(12,2)");
}

#[test]
fn the_manuals_recipes_do_what_they_say() {
    let manual = fs::read_to_string(format!("{ROOT}/docs/transforms.md")).unwrap();
    let dw = warehouse(manual.split("```").find_map(|block| block.strip_prefix("toml")).unwrap());
    ["people.csv", "countries.csv"]
        .into_iter()
        .for_each(|name| dw.folder.write(name, sample(&format!("recipes/{name}"))));
    for status in ["created", "up_to_date"] {
        let ran = run(dw.command("run job.toml --json").env("TABDELTA_KEY", "00".repeat(64)));
        assert_eq!(statuses(&ran).matches(status).count(), 11, "{}", ran.stderr);
    }
    let expected = [
        ("mapped", "1|  ada lindgren  2|Bo Meier 3|NULL 4|Cleo Tan"),
        ("filtered", "2|de 3|DE"),
        ("cleaned", "1|Ada Lindgren|2026-01-01 2|Bo Meier|1999-12-31 4|Cleo Tan|2024-02-29"),
        ("replaced", "1|SE 2|DE 3|DE 4|??"),
        ("calculated", "1|62406 2|49200 3|46800 4|-12"),
        ("merged", "1|Sweden 2|Germany 3|Germany 4|NULL"),
        ("split", "1|ada|lindgren 2|Bo|Meier 3|NULL|NULL 4|Cleo|Tan"),
        ("tags", "1|admin 1|sales 2|sales"),
        ("verified", "1|  ada lindgren |5200.50 2|Bo Meier|4100"),
        ("decrypted", "1|5200.50 2|4100 3|3900 4|-1"),
    ];
    expected.into_iter().for_each(|(table, rows)| assert_eq!(dw.rows(table), rows));
    assert_eq!(
        dw.folder.read("rejects.csv"),
        "ID,Name,Salary,_reason\n3,,3900,has_name\n4,Cleo Tan,-1,is_paid\n"
    );
    // Python's `cryptography` gives this for the same key and text.
    assert_eq!(
        dw.sql("SELECT salary FROM encrypted WHERE id = '2'"),
        "H1N9BAvdmHhUB4OMaCeyOVAfvso="
    );
}

const TWO: &str = "[connections]\ndw = 'sqlite://dw.db'\n[defaults]\ncreate = true\nkey = 'id'\n\
    [tables.good]\nfrom = 'old.csv'\nto = 'dw#good'\n[tables.other]\nfrom = 'new.csv'\nto = 'dw#other'\n";

#[test]
fn a_mistake_is_shown_at_its_line_and_nothing_is_written() {
    let cases: [(&str, &[&str]); 11] = [
        ("creat = true", &["job.toml, line 12", "Did you mean \"create\"", "12 | creat = true"]),
        ("afer = ['good']", &["line 12", "Did you mean \"after\""]),
        ("after = ['god']", &["line 12", "Did you mean \"good\""]),
        ("after = ['other']", &["waits for itself"]),
        ("ignore = ['v']\nmode = 'miror'", &["line 13", "mirror"]),
        ("key = ['idd']", &["line 12", "other", "Did you mean \"id\""]),
        ("sql = 'SELECT id, w FROM input'", &["line 12", "w"]),
        ("key = [", &["line 12"]),
        ("[tables.third]\nfrom = 'old.csv'\nto = 'wd#t'", &["line 14", "no connection \"wd\""]),
        ("[tables.third]\nfrom = 'old.csv'\nto = 'dw#good'", &["same table"]),
        (
            "[tables.third]\nto = 'dw#t'\nfrom = 'mysql://u:${NOT_SET_ANYWHERE}@127.0.0.1/d#t'",
            &["line 14", "NOT_SET_ANYWHERE"],
        ),
    ];
    for (more, words) in cases {
        let dw = warehouse(&format!("{TWO}{more}"));
        ["old.csv", "new.csv"].into_iter().for_each(|name| dw.folder.write(name, "id,v\n1,a\n"));
        dw.run("run job.toml").assert_refused(words);
        assert!(!dw.folder.path("dw.db").exists(), "{more}");
    }
}

#[test]
fn a_failed_table_stops_only_what_waits_for_it() {
    let dw = warehouse(&format!(
        "{TWO}[tables.total]\nfrom = 'dw#other'\nto = 'dw#total'\nmode = 'reload'"
    ));
    dw.folder.write("old.csv", "id,v\n1,a\n");
    dw.folder.write("new.csv", "id,v\n1,a\n1,b\n");
    let ran = dw.run("run job.toml --json");
    assert_eq!(
        (ran.status, statuses(&ran)),
        (Some(2), "good:created other:failed total:skipped".into())
    );
    assert!(
        ran.stderr.contains("other: NEW") && ran.stderr.contains("duplicate"),
        "{}",
        ran.stderr
    );
    dw.folder.write("new.csv", "id,v\n1,b\n");
    let ran = dw.run("run job.toml --only other,total");
    assert!(
        ran.status == Some(0)
            && ran.stdout.contains("total  created        1")
            && !ran.stdout.contains("good"),
        "{}",
        ran.stdout
    );
    assert_eq!(dw.rows("total"), "1|b");
}

#[test]
fn one_job_signs_off_a_migration() {
    let tables = "CREATE TABLE same (id int PRIMARY KEY); CREATE TABLE keyless (v int); INSERT INTO keyless VALUES (1), (1);
        CREATE TABLE edited (id int PRIMARY KEY, v varchar(9)); INSERT INTO edited VALUES (1, 'before');";
    let old = Database::new(MySql, &format!("{tables} CREATE TABLE lost (id int)"));
    let new = Database::new(Postgres, &format!("{tables} UPDATE edited SET v = 'afterward'"));
    let password = parts(&new.url)[1];
    let job = format!(
        "report = 'r.html'\n[tables.all]\nold = '{}#*'\nnew = '{}#public.*'\n",
        old.url, new.url
    );
    new.folder.write("job.toml", job.replace(password, "${SECRET}"));
    let job = |flags: &str| {
        run(new.command(&format!("run job.toml --json {flags}")).env("SECRET", password))
    };
    let ran = job("");
    assert_eq!(
        (ran.status, statuses(&ran)),
        (Some(1), "edited:different keyless:same same:same lost:only_in_old".into())
    );
    let report = new.folder.read("r.html");
    assert!(
        ["4 tables", "afterward", "exists only in OLD"].iter().all(|words| report.contains(words))
    );
    assert!(!(report + &ran.stdout).contains(password));
    assert_eq!([job("--only same,keyless").status, job("--only lost").status], [Some(0), Some(1)]);
}

#[test]
fn init_writes_a_job_that_runs_and_holds_no_password() {
    let source = Database::new(
        Postgres,
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE \"b.c\" (id int PRIMARY KEY); CREATE VIEW v AS SELECT 1",
    );
    let (init, password) =
        (format!("init --from {} --to sqlite://dw.db", source.url), parts(&source.url)[1]);
    assert!(!(source.run(&init).stdout + &source.folder.read("job.toml")).contains(password));
    assert_eq!(
        statuses(&run(source.command("run job.toml --json").env("SOURCE_PASSWORD", password))),
        "a:created b.c:created"
    );
    source.run(&init).assert_refused(&["exists already"]);
}

#[test]
fn a_pattern_has_a_capture_and_an_output_for_each_table() {
    let database = Database::new(
        super::Engine::Sqlite,
        "CREATE TABLE a (k int PRIMARY KEY); CREATE TABLE b (k int PRIMARY KEY); INSERT INTO a VALUES (1)",
    );
    let job = |output| {
        format!(
            "[tables.all]\nfrom = 'sqlite://test.db#*'\nto = 'sqlite://dw.db#*'\ncreate = true\ncapture = 'trigger'\noverwrite = true\noutput = '{output}'"
        )
    };
    database.folder.write("job.toml", job("changes"));
    database.run("run job.toml").assert_refused(&["line 7", "a and b would both write"]);
    database.folder.write("job.toml", job("changes/*"));
    database.run("capture install job.toml --json").json();
    database.run("run job.toml --json").json();
    database.sql("INSERT INTO b VALUES (2)");
    let ran = database.run(&format!("run {} --json", database.folder.path("job.toml").display()));
    assert_eq!(ran.json()["tables"][1]["notes"], serde_json::json!([]));
    assert_eq!(database.run("show changes/b --json").counts(), [1, 0, 0]);
}

#[test]
fn a_condition_keeps_the_sources_names_and_takes_a_uuid() {
    let id = "0f0f0f0f-0f0f-0f0f-0f0f-0f0f0f0f0f0f";
    let setup = format!(
        "CREATE TABLE s (u uuid PRIMARY KEY); CREATE TABLE t (ident uuid PRIMARY KEY); INSERT INTO s VALUES ('{id}'), ('1e1e1e1e-1e1e-1e1e-1e1e-1e1e1e1e1e1e')"
    );
    assert_eq!(
        Database::new(super::Engine::Postgres, &setup)
            .sync(&format!("--map ident=u --where u='{id}'")),
        [1, 0, 0]
    );
}

#[test]
fn a_pattern_refuses_the_copy_of_a_masked_table_until_it_is_named() {
    let shop = Database::new(
        Sqlite,
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT);
         CREATE TABLE customers_notes (id INTEGER PRIMARY KEY, note TEXT);
         CREATE TABLE _Customers_old (id INTEGER PRIMARY KEY, email TEXT)",
    );
    let (url, mask) = (&shop.url, "sql = 'SELECT id, md5(email) AS email FROM input'");
    let pattern =
        format!("[tables.all]\nfrom = '{url}#*'\nto = 'sqlite://dw.db#*'\ncreate = true\n");
    let apart = format!("from = '{url}#customers'\nto = 'sqlite://dw.db#customers'\ncreate = true");
    for job in [
        format!("{pattern}[tables.customers]\n{mask}"),
        format!("{pattern}except = ['customers']\n[tables.safe]\n{apart}\nexclude = ['email']"),
    ] {
        warehouse(&job)
            .run("run job.toml")
            .assert_refused(&["_Customers_old", "copy of customers"]);
    }
    for (job, loaded) in [
        (format!("{pattern}except = ['_*']\n[tables.customers]\n{mask}"), ""),
        (
            format!("{pattern}[tables._customers_old]\n[tables.customers]\n{mask}"),
            "_Customers_old:created ",
        ),
    ] {
        let ran = warehouse(&job).run("run job.toml --json");
        assert_eq!(statuses(&ran), format!("{loaded}customers:created customers_notes:created"));
    }
}

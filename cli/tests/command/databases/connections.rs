//! Passwords, parameters, TLS, timeouts, and how many connections a read takes.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use super::Engine::*;
use super::{Database, PLAIN, from_environment, parts};
use crate::support::{BINARY, Ran, Scratch, run};

/// Compares the table `s` at an address with itself.
fn read(database: &Database, url: &str, variables: &[(&str, &str)]) -> Ran {
    let mut command = database.command(&format!("diff {url}#s {url}#s --json"));
    run(command.env("HOME", database.folder.path("")).envs(variables.iter().copied()))
}

/// Runs OpenSSL's command in the database's folder.
fn openssl(database: &Database, arguments: &str) {
    let ran = run(database.folder.command("openssl").args(arguments.split_whitespace()));
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
}

/// A port that accepts connections and says nothing.
fn silent_server() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn a_password_is_found_where_users_keep_it_and_shown_nowhere() {
    for (engine, variable) in [(Postgres, "PGPASSWORD"), (MySql, "MYSQL_PWD")] {
        let database = Database::twins(engine, PLAIN, "(1, 'a')", "");
        let [user, password, port, _] = parts(&database.url);
        let without = format!(
            "diff {0} {0} --json",
            database.table("s").replace(&format!(":{password}"), "")
        );
        database.run(&without).assert_refused(&["password"]);
        assert_eq!(run(database.command(&without).env(variable, password)).counts(), [0; 3]);
        if engine == Postgres {
            database.folder.write(".pgpass", format!("127.0.0.1:{port}:*:{user}:{password}\n"));
            fs::set_permissions(database.folder.path(".pgpass"), fs::Permissions::from_mode(0o600))
                .unwrap();
            assert_eq!(
                run(database.command(&without).env("HOME", database.folder.path(""))).counts(),
                [0; 3]
            );
        }
        for arguments in [
            "diff #t #s -o changes",
            "sync --from #s --to #t --dry-run",
            "diff #t #absent",
            "diff #t #s #s",
            "show #s",
            "sync --from #s --to #t -k #s",
        ] {
            let ran = database.run(arguments);
            assert!(!(ran.stdout + &ran.stderr).contains(password), "{arguments}");
        }
        assert!(
            !fs::read_to_string(database.folder.path("changes/manifest.json"))
                .unwrap()
                .contains(password)
        );
    }
}

#[test]
fn tls_verifies_as_much_as_its_mode_says() {
    let certificates = from_environment("TABDELTA_TEST_CERTS");
    let modes = [
        ["sslmode=require", "sslmode=verify-ca&sslrootcert", "sslmode=verify-full&sslrootcert"],
        ["ssl-mode=REQUIRED", "ssl-mode=VERIFY_CA&ssl-ca", "ssl-mode=VERIFY_IDENTITY&ssl-ca"],
    ];
    for (engine, [required, chain, full]) in [Postgres, MySql].into_iter().zip(modes) {
        let database = Database::twins(engine, PLAIN, "", "");
        let connects = |host, parameters: &str| {
            let table = format!("{}?{parameters}#s", database.url.replace("127.0.0.1", host));
            database.run(&format!("diff {table} #s")).status == Some(0)
        };
        let trusting = |mode, authority| format!("{mode}={certificates}/{authority}.pem");
        assert!(
            connects("127.0.0.1", required)
                && connects("127.0.0.1", &trusting(chain, "ca"))
                && connects("localhost", &trusting(full, "ca"))
        );
        assert!(
            !connects("127.0.0.1", &trusting(full, "ca"))
                && !connects("localhost", &trusting(chain, "stranger"))
        );
        assert!(!connects("localhost", "ssl_mod=required"));
    }
}

#[test]
fn parallel_ranges_see_one_snapshot_while_a_writer_moves_rows() {
    let database = Database::twins(Postgres, "id int PRIMARY KEY, v text", "", "");
    database.sql("INSERT INTO s SELECT n, repeat('x', 1500) FROM generate_series(1, 8000) n; INSERT INTO t SELECT * FROM s");
    let mut writer = database.client().args(["-c", "DO $$ BEGIN FOR i IN 1..1000000 LOOP UPDATE s SET v = v WHERE id = i % 8000 + 1; COMMIT; END LOOP; END $$"]).spawn().unwrap();
    let summaries = [1, 3, 3]
        .map(|connections| database.run(&format!("diff #t #s --json --connections {connections}")));
    database.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'DO %'");
    writer.wait().unwrap();
    for summary in summaries {
        assert_eq!((summary.counts(), summary.json()["unchanged"].as_u64()), ([0; 3], Some(8000)));
    }
}

#[test]
fn mysql_loads_without_load_data_where_the_server_forbids_it() {
    let database = Database::twins(
        MySql,
        "id int PRIMARY KEY, v text, raw blob, bits bit(9)",
        r"(1, 'a\\''\n', X'00ff', 300), (2, NULL, NULL, NULL)",
        "",
    );
    let was = database.sql("SELECT @@local_infile; SET GLOBAL local_infile = 0");
    let counts = database.sync("");
    database.sql(&format!("SET GLOBAL local_infile = {was}"));
    assert_eq!((counts, database.rows("t")), ([2, 0, 0], database.rows("s")));
}

#[test]
fn each_libpq_parameter_is_honoured_or_refused_by_name() {
    let database = Database::twins(Postgres, PLAIN, "(1, 'a')", "");
    let with = |parameters| read(&database, &format!("{}?{parameters}", database.url), &[]);
    for parameters in [
        "channel_binding=require&require_auth=scram-sha-256",
        "require_auth=!gss,!sspi&gssencmode=prefer&krbsrvname=x&requirepeer=nobody",
        "target_session_attrs=read-write&load_balance_hosts=random",
        "target_session_attrs=primary&client_encoding=utf8&replication=off",
        "target_session_attrs=prefer-standby&max_protocol_version=latest",
        "target_session_attrs=read-only&options=-cdefault_transaction_read_only%3Don",
        "keepalives_idle=5&keepalives_interval=5&keepalives_count=2&tcp_user_timeout=9000",
        "ssl=true&sslsni=0&ssl_max_protocol_version=TLSv1.2&connect_timeout=0",
        "host=not.looked.up.invalid&hostaddr=127.0.0.1&sslmode=require",
        "sslcert=absent.pem&sslcertmode=disable",
    ] {
        assert_eq!(with(parameters).counts(), [0; 3], "{parameters}");
    }
    for (parameters, words) in [
        ("channel_binding=require&sslmode=disable", "channel binding"),
        ("require_auth=md5", "require_auth"),
        ("require_auth=none", "password"),
        ("target_session_attrs=standby", "target_session_attrs"),
        ("gssencmode=require", "gssencmode"),
        ("sslcertmode=require", "sslcertmode"),
        ("sslnegotiation=direct", "sslnegotiation"),
        ("ssl_max_protocol_version=TLSv1.1", "ssl_max_protocol_version"),
        ("client_encoding=LATIN1", "client_encoding"),
        ("oauth_issuer=x", "oauth_issuer"),
        ("min_protocol_version=3.2", "min_protocol_version"),
        ("keepalives=yes", "keepalives"),
        ("host=/absent&requirepeer=postgres", "requirepeer"),
        ("port=1,2", "port"),
        ("sslmod=require", "sslmod"),
    ] {
        with(parameters).assert_refused(&[words]);
    }
    read(&database, &database.url, &[("PGGSSENCMODE", "require")])
        .assert_refused(&["PGGSSENCMODE"]);
}

#[test]
fn libpq_variables_shape_the_session() {
    let database = Database::new(
        Postgres,
        "CREATE VIEW s AS SELECT current_setting('geqo') AS geqo, current_setting('application_name') AS name",
    );
    database.folder.write("wanted.csv", "geqo,name\noff,nightly\n");
    let variables = [
        ("PGGEQO", "off"),
        ("PGOPTIONS", "-c geqo=on"),
        ("PGAPPNAME", "nightly"),
        ("PGDATESTYLE", "German, DMY"),
        ("PGTZ", "default"),
    ];
    let mut command = database.command("diff wanted.csv #s -k name --json");
    assert_eq!(run(command.envs(variables)).counts(), [0; 3]);
    read(&database, &database.url, &[("PGTZ", "Nowhere")]).assert_refused(&["Nowhere"]);

    // Channel binding needs TLS, so it shows whether TLS was used.
    let url = format!("{}?channel_binding=require", database.url);
    read(&database, &url, &[("PGREQUIRESSL", "1"), ("PGSSLMODE", "disable")])
        .assert_refused(&["channel binding"]);
    read(&database, &database.url, &[("PGREQUIRESSL", "1"), ("PGSSLROOTCERT", "system")])
        .assert_refused(&["needs sslmode=verify-full"]);
}

#[test]
fn a_service_comes_after_the_url_and_before_the_variables() {
    let database = Database::twins(Postgres, PLAIN, "(1, 'a')", "");
    let [user, password, port, name] = parts(&database.url);
    let service = |heading, name| {
        format!(
            "[{heading}]\n# note\nhost=127.0.0.1\nport={port}\n user={user}\npassword={password}\ndbname={name}\n"
        )
    };
    database.folder.write(".pg_service.conf", service("other", "absent") + &service("dw", name));
    database.folder.write("etc/pg_service.conf", service("dw", "absent") + &service("all", name));
    database.folder.write("broken.conf", format!("[dw]\npassword {password}\n"));
    let with = |url: &str, variable, value| {
        let common = [("PGSYSCONFDIR", "etc"), ("PGDATABASE", "absent"), (variable, value)];
        read(&database, url, &common)
    };
    assert_eq!(with("postgresql://", "PGSERVICE", "dw").counts(), [0; 3]);
    assert_eq!(with("postgresql://?service=all", "PGSERVICE", "other").counts(), [0; 3]);
    assert_eq!(with(&format!("postgresql:///{name}"), "PGSERVICE", "other").counts(), [0; 3]);
    with(&database.url, "PGSERVICE", "typo").assert_refused(&["typo"]);
    with("postgresql://?service=dw", "PGSERVICEFILE", "absent.conf")
        .assert_refused(&["absent.conf"]);
    let broken = with("postgresql://?service=dw", "PGSERVICEFILE", "broken.conf");
    broken.assert_refused(&["line 2 of broken.conf"]);
    assert!(!broken.stderr.contains(password));
}

#[test]
fn a_silent_server_is_given_up_and_the_next_is_tried() {
    let (_listener, silent) = silent_server();
    let database = Database::twins(Postgres, PLAIN, "(1, 'a')", "");
    let start = Instant::now();
    for (scheme, parameter) in [("postgresql", "connect_timeout"), ("mysql", "connect-timeout")] {
        read(&database, &format!("{scheme}://u@127.0.0.1:{silent}/d?{parameter}=1"), &[])
            .assert_refused(&["timed out after 1 s", parameter]);
    }
    assert!(start.elapsed() < Duration::from_secs(25));
    let both = database.url.replace('@', &format!("@127.0.0.1:{silent},"));
    assert_eq!(read(&database, &format!("{both}?connect_timeout=3"), &[]).counts(), [0; 3]);
}

#[test]
fn a_revoked_certificate_is_refused() {
    let certificates = from_environment("TABDELTA_TEST_CERTS");
    let database = Database::twins(Postgres, PLAIN, "", "");
    database.folder.write("index", "");
    database.folder.write("lists/.keep", "");
    database.folder.write(
        "ca.conf",
        format!(
            "[ca]\ndefault_ca=it\n[it]\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=1
certificate={certificates}/ca.pem\nprivate_key={certificates}/ca.key"
        ),
    );
    openssl(&database, "ca -config ca.conf -gencrl -out empty.crl");
    openssl(&database, &format!("ca -config ca.conf -revoke {certificates}/server.pem"));
    openssl(&database, "ca -config ca.conf -gencrl -out lists/full.crl");
    openssl(&database, "rehash lists");
    let url = format!("{}?sslmode=verify-ca&sslrootcert={certificates}/ca.pem", database.url);
    let with = |parameter| read(&database, &format!("{url}&{parameter}"), &[]);
    assert_eq!(with("sslcrl=empty.crl").counts(), [0; 3]);
    with("sslcrl=lists/full.crl").assert_refused(&["revoked"]);
    with("sslcrldir=lists").assert_refused(&["revoked"]);
    with("sslcrl=absent.crl").assert_refused(&["absent.crl"]);
    database.folder.write(".postgresql/root.crl", database.folder.read("lists/full.crl"));
    with("").assert_refused(&["revoked"]);
}

#[test]
fn an_encrypted_key_is_opened_with_sslpassword() {
    let database = Database::twins(Postgres, PLAIN, "", "");
    openssl(
        &database,
        "req -x509 -newkey rsa:2048 -subj /CN=me -passout pass:hunter22 -keyout me.key -out me.pem",
    );
    let url = format!("{}?sslmode=require&sslcert=me.pem&sslkey=me.key", database.url);
    assert_eq!(read(&database, &format!("{url}&sslpassword=hunter22"), &[]).counts(), [0; 3]);
    read(&database, &url, &[]).assert_refused(&["sslpassword"]);

    let init = format!("init --from {url}&sslpassword=hunter22 --to sqlite://dw.db -o job.toml");
    assert_eq!(database.run(&init).status, Some(0));
    let job = database.folder.read("job.toml");
    assert!(job.contains("sslpassword=${SOURCE_SSLPASSWORD}") && !job.contains("hunter22"));
}

#[test]
fn mysql_trusts_ssl_ca_alone() {
    let certificates = from_environment("TABDELTA_TEST_CERTS");
    let database = Database::twins(MySql, "id int PRIMARY KEY, v longtext", "", "");
    let [ours, stranger] = ["ca", "stranger"].map(|name| format!("{certificates}/{name}.pem"));
    // The server's own authority stands in for one of the system's.
    let system = [("SSL_CERT_FILE", ours.as_str())];
    for mode in ["REQUIRED", "VERIFY_CA"] {
        read(&database, &format!("{}?ssl-mode={mode}&ssl-ca={stranger}", database.url), &system)
            .assert_refused(&["not trusted"]);
    }
    let url = format!("{}?ssl-ca={ours}", database.url);
    read(&database, &url.replace(parts(&database.url)[1], "wrong"), &[])
        .assert_refused(&["Access denied"]);
    database.sql(&format!(
        "INSERT INTO s SELECT n, repeat(md5(n), 300) FROM {}",
        Database::numbers(500)
    ));
    assert_eq!(database.settle(&format!("--from {url}#s --to {url}#t")), [500, 0, 0]);
}

#[test]
fn mysql_reads_a_row_that_is_larger_than_max_allowed_packet() {
    let half = "repeat('x', @@max_allowed_packet * 0.55)";
    let columns = "id int PRIMARY KEY, a longblob, b longblob";
    let database = Database::twins(MySql, columns, &format!("(1, {half}, {half})"), "");
    assert_eq!(database.run("diff #t #s --json").counts(), [1, 0, 0]);
}

#[test]
fn a_reader_recovers_sqlite_from_a_crashed_writer_or_names_the_journal() {
    for mode in ["DELETE", "WAL"] {
        let database = Database::twins(Sqlite, "id int PRIMARY KEY, v text", "", "");
        database.sql(&format!(
            "PRAGMA journal_mode = {mode}; INSERT INTO s SELECT n, hex(zeroblob(99)) FROM {};
            INSERT INTO t SELECT * FROM s",
            Database::numbers(3000)
        ));
        let mut writer = database.client().spawn().unwrap();
        let script = "PRAGMA cache_size = 5; BEGIN; UPDATE s SET v = 1 || v; SELECT 'ready';";
        writeln!(writer.stdin.as_ref().unwrap(), "{script}").unwrap();
        BufReader::new(writer.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        writer.kill().unwrap();
        writer.wait().unwrap();

        if mode == "DELETE" {
            let allow = |name, mode| {
                fs::set_permissions(database.folder.path(name), fs::Permissions::from_mode(mode))
            };
            allow("", 0o755).and(allow("test.db", 0o444)).unwrap();
            // Root may write any file, and another user may not reach the build's folder.
            let copy = database.folder.path("tabdelta");
            fs::hard_link(BINARY, &copy).or_else(|_| fs::copy(BINARY, &copy).map(drop)).unwrap();
            let mut reader = database.folder.command(copy.to_str().unwrap());
            if rustix::process::geteuid().is_root() {
                reader.uid(65534);
            }
            run(reader.args(["diff", "sqlite://test.db#t", "sqlite://test.db#s"]))
                .assert_refused(&["test.db-journal"]);
            allow("test.db", 0o644).unwrap();
        }
        assert_eq!(database.run("diff #t #s --json").counts(), [0; 3]);
    }
}

#[test]
fn no_form_of_connection_string_is_echoed_with_its_password() {
    let folder = Scratch::with_pair("id\n1\n", "id\n1\n");
    for address in [
        "host=127.0.0.1 user=etl password='a hunter22'",
        "Server=127.0.0.1;Uid=etl;Pwd={a;hunter22}",
        "etl:hunter22@127.0.0.1/main#t",
        "etl/hunter22@127.0.0.1:1/main",
        "jdbc:postgresql://127.0.0.1:1/main?user=etl&password=hunter22",
        "postgresql://127.0.0.1:1/main;password=hunter22#t",
        "postgresql://127.0.0.1:1/main#t?sslpassword=hunter22",
    ] {
        let table = "[tables.t]\nto = 'sqlite://dw.db#t'\nfrom =";
        folder.write("direct.toml", format!("{table} {address:?}"));
        folder.write("named.toml", format!("[connections]\nerp = {address:?}\n{table} 'erp#t'"));
        folder.write("broken.toml", format!("[connections]\nerp = {address}"));
        let with = |arguments: &[&str]| run(folder.command(BINARY).args(arguments));
        with(&["diff", "old.csv", address, "-k", "id"]).assert_refused(&["://"]);
        for arguments in [
            &["diff", "old.csv", address, "-k", "id"][..],
            &["diff", "old.csv", "new.csv", address],
            &["diff", "old.csv", "new.csv", "-k", address],
            &["show", address],
            &["init", "--from", address, "--to", "sqlite://dw.db"],
            &["run", "direct.toml", "--json"],
            &["run", "named.toml", "--json"],
            &["run", "broken.toml"],
        ] {
            let ran = with(arguments);
            let said = ran.stdout + &ran.stderr;
            assert!(ran.status == Some(2) && !said.contains("hunter22"), "{arguments:?}: {said}");
        }
    }
}

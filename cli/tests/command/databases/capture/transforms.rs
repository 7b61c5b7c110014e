//! `--sql`, `--where` and `--check` beside a capture.

use super::{FILE, Pair, all};
use crate::databases::Engine::*;
use crate::support::{Ran, run};

fn sync(pair: &Pair, flags: &[&str]) -> Ran {
    run(pair.source.command(&format!("sync --json {}", pair.arguments)).args(flags))
}

#[track_caller]
fn outcome(pair: &Pair, flags: &[&str]) -> ([u64; 3], bool) {
    let ran = sync(pair, flags);
    (ran.counts(), ran.json()["incremental"] == true)
}

#[test]
fn rows_are_masked_and_filtered_as_they_move() {
    let masking = ["--sql", "SELECT id, v % 10 AS v, at FROM input WHERE v < 100"];
    for (engine, method) in all() {
        let pair = Pair::loaded(engine, method, FILE);
        assert_eq!(outcome(&pair, &masking), ([0, 11, 0], false));
        pair.write("UPDATE s SET v = v + 10, at = NOW WHERE id = 1; UPDATE s SET v = 7, at = NOW WHERE id = 2", &[1, 2]);
        pair.write("UPDATE s SET v = 100, at = NOW WHERE id = 3; DELETE FROM s WHERE id = 4; INSERT INTO s VALUES (21, 500, NOW)", &[3, 4, 21]);
        assert_eq!(outcome(&pair, &masking), ([0, 2, 2], true));
        pair.write("UPDATE s SET v = 5, at = NOW WHERE id = 21", &[21]);
        assert_eq!(outcome(&pair, &masking), ([1, 0, 0], true));
        assert_eq!(outcome(&pair, &["--full-every=1", masking[0], masking[1]]), ([0; 3], false));

        let scope = ["--where", "id < 10", masking[0], masking[1]];
        assert_eq!(outcome(&pair, &scope), ([0; 3], false));
        pair.write(
            "UPDATE s SET v = 3, at = NOW WHERE id IN (5, 15); DELETE FROM s WHERE id IN (6, 16)",
            &[5, 15, 6, 16],
        );
        assert_eq!(outcome(&pair, &scope), ([0, 1, 1], true));
        assert_eq!(outcome(&pair, &masking), ([0, 1, 1], false));
    }
}

#[test]
fn a_failing_row_stops_the_run_or_stays_among_the_rejects() {
    let (pair, check) = (Pair::loaded(Postgres, "log", FILE), "--check=positive=v > 0");
    outcome(&pair, &[check]);
    pair.source.sql("UPDATE s SET v = -v WHERE id = 1; UPDATE s SET v = 9 WHERE id = 2");
    sync(&pair, &[check]).assert_refused(&["fails the check positive"]);
    let rejecting = [check, "--rejects=rejects.csv"];
    assert_eq!(
        [outcome(&pair, &rejecting), outcome(&pair, &rejecting)],
        [([0, 1, 0], false), ([0; 3], false)]
    );
    assert_eq!(
        std::fs::read_to_string(pair.source.folder.path("rejects.csv")).unwrap().lines().count(),
        2
    );
    pair.source.sql("UPDATE s SET v = 9 WHERE id = 1");
    assert_eq!(
        [outcome(&pair, &rejecting), outcome(&pair, &rejecting)],
        [([0, 1, 0], false), ([0; 3], true)]
    );
}

#[test]
fn sql_that_needs_other_rows_or_another_day_is_refused() {
    let pair = Pair::loaded(Sqlite, "trigger", FILE);
    for (flag, why) in [
        ("--sql=SELECT id, sum(v) OVER () AS v FROM input", "joins, groups or limits"),
        ("--sql=SELECT * FROM input LIMIT 5", "joins, groups or limits"),
        (
            "--sql=SELECT * FROM input WHERE v > (SELECT avg(v) FROM input)",
            "joins, groups or limits",
        ),
        ("--sql=SELECT nullif(id, 3) AS id, v FROM input", "the key's column"),
        ("--sql=SELECT v AS id, id AS v FROM input", "the key's column"),
        ("--sql=SELECT * FROM input WHERE random() < 2", "on chance"),
        ("--where=at > current_date", "on the time"),
        ("--check=past=at < now()", "on the time"),
    ] {
        sync(&pair, &[flag]).assert_refused(&[why]);
    }
}

#[test]
fn another_key_encrypts_every_row_again() {
    let pair = Pair::new(
        Sqlite,
        "trigger",
        "CREATE TABLE s (id int PRIMARY KEY, v text); INSERT INTO s VALUES (1, 'a')",
        FILE,
    );
    for (digit, counts) in [("1", [1, 0, 0]), ("1", [0; 3]), ("2", [0, 1, 0])] {
        let mut command = pair.source.command(&format!("sync --json --create {}", pair.arguments));
        command
            .env("TABDELTA_KEY", digit.repeat(128))
            .arg("--sql=SELECT id, encrypt(v) AS v FROM input");
        assert_eq!(run(&mut command).counts(), counts);
    }
}

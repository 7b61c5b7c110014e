//! Every method against concurrent writers, long transactions, rollbacks and kills.

use std::io::Write;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::prelude::*;

use super::{Pair, all, now};
use crate::databases::Engine::{self, *};

const WRITERS: u64 = 3;

/// Each writer has keys of its own, so none waits for another's rows.
fn write(pair: &Pair, writer: u64, is_over: &AtomicBool) {
    let (engine, mut random) = (pair.engine, StdRng::seed_from_u64(writer));
    let mut client = pair.source.client().stdout(Stdio::null()).spawn().unwrap();
    let (mut input, now) = (client.stdin.take().unwrap(), now(engine));
    let begin =
        ["BEGIN", "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN", "BEGIN IMMEDIATE"]
            [engine as usize];
    while !is_over.load(Relaxed) {
        writeln!(input, "{begin};").unwrap();
        for _ in 0..random.random_range(1..4) {
            let ([id, other], value) = (
                [(); 2].map(|()| random.random_range(0..60) * WRITERS + writer),
                random.random::<u16>(),
            );
            let change = match random.random_range(0..4) {
                0 => format!("DELETE FROM s WHERE id = {id}"),
                1 => format!("UPDATE s SET v = {value}, at = {now} WHERE id = {id}"),
                2 => format!(
                    "DELETE FROM s WHERE id = {other}; UPDATE s SET id = {other}, at = {now} WHERE id = {id}"
                ),
                _ => format!(
                    "DELETE FROM s WHERE id = {id}; INSERT INTO s VALUES ({id}, {value}, {now})"
                ),
            };
            writeln!(
                input,
                "{change}; INSERT INTO log (op, id) VALUES ('U', {id}), ('U', {other});"
            )
            .unwrap();
        }
        // In SQLite, a long transaction would only stop the other writers.
        let is_long = writer == 0 && engine != Sqlite && random.random_bool(0.3);
        sleep(Duration::from_millis(if is_long { 1500 } else { random.random_range(0..10) }));
        writeln!(input, "{};", if random.random_bool(0.2) { "ROLLBACK" } else { "COMMIT" })
            .unwrap();
        sleep(Duration::from_millis(30));
    }
    drop(input);
    let ended = client.wait_with_output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
}

/// Stops the writers even if the test fails.
struct End<'a>(&'a AtomicBool);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn survives(engine: Engine) {
    for (_, method) in all().filter(|(own, _)| *own == engine) {
        let target = super::Database::new([MySql, Sqlite, Postgres][engine as usize], "SELECT 1");
        let (pair, is_over) =
            (Pair::loaded(engine, method, &target.table("t")), AtomicBool::new(false));
        let (mut random, flags) = (StdRng::seed_from_u64(7), "--max-deletes 100%");
        std::thread::scope(|scope| {
            let _end = End(&is_over);
            for writer in 0..WRITERS {
                let (pair, is_over) = (&pair, &is_over);
                scope.spawn(move || write(pair, writer, is_over));
            }
            for _ in 0..6 {
                let start = Instant::now();
                pair.sync(flags);
                let mut doomed = pair
                    .source
                    .command(&format!("sync {} {flags}", pair.arguments))
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap();
                sleep(start.elapsed().mul_f64(random.random_range(0.3..1.1)));
                doomed.kill().unwrap();
                doomed.wait().unwrap();
            }
            // A full comparison from here on would hide what the capture has missed.
            pair.sync(flags);
            for _ in 0..8 {
                assert!(pair.sync(flags).1);
            }
        });
        assert!(pair.sync(flags).1);
        pair.assert_same();
    }
}

#[test]
fn postgres_loses_nothing() {
    survives(Postgres);
}

#[test]
fn mysql_loses_nothing() {
    survives(MySql);
}

#[test]
fn sqlite_loses_nothing() {
    survives(Sqlite);
}

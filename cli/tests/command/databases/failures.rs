//! Killed processes, cut connections and rival runs: the table is untouched, and a rerun finishes.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::Engine::*;
use super::{Database, ENGINES, Engine, PLAIN, parts};

fn busy_pair(engine: Engine) -> Database {
    let database = Database::twins(engine, PLAIN, "", "");
    database.sql(&format!(
        "INSERT INTO t SELECT n, 'old' FROM {}; INSERT INTO s SELECT id + 50, v FROM t;
        UPDATE s SET v = 'new' WHERE id < 200; UPDATE s SET v = 'midway' WHERE id = 5000",
        Database::numbers(9000)
    ));
    database
}

/// Passes connections on to the server until `marker` goes by. Then it stalls, and hands over the
/// two sockets.
fn relay(database: &Database, marker: &'static str) -> (String, Receiver<[TcpStream; 2]>) {
    fn pass(mut from: TcpStream, mut to: TcpStream, marker: &str, stalled: Sender<[TcpStream; 2]>) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if buffer[..length].windows(marker.len()).any(|window| window == marker.as_bytes()) {
                return drop(stalled.send([from, to]));
            }
            let _ = to.write_all(&buffer[..length]);
        }
        let _ = to.shutdown(Shutdown::Both);
    }
    let (listener, (stalled, receiver)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let server = format!("127.0.0.1:{}", parts(&database.url)[2]);
    let plain = Database::pick(database.engine, ["sslmode=disable", "ssl-mode=DISABLED", ""]);
    let url = format!(
        "{}?{plain}",
        database.url.replace(&server, &listener.local_addr().unwrap().to_string())
    );
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let sockets = [client, TcpStream::connect(&server).unwrap()];
            for from in 0..2 {
                let ([from, to], stalled) =
                    ([from, 1 - from].map(|at| sockets[at].try_clone().unwrap()), stalled.clone());
                to.set_nodelay(true).unwrap();
                thread::spawn(move || pass(from, to, marker, stalled));
            }
        }
    });
    (url, receiver)
}

#[test]
fn a_cut_connection_or_a_kill_during_the_read_or_the_load_changes_nothing() {
    for engine in [Postgres, MySql] {
        let database = busy_pair(engine);
        let before = database.rows("t");
        // In the middle of the source's rows, and after the deletes and updates.
        for (marker, kills) in
            [("midway", false), ("midway", true), (") SELECT s.", false), (") SELECT s.", true)]
        {
            let (url, stalled) = relay(&database, marker);
            let mut sync = database
                .command(&format!("sync --from {url}#s --to {url}#t"))
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            let sockets = stalled.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
            if kills {
                sync.kill().unwrap();
            }
            sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
            assert_eq!(sync.wait().unwrap().code(), (!kills).then_some(2));
            assert!(database.rows("t") == before, "{engine:?} changed at {marker:?}");
        }
        assert_eq!(database.sync(""), [50, 150, 50]);
    }
}

#[test]
fn a_signal_during_a_sqlite_load_changes_nothing() {
    let database = busy_pair(Sqlite);
    let before = database.rows("t");
    database.sql(
        "CREATE TRIGGER slow BEFORE INSERT ON t BEGIN SELECT count(*) FROM t a, t b, t c; END",
    );
    for (signal, status) in [("INT", Some(130)), ("KILL", None)] {
        let journal = database.folder.path("test.db-journal");
        let _ = std::fs::remove_file(&journal);
        let mut sync =
            database.command("sync --from #s --to #t").stderr(Stdio::null()).spawn().unwrap();
        while !journal.exists() && sync.try_wait().unwrap().is_none() {
            thread::yield_now();
        }
        database
            .folder
            .command("sh")
            .args(["-c", &format!("kill -s {signal} {}", sync.id())])
            .status()
            .unwrap();
        assert_eq!(sync.wait().unwrap().code(), status);
        assert!(database.rows("t") == before);
    }
    database.sql("DROP TRIGGER slow");
    assert_eq!(database.sync(""), [50, 150, 50]);
}

#[test]
fn rival_syncs_take_turns() {
    for database in ENGINES.map(busy_pair) {
        let sync = || database.run("sync --from #s --to #t --json").counts();
        let mut counts = thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(sync)).map(|run| run.join().unwrap())
        });
        counts.sort();
        assert_eq!(counts, [[0; 3], [0; 3], [50, 150, 50]]);
    }
}

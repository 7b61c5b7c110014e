"""Measure how far a job of 100 tables lags behind a busy source, and take it through restarts.

The servers are those of scripts/with-servers, which bench/run starts. The target is in PostgreSQL.
"""

import argparse
import json
import os
import signal
import subprocess
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from statistics import median
from typing import Any
from urllib.parse import urlsplit

import psycopg
import pymysql

from race import TABDELTA

TABLES, ROWS, ROWS_AT_ONCE = 100, 10_000, 10
SERVERS = {"pg": os.environ["TABDELTA_TEST_PG"], "mysql": os.environ["TABDELTA_TEST_MYSQL"]}
# The signals that make each shut down in order, without waiting for its clients.
SHUTDOWN = {"pg": signal.SIGINT, "mysql": signal.SIGTERM}
READERS = {
    "pg": "SELECT count(*) FROM pg_replication_slots",
    "mysql": "SELECT count(*) FROM information_schema.processlist WHERE command = 'Binlog Dump'",
}


class Database:
    """A connection that outlasts its server's restarts."""

    def __init__(self, server: str, name: str) -> None:
        self.server, self.url = server, f"{SERVERS[server].rpartition('/')[0]}/{name}"
        self.connection: Any = None

    def connect(self) -> Any:  # noqa: ANN401 (the drivers share no type)
        if self.server == "pg":
            return psycopg.connect(self.url, autocommit=True)
        url = urlsplit(self.url)
        login = {"user": url.username, "password": url.password, "database": url.path[1:]}
        return pymysql.connect(host=url.hostname, port=url.port or 0, autocommit=True, **login)  # type: ignore[call-overload]

    def run(self, sql: str) -> list[Any]:
        deadline = time.monotonic() + 60
        while True:
            try:
                self.connection = self.connection or self.connect()
                cursor = self.connection.cursor()
                cursor.execute(sql)
                return list(cursor.fetchall()) if cursor.description else []
            except (psycopg.OperationalError, pymysql.OperationalError):
                if time.monotonic() > deadline:
                    raise
                self.connection = None
                time.sleep(0.1)


def make(server: str, name: str) -> Database:
    Database(server, urlsplit(SERVERS[server]).path[1:]).run(f"CREATE DATABASE {name}")
    return Database(server, name)


class Traffic:
    """Updates random rows. Each statement also sets its table's row 0, whose arrival shows its lag."""

    def __init__(self, source: Database, target: Database, rate: int) -> None:
        self.source, self.target, self.rate = source, target, rate
        self.rng, self.version = Random(1), 0
        self.unseen: list[deque[tuple[int, float]]] = [deque() for _ in range(TABLES)]

    def write(self, busy: int, seconds: float) -> float:
        """Returns the rows that it changed in a second."""
        start, count = time.monotonic(), int(seconds * self.rate / ROWS_AT_ONCE)
        for done in range(count):
            time.sleep(max(0, start + done * ROWS_AT_ONCE / self.rate - time.monotonic()))
            table, self.version = self.rng.randrange(busy), self.version + 1
            keys = ", ".join(map(str, self.rng.sample(range(1, ROWS), ROWS_AT_ONCE - 1)))
            self.source.run(f"UPDATE t{table} SET version = {self.version} WHERE id IN (0, {keys})")
            self.unseen[table].append((self.version, time.monotonic()))
        return count * ROWS_AT_ONCE / (time.monotonic() - start)

    def run(self, busy: int, seconds: float) -> tuple[float, list[float]]:
        """The rate, and the seconds after which each statement was seen in the target."""
        probe = " UNION ALL ".join(f"SELECT {at}, version FROM t{at} WHERE id = 0" for at in range(busy))
        lags, deadline = [], time.monotonic() + seconds + 300
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(self.write, busy, seconds)
            while not writing.done() or any(self.unseen):
                if time.monotonic() > deadline:
                    raise SystemExit("the target never caught up")
                time.sleep(0.05)
                for table, version in self.target.run(probe):
                    while self.unseen[table] and self.unseen[table][0][0] <= version:
                        lags.append(time.monotonic() - self.unseen[table].popleft()[1])
        return writing.result(), lags


def restart(server: str) -> None:
    pid = Path(os.environ["TABDELTA_TEST_CERTS"], f"{server}.pid").read_text()
    os.kill(int(pid), SHUTDOWN[server])


def follow(server: str, args: argparse.Namespace) -> None:
    source, target = make(server, "shop"), make("pg", f"from_{server}")
    rows = ", ".join(f"({key}, 0, 'customer {key}', {key}.50)" for key in range(ROWS))
    for table in range(TABLES):
        source.run(
            f"CREATE TABLE t{table} (id int PRIMARY KEY, version int, name text, total decimal(12, 2))"
        )
        source.run(f"INSERT INTO t{table} VALUES {rows}")
    job, journal = args.dir / f"{server}.toml", args.dir / f"{server}.jsonl"
    job.write_text(
        f'[tables.all]\nfrom = "{source.url}#*"\nto = "{target.url}#*"\ncapture = "log"\ncreate = true\n'
    )
    for command in (["capture", "install"], ["run"]):
        subprocess.run([TABDELTA, *command, job], check=True, stdout=subprocess.DEVNULL)
    with journal.open("w") as output, journal.with_suffix(".errors").open("w") as errors:
        command = [TABDELTA, "run", str(job), "--follow", args.interval, "--json"]
        follower = subprocess.Popen(command, stdout=output, stderr=errors)
    try:
        traffic = Traffic(source, target, args.rate)
        # The first round checks every table.
        while not journal.stat().st_size and follower.poll() is None:
            time.sleep(0.1)
        for busy in args.busy:
            rate, lags = traffic.run(busy, args.seconds)
            lag = f"median lag {median(lags):5.2f} s, longest {max(lags):5.2f} s"
            print(f"{server:6}{busy:4} tables busy, {rate:5.0f} rows/s: {lag}", flush=True)
        readers, watcher = 0, Database(server, "shop")
        with ThreadPoolExecutor(1) as pool:
            for _ in range(args.restarts):
                running = pool.submit(traffic.run, args.busy[0], 6)
                for _ in range(20):
                    readers = max(readers, watcher.run(READERS[server])[0][0])
                    time.sleep(0.1)
                restart(server)
                running.result()
    finally:
        follower.terminate()
    if follower.wait() != 0:
        raise SystemExit(f"the follower ended with status {follower.returncode}")
    for table in range(TABLES):
        if source.run(f"SELECT * FROM t{table} ORDER BY id") != target.run(
            f"SELECT * FROM t{table} ORDER BY id"
        ):
            raise SystemExit(f"tabdelta is wrong about t{table}")
    loads = [table for line in journal.open() for table in json.loads(line).get("tables", [])]
    in_full = sum("every row" in " ".join(table.get("notes", [])) for table in loads)
    print(
        f"{server:6}equal after {args.restarts} restarts, with {in_full} full comparisons and {readers} of the log's readers at most"
    )
    subprocess.run([TABDELTA, "capture", "remove", job], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--sources", nargs="+", choices=SERVERS, default=list(SERVERS))
    parser.add_argument(
        "--busy", nargs="+", type=int, default=[10, 30, 100], help="how many tables are written"
    )
    parser.add_argument("--rate", type=int, default=1000, help="changed rows a second")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--interval", default="200ms")
    parser.add_argument("--restarts", type=int, default=3)
    args = parser.parse_args()
    args.dir.mkdir(parents=True, exist_ok=True)
    for server in args.sources:
        follow(server, args)


if __name__ == "__main__":
    main()

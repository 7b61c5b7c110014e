"""MySQL and MariaDB."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import pymysql
from pymysql.constants import ER, FIELD_TYPE

from ..values import Snapshot, in_order, spell
from .base import STALL, Backend, Change, Site, snapshot, wait_until


def connect(database: str | None = None) -> Any:  # noqa: ANN401
    url = urlsplit(os.environ["TABDELTA_TEST_MYSQL"])
    return pymysql.connect(
        host=url.hostname,
        port=url.port or 3306,
        user=url.username,
        password=url.password or "",
        database=database,
        autocommit=True,
    )


class MySql(Backend):
    has_transactional_ddl = False
    has_partial_indexes = False
    types = Backend.types | {
        "text": "varchar(40) COLLATE utf8mb4_bin",
        "caseless": "varchar(40) COLLATE utf8mb4_general_ci",
        "time": "datetime(6)",
        "instant": "timestamp(6) NULL",
        "surrogate": "integer AUTO_INCREMENT PRIMARY KEY",
    }
    local_hour = "hour(from_unixtime(1704110400))"

    @classmethod
    @contextmanager
    def server(cls, prefix: str) -> Iterator[None]:
        with connect() as connection, connection.cursor() as admin:
            admin.execute("SELECT @@global.time_zone")
            zone = admin.fetchone()
            # A database has no zone of its own here.
            admin.execute("SET GLOBAL time_zone = 'Europe/Oslo'")
            try:
                yield
            finally:
                admin.execute("SET GLOBAL time_zone = %s", zone)
                admin.execute(f"SHOW DATABASES LIKE '{prefix}\\_%'")
                for (database,) in admin.fetchall():
                    admin.execute(f"DROP DATABASE {database}")

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        with connect() as connection:
            connection.cursor().execute(f"CREATE DATABASE {site.database}")

    def url(self) -> str:
        return (
            f"{os.environ['TABDELTA_TEST_MYSQL'].rpartition('/')[0]}/{self.site.database}?ssl-mode=DISABLED"
        )

    def connect(self, role: str) -> Any:  # noqa: ANN401
        connection = connect(self.site.database)
        cursor = connection.cursor()
        cursor.execute(f"SET lock_wait_timeout = {STALL}, innodb_lock_wait_timeout = {STALL}")
        # Only UTC can name both instants of the hour that the clocks show twice.
        if role != "judge":
            cursor.execute("SET time_zone = '+00:00'")
        return connection

    def tables(self) -> list[str]:
        return self.first_column("SHOW FULL TABLES WHERE table_type = 'BASE TABLE'")

    def reset(self) -> None:
        found = self.execute("SHOW FULL TABLES").fetchall()
        drops = [f"DROP {'VIEW' if kind == 'VIEW' else 'TABLE'} {name}" for name, kind in found]
        self.run(self.unordered(drops))

    def is_lock_error(self, error: Exception) -> bool:
        return error.args[0] in (ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK)

    def quote(self, name: str) -> str:
        return f"`{name}`"

    def literal(self, value: str | None) -> str:
        return super().literal(value and value.removesuffix("+00:00").replace("\\", "\\\\"))

    def read(self, table: str, role: str = "judge") -> Snapshot:
        cursor = self.execute(f"SELECT * FROM {table}", role)
        instants = [column[0] for column in cursor.description if column[1] == FIELD_TYPE.TIMESTAMP]
        if not instants:
            return snapshot(cursor)
        columns = [f"unix_timestamp({c}) AS {c}" if c in instants else c for c, *_ in cursor.description]
        found = snapshot(self.execute(f"SELECT {', '.join(columns)} FROM {table}", role))
        for row in found.rows:
            row |= {c: spell(datetime.fromtimestamp(float(row[c]), UTC)) for c in instants if c in row}
        return Snapshot(found.columns, in_order(found.rows))

    def lock(self, tables: list[str]) -> list[str]:
        return ["SET autocommit = 0", f"LOCK TABLES {', '.join(f'{table} WRITE' for table in tables)}"]

    def end(self, role: str, commit: bool) -> None:
        super().end(role, commit)
        if role == "holder":
            self.run(["UNLOCK TABLES", "SET autocommit = 1"], role)

    def hold(self, change: Change, locked: list[str]) -> Callable[[bool], None]:
        """DDL can't be left open. It waits behind a lock instead, and overtakes the readers there."""
        if not change.is_ddl:
            return super().hold(change, locked)
        self.run(change.preparation)
        self.run(self.lock(locked), "holder")

        def release(commit: bool) -> None:
            thread = self.connections["application"].thread_id()
            waiting = (
                f"SELECT id FROM information_schema.processlist WHERE id = {thread} AND state LIKE 'Wait%'"
            )
            with ThreadPoolExecutor(1) as pool:
                done = pool.submit(self.run, change.statements if commit else [])
                wait_until(lambda: done.done() or self.first_column(waiting), 1)
                self.end("holder", commit)
                done.result()

        self.execute("DO 0")
        return release

    def copy(self, table: str, name: str) -> list[str]:
        return [f"CREATE TABLE {name} LIKE {table}", f"INSERT INTO {name} SELECT * FROM {table}"]

    def swap(self, table: str, shadow: str, old: str) -> list[str]:
        return [f"RENAME TABLE {table} TO {old}, {shadow} TO {table}"]

    def unordered(self, statements: list[str]) -> list[str]:
        return ["SET foreign_key_checks = 0", *statements, "SET foreign_key_checks = 1"]

    def retype(self, table: str, column: str, kind: str) -> list[str]:
        return [f"ALTER TABLE {table} MODIFY {column} {self.types[kind]}"]

    def partitions(self, table: str, bounds: list[int]) -> tuple[str, list[str]]:
        parts = [f"PARTITION p{number} VALUES LESS THAN ({high})" for number, high in enumerate(bounds[1:])]
        return f"PARTITION BY RANGE (id) ({', '.join(parts)})", []

    def exchange_partition(self, table: str, number: int, bounds: list[int], other: str) -> list[str]:
        return [f"ALTER TABLE {table} EXCHANGE PARTITION p{number} WITH TABLE {other}"]

    def cutting_trigger(self, table: str, length: int) -> list[str]:
        cut = f"ON {table} FOR EACH ROW SET NEW.name = left(NEW.name, {length})"
        return [f"CREATE TRIGGER cut_{event} BEFORE {event} {cut}" for event in ("insert", "update")]

    def noting_trigger(self, table: str, names: str) -> list[str]:
        note = f"INSERT INTO {names} VALUES (coalesce(NEW.name, '')) ON DUPLICATE KEY UPDATE name = name"
        return [f"CREATE TRIGGER note AFTER INSERT ON {table} FOR EACH ROW {note}"]

    def strangers(self, condition: str) -> list[str]:
        ours = ", ".join(["connection_id()", *(str(c.thread_id()) for c in self.connections.values())])
        return self.first_column(
            f"""SELECT concat_ws(' ', id, state, info) FROM information_schema.processlist
            WHERE db = database() AND id NOT IN ({ours}) AND {condition}"""
        )

    def is_run_waiting(self) -> bool:
        # A wait for a row has no state of its own, but our tables are too small to take long otherwise.
        return bool(self.strangers("info IS NOT NULL AND (state LIKE 'Waiting for%lock' OR time >= 1)"))

    def leftover_locks(self) -> list[str]:
        return self.strangers("true")

    def recover(self) -> None:
        super().recover()
        wait_until(lambda: not self.leftover_locks(), STALL)

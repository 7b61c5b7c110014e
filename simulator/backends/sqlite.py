"""SQLite, with a rollback journal or a write-ahead log."""

import sqlite3
from pathlib import Path
from typing import ClassVar

from .base import STALL, Backend

# Without it, ALTER TABLE goes by the columns that its own connection last saw.
REFRESH = "SELECT 1 FROM sqlite_master WHERE false"


class Sqlite(Backend):
    has_row_locks = False
    has_partitions = False
    copies_have_keys = False
    captures: ClassVar[tuple[str, ...]] = ("timestamp", "log-table", "trigger")
    now = "(strftime('%Y-%m-%d %H:%M:%f+00:00'))"
    # Nothing shows who waits for the file.
    patience = 0.3
    types = Backend.types | {
        "float": "REAL",
        "text": "TEXT",
        "caseless": "TEXT COLLATE NOCASE",
        "time": "DATETIME",
        "instant": "TIMESTAMPTZ",
        "surrogate": "INTEGER PRIMARY KEY AUTOINCREMENT",
    }

    @property
    def path(self) -> Path:
        return self.site.folder / f"{type(self).__name__.lower()}{self.site.variant}.db"

    def url(self) -> str:
        return f"sqlite://{self.path}"

    def connect(self, role: str) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=STALL, isolation_level=None, cached_statements=0)
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF")
        return connection

    def tables(self) -> list[str]:
        return self.first_column("SELECT name FROM sqlite_master WHERE type = 'table'")

    def reset(self) -> None:
        self.recover()
        for file in self.site.folder.glob(f"{self.path.name}*"):
            file.unlink()
        self.execute(f"PRAGMA journal_mode = {'WAL' if self.site.variant else 'DELETE'}").fetchall()

    def is_lock_error(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.Error) and error.sqlite_errorname.startswith("SQLITE_BUSY")

    def begin(self, role: str) -> None:
        self.run(["BEGIN IMMEDIATE", REFRESH], role)

    def lock(self, tables: list[str]) -> list[str]:
        return ["BEGIN EXCLUSIVE", REFRESH]

    def copy(self, table: str, name: str) -> list[str]:
        return [f"CREATE TABLE {name} AS SELECT * FROM {table}"]

    def unwatched(self, table: str, statements: list[str]) -> list[str]:
        listed = f"SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = '{table}'"
        triggers = dict(self.execute(listed, "judge").fetchall())
        return [*(f"DROP TRIGGER {name}" for name in triggers), *statements, *triggers.values()]

    def restart(self, table: str) -> list[str]:
        return [f"DELETE FROM {table}", f"DELETE FROM sqlite_sequence WHERE name = '{table}'"]

    def cutting_trigger(self, table: str, length: int) -> list[str]:
        cut = f"""ON {table} WHEN length(NEW.name) > {length}
            BEGIN UPDATE {table} SET name = substr(name, 1, {length}) WHERE rowid = NEW.rowid; END"""
        return [f"CREATE TRIGGER cut_{event} AFTER {event} {cut}" for event in ("insert", "update")]

    def noting_trigger(self, table: str, names: str) -> list[str]:
        note = f"INSERT OR IGNORE INTO {names} VALUES (coalesce(NEW.name, ''))"
        return [f"CREATE TRIGGER note AFTER INSERT ON {table} BEGIN {note}; END"]

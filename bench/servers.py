"""The databases that benchmarks run on, each driven by its own client.

TABDELTA_TEST_PG and TABDELTA_TEST_MYSQL are the URLs of throwaway databases, which bench/run starts.
"""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

POSTGRES = os.environ["TABDELTA_TEST_PG"]


@dataclass(frozen=True)
class Server:
    name: str
    url: str
    #: Takes a script on its standard input, and stops at the first error.
    client: list[str]
    #: The client's own ways to fill {table} from a CSV {file}, and to print {table}.
    load: str
    dump: str

    def run(self, *scripts: str) -> None:
        """Runs them side by side."""
        running = [
            subprocess.Popen(self.client, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
            for _ in scripts
        ]
        for process, script in zip(running, scripts, strict=True):
            assert process.stdin
            process.stdin.write(script + "\n")
            process.stdin.close()
        if {process.wait() for process in running} != {0}:
            raise RuntimeError(f"{self.name} failed")

    def drop(self, table: str) -> None:
        self.run(f"DROP TABLE IF EXISTS {table};")

    def fill(self, table: str, columns: str, file: Path) -> None:
        self.run(f"CREATE TABLE {table} ({columns});\n" + self.load.format(table=table, file=file))


def postgres() -> Server:
    return Server(
        "PostgreSQL",
        POSTGRES,
        ["env", "PGOPTIONS=--client-min-messages=error", "psql", POSTGRES, "-Xq", "-v", "ON_ERROR_STOP=1"],
        "\\copy {table} FROM '{file}' (FORMAT csv, HEADER)",
        "COPY {table} TO STDOUT (FORMAT binary);",
    )


def mariadb() -> Server:
    url = os.environ["TABDELTA_TEST_MYSQL"]
    at = urlsplit(url)
    os.environ["MYSQL_PWD"] = at.password or ""
    login = [f"--host={at.hostname}", f"--port={at.port}", f"--user={at.username}", at.path[1:]]
    return Server(
        "MariaDB",
        url,
        ["mariadb", "--no-defaults", "--local-infile", "--quick", *login],
        "LOAD DATA LOCAL INFILE '{file}' INTO TABLE {table} "
        "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES;",
        "SELECT * FROM {table};",
    )


def sqlite(file: Path) -> Server:
    return Server(
        "SQLite",
        f"sqlite://{file}",
        ["sqlite3", "-bail", str(file)],
        ".import --csv --skip 1 '{file}' {table}",
        "SELECT * FROM {table};",
    )

"""Rows in one spelling, so that those of different servers can be compared."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

# NULLs are left out, so a column that holds nothing makes no difference.
Row = dict[str, str]

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-][\d:]+)?")


@dataclass
class Snapshot:
    """What one SELECT found in a table. A missing table has no columns."""

    columns: list[str]
    rows: list[Row]


# The tables of one side at one moment, by name.
State = dict[str, Snapshot]


class Fault(Exception):
    """A broken rule. Faults are tallied by `kind`."""

    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(f"{kind}: {detail}" if detail else kind)
        self.kind = kind


def spell(value: object) -> str:
    """Text stays as it is, so that '02134' differs from 2134, unless it is SQLite's form of a time."""
    if isinstance(value, str) and TIMESTAMP.fullmatch(value):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return str(value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float | Decimal):
        return f"{Decimal(str(value)).normalize():f}"
    return str(value)


def in_order(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (len(row.get("id", "")), row.get("id", ""), sorted(row.items())))


def without(row: Row, *columns: str) -> Row:
    return {column: value for column, value in row.items() if column not in columns}

"""A table as the streams that can be had of it without a copy."""

import sys
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from ._options import Table

#: A frame of a library that this package does not depend on.
Frame: TypeAlias = Any

#: With smaller pieces than this, a copy is quicker.
FEWEST_ROWS = 1000


def pieces(table: Table) -> list[Table]:
    # A library that has not been imported can't have made the table.
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(table, pandas.DataFrame):
        return [_with_named_index(table)]
    if polars and isinstance(table, polars.DataFrame):
        return _by_chunk(table)
    return [table]


def _with_named_index(frame: Frame) -> Frame:
    """pandas exports an index as a column unless its values are evenly spaced, whatever its name."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(level=named) if named else frame).reset_index(drop=True)


def _by_chunk(table: Frame) -> list[Table]:
    """Polars copies a frame into one chunk to export it, but not a slice that lies within a chunk."""
    ends = sorted({0, *(end for column in table.get_columns() for end in accumulate(column.chunk_lengths()))})
    if not 1 < len(ends) <= table.height // FEWEST_ROWS:
        return [table]
    return [table.slice(start, end - start) for start, end in pairwise(ends)]

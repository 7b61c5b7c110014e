"""A table as the streams that can be had of it without a copy."""

import sys
from itertools import accumulate, pairwise

from ._options import Table

#: With smaller pieces than this, a copy is quicker.
FEWEST_ROWS = 1000


def pieces(table: Table) -> list[Table]:
    """Polars copies a frame into one chunk to export it, but not a slice that lies within a chunk."""
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(table, polars.DataFrame):
        return [table]
    ends = sorted({0, *(end for column in table.get_columns() for end in accumulate(column.chunk_lengths()))})
    if not 1 < len(ends) <= table.height // FEWEST_ROWS:
        return [table]
    return [table.slice(start, end - start) for start, end in pairwise(ends)]

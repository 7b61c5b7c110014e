"""Changes to a source that its capture gets no event for, and that leave the table looking as it did."""

from .backends.base import Change
from .rows import BOUNDS
from .source import Source


def choose(source: Source) -> Change | None:
    plan, backend, rng = source.plan, source.backend, source.rng
    row = rng.choice(source.read().rows) | {"name": f"unseen {rng.randrange(1000)}"}
    assignment = f"name = {backend.literal(row['name'])}"
    is_rigid = plan.has_partitions and not backend.has_transactional_ddl
    choices: dict[str, list[str] | None] = {}
    if not is_rigid:
        there, back = (f"ALTER TABLE s RENAME COLUMN {names}" for names in ("id TO away", "away TO id"))
        choices["is written while its key has another name"] = [
            there,
            source.update(row, key="away"),
            *source.noted([row]),
            back,
        ]
    if "extra" in source.kinds and not is_rigid:
        choices["loses the column extra and gains it again"] = [
            "ALTER TABLE s DROP COLUMN extra",
            "ALTER TABLE s ADD extra integer",
        ]
    if plan.has_partitions:
        choices["is written while a partition is away"] = backend.detached("s", BOUNDS, assignment)
    if plan.capture == "trigger":
        choices["is written without its triggers"] = backend.unwatched("s", [source.update(row)])
    if plan.capture == "log-table":
        refill = [
            source.update(row),
            *source.noted([row]),
            *source.noted([row | {"id": source.maker.key(0)}] * 99),
        ]
        choices["has its log table emptied and refilled"] = backend.restart("s_log") + refill
    possible = [Change(name, statements, is_ddl=True) for name, statements in choices.items() if statements]
    return rng.choice(possible) if possible else None

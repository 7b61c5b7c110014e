"""What happens while a run is under way. Each function starts the run, and sees it to its end."""

import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from .backends.base import STALL, Backend, Change, Rejected, wait_until
from .methods import Load, Method
from .process import Process
from .values import Fault, State

# A run that takes longer than these is only waiting.
MOST_WRITES = 60


@dataclass
class Scene:
    """A load, and what the judge must know about the time around it."""

    rng: Random
    load: Load
    method: Method
    log: Callable[[str], None]
    # Every state that the source had during the load.
    sources: list[State]
    # The target, with all that others committed before the load could.
    before: State
    # How long the last undisturbed run took.
    usual_seconds: float
    # Why the run may fail although the load is legitimate.
    excuses: list[str] = field(default_factory=list)

    def source_change(self, is_racing: bool) -> Change:
        # DDL that takes two tables' locks could deadlock with any reader of both.
        may_be_ddl = not (is_racing and self.load.plan.lines)
        return self.load.source.change(may_add_column=not self.method.is_replay, may_be_ddl=may_be_ddl)

    def commit_to_source(self, change: Change) -> None:
        source = self.load.source
        self.log(f"meanwhile the source {change.description}")
        source.backend.commit(change)
        self.sources.append(source.state())
        if not source.backend.is_database:
            self.excuses.append("a file changed while it was read")


Start = Callable[[], Process]


def await_waiting(scene: Scene, process: Process, backend: Backend) -> bool:
    """Whether the run is still there, once it waits for a lock or has had the time to."""
    wait_until(
        lambda: process.status is not None or "waiting" in process.output.lower() or backend.is_run_waiting(),
        backend.patience,
    )
    scene.log("the run waits" if process.status is None else "the run did not wait")
    return process.status is None


def await_unlocked(backend: Backend, kind: str) -> None:
    if not wait_until(lambda: not backend.leftover_locks(), STALL):
        raise Fault(kind, "; ".join(backend.leftover_locks()))


def kill(scene: Scene, process: Process, number: signal.Signals) -> None:
    scene.log(f"the run gets {number.name}")
    scene.excuses.append("it was killed")
    process.send(number)
    if not process.ends_within(STALL):
        raise Fault(f"the run outlasts {number.name}")


def any_signal(rng: Random) -> signal.Signals:
    return rng.choice([signal.SIGKILL, signal.SIGTERM])


def nothing(scene: Scene, start: Start) -> None:
    start().finish()


def kill_at_random(scene: Scene, start: Start) -> None:
    # The commit comes late in a run.
    share, number = scene.rng.triangular(0, 1.1, 0.9), any_signal(scene.rng)
    process = start()
    if not process.ends_within(share * scene.usual_seconds):
        kill(scene, process, number)


def race_on_source(scene: Scene, start: Start) -> None:
    change, share = scene.source_change(is_racing=True), scene.rng.random()
    process = start()
    process.ends_within(share * scene.usual_seconds)
    scene.commit_to_source(change)
    process.finish()


def write_throughout(scene: Scene, start: Start) -> None:
    """The application commits one transaction after another, from before the run until after it."""
    source, rng, process = scene.load.source, scene.rng, start()
    last = rng.randrange(2, 12) if rng.random() < 0.15 else None
    own, source.rng, source.maker.rng = source.rng, rng, rng
    try:
        for count in range(MOST_WRITES):
            if count == last and process.status is None:
                kill(scene, process, any_signal(rng))
            scene.commit_to_source(source.write())
            if process.ends_within(rng.random() * scene.usual_seconds / 4):
                break
    finally:
        source.rng = source.maker.rng = own
    process.finish()


def hold_source(scene: Scene, start: Start) -> None:
    source, rng = scene.load.source, scene.rng
    change = scene.source_change(is_racing=False)
    is_locked = rng.random() < 0.5 or (change.is_ddl and not source.backend.has_transactional_ddl)
    number = any_signal(rng) if rng.random() < 0.12 else None
    scene.log(f"in an open transaction{' with a lock' * is_locked}, the source {change.description}")
    release = source.backend.hold(change, source.tables if is_locked else [])
    process = start()
    if await_waiting(scene, process, source.backend) and number:
        kill(scene, process, number)
        await_unlocked(source.backend, "a lock request outlives the run")
    could_be_seen = process.status is None
    scene.log("the transaction commits")
    release(True)
    if could_be_seen:
        scene.sources.append(source.state())
    process.finish()


def while_waiting(scene: Scene, process: Process, probe: str | None) -> None:
    """One of the things that can happen while a run waits for its target."""
    backend, rng = scene.load.target.backend, scene.rng
    choices = (
        ["nothing", "kill", "source"] + ["source"] * 3 * bool(scene.load.plan.lines) + ["write"] * bool(probe)
    )
    choice, number = rng.choice(choices), any_signal(rng)
    if not await_waiting(scene, process, backend):
        return
    if choice == "kill":
        kill(scene, process, number)
        await_unlocked(backend, "a lock request outlives the run")
    elif choice == "write" and probe:
        scene.log("meanwhile the application writes another row of the target")
        backend.execute(probe)
    # The open transaction itself keeps writers out of a file that holds both tables.
    elif choice == "source" and (backend.has_row_locks or backend is not scene.load.source.backend):
        scene.commit_to_source(scene.source_change(is_racing=True))


def hold_target_row(scene: Scene, start: Start) -> None:
    """A transaction has edited a column of the target's own, in a row that the load should want too."""
    target, plan = scene.load.target, scene.load.plan
    wanted = {plan.identity(row): row for row in scene.sources[0]["t"].rows}
    live = [row for row in scene.before["t"].rows if plan.is_live(row)]
    if len(live) < 2:
        return nothing(scene, start)
    compared = ("name", "qty", "price", "seat")
    live.sort(key=lambda row: all(wanted.get(plan.identity(row), {}).get(c) == row.get(c) for c in compared))
    other, held = live[:2] if scene.rng.random() < 0.5 else live[1::-1]
    change = target.note(held)
    scene.log(f"in an open transaction, the target {change.description}")
    release = target.backend.hold(change, [])
    scene.before = target.state("holder")
    if scene.method.is_replay:
        scene.excuses.append("the table no longer holds the change set's old row")
    process = start()
    probe = f"UPDATE t SET note = note WHERE {target.where(other)}"
    while_waiting(scene, process, probe if target.backend.has_row_locks else None)
    scene.log("the transaction commits")
    release(True)
    process.finish()


def lock_target(scene: Scene, start: Start) -> None:
    """The target changes under a lock that keeps readers out, so the run can only see the result."""
    target = scene.load.target
    choices = target.interventions()
    choices += [target.swap] * (target.can_be_swapped and target.backend.has_transactional_ddl)
    if not choices:
        return nothing(scene, start)
    change = scene.rng.choice(choices)()
    backups = [f"backup_{table}" for table in target.backed_up]
    try:
        release = target.backend.hold(change, sorted({*target.tables, *target.backed_up}) + backups)
    except Rejected:
        return nothing(scene, start)
    scene.log(f"in an open transaction with a lock, the target {change.description}")
    changed = target.state("holder")
    process = start()
    while_waiting(scene, process, None)
    commit = process.status is None
    scene.log("the transaction commits" if commit else "the transaction rolls back")
    release(commit)
    if commit:
        scene.before = changed
    process.finish()


Interference = Callable[[Scene, Start], None]


def choose(scene: Scene, count: int) -> list[Interference]:
    """One for each of a method's commands, of which at most one is disturbed."""
    load, chosen = scene.load, list[Interference]([nothing] * count)
    first: list[Interference] = [race_on_source, *[hold_source] * 3 * load.source.backend.is_database]
    first += [write_throughout] * (14 if load.plan.capture else 0)
    last: list[Interference] = [*[nothing] * 5, *[kill_at_random] * 2]
    if not load.plan.is_created:
        last += [hold_target_row] * (6 if load.plan.lines else 2)
    if scene.before["t"].columns and not scene.method.is_replay:
        last += [lock_target]
    index, interference = scene.rng.choice([(0, one) for one in first] + [(-1, one) for one in last])
    chosen[index] = interference
    return chosen

"""`qmon age`"""

import json
import sys
from collections.abc import Sequence

import typer
from rich.table import Table
from rich.text import Text

from ..durations import format_duration
from ..errors import QmonError
from ..operations.ages import QueueState
from ..settings import Settings
from ..text import printable
from .options import CANNOT_ANSWER, AsJson, observe, opened, with_settings
from .output import console, left, print_json, right, table, text

_VERDICT_STYLES = {"healthy": "green", "late": "bold red", "unknown": "yellow"}


@with_settings
def age(settings: Settings, as_json: AsJson = False) -> None:
    """Show how long each queue's oldest job has waited, beside its threshold.

    Exits with 1 if a queue is late, and with 2 if that cannot be told.

    Example: qmon age --broker redis://localhost:6379/0
    """
    with opened(settings) as repository:
        snapshot = observe(repository, settings)
    queues = snapshot.queues
    # Without the database there is an answer only if the broker alone shows a queue to be late.
    if (problem := snapshot.sources["database"]) and not any(queue.is_late for queue in queues):
        raise QmonError(problem)
    if as_json:
        print_json([_as_json(queue) for queue in queues])
    elif queues:
        console().print(age_table(queues))
        if not any(queue.pool.severity == "page" for queue in queues):
            print("\nNo queue has a paging threshold, so nobody is paged for a late job. To set one:")
            print(f"  QueueMonitor(pools={json.dumps({'interactive': _paging_values(queues[0])})})")
    else:
        print("No queues yet. They appear when a worker starts or a job is sent.")
    problems = [*filter(None, snapshot.sources.values()), *(snapshot.misconfigured or {}).values()]
    for problem in problems:
        print(f"qmon: {printable(problem)}", file=sys.stderr)
    if any(queue.is_late for queue in queues):
        raise typer.Exit(1)
    if problems or any(queue.age is None for queue in queues):
        raise typer.Exit(CANNOT_ANSWER)


def _paging_values(queue: QueueState) -> dict[str, object]:
    return ({} if queue.name == "interactive" else {"queues": [queue.name]}) | {"severity": "page"}


def age_table(queues: Sequence[QueueState]) -> Table:
    columns = [left("Queue"), left("Pool"), right("Age"), right("Threshold"), left("Verdict")]
    return table([*columns, right("Waiting"), right("Busy threads")], map(_row, queues))


def _row(queue: QueueState) -> list[Text]:
    age = (
        None
        if queue.age is None
        else ("" if queue.age_exact else ">= ") + format_duration(round(queue.age, 1))
    )
    threads = None
    if queue.busy_threads is not None:
        total = queue.busy_threads + (queue.idle_threads or 0)
        threads = f"{queue.busy_threads} of {total}" if total else "no workers"
    return [
        text(queue.name),
        text(queue.pool.name),
        text(age),
        text(format_duration(queue.pool.threshold)),
        text(_verdict(queue), _VERDICT_STYLES[_verdict(queue)]),
        text(queue.waiting),
        text(threads),
    ]


def _verdict(queue: QueueState) -> str:
    return "unknown" if queue.age is None else "late" if queue.is_late else "healthy"


def _as_json(queue: QueueState) -> dict[str, object]:
    return {
        "queue_name": queue.name,
        "pool": queue.pool.name,
        "age_seconds": queue.age,
        "age_exact": queue.age_exact,
        "threshold_seconds": queue.pool.threshold,
        "severity": queue.pool.severity,
        "verdict": _verdict(queue),
        "waiting": queue.waiting,
        "delayed": queue.delayed,
        "running": queue.running,
        "dead": queue.dead,
        "untracked": queue.untracked,
        "stuck": queue.stuck,
        "busy_threads": queue.busy_threads,
        "idle_threads": queue.idle_threads,
    }

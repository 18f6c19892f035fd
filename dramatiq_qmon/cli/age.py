"""`qmon age`"""

from collections.abc import Sequence

import typer
from rich.table import Table
from rich.text import Text

from ..durations import format_duration
from ..operations.snapshot import QueueState, take_snapshot
from ..settings import Settings
from .options import AsJson, opened, with_settings
from .output import console, left, print_json, right, table, text

_VERDICT_STYLES = {"healthy": "green", "late": "bold red"}


@with_settings
def age(settings: Settings, as_json: AsJson = False) -> None:
    """Show how long each queue's oldest job has waited, beside its threshold.

    Exits with 1 if a queue is late. Example: qmon age --json
    """
    with opened(settings) as repository:
        queues = take_snapshot(repository, settings).queues
    if as_json:
        print_json([_as_json(queue) for queue in queues])
    elif queues:
        console().print(age_table(queues))
    else:
        print("No queues yet. They appear when a worker starts or a job is sent.")
    if any(queue.is_late for queue in queues):
        raise typer.Exit(1)


def age_table(queues: Sequence[QueueState]) -> Table:
    columns = [left("Queue"), left("Pool"), right("Age"), right("Threshold"), left("Verdict")]
    return table([*columns, right("Waiting"), right("Busy threads")], map(_row, queues))


def _row(queue: QueueState) -> list[Text]:
    threads = queue.busy_threads + queue.idle_threads
    return [
        text(queue.name),
        text(queue.pool.name),
        text(("" if queue.age_exact else ">= ") + format_duration(round(queue.age, 1))),
        text(format_duration(queue.pool.threshold)),
        text(_verdict(queue), _VERDICT_STYLES[_verdict(queue)]),
        text(queue.waiting),
        text(f"{queue.busy_threads} of {threads}" if threads else "no workers"),
    ]


def _verdict(queue: QueueState) -> str:
    return "late" if queue.is_late else "healthy"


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
        "busy_threads": queue.busy_threads,
        "idle_threads": queue.idle_threads,
    }

"""`qmon age`"""

import json
from collections.abc import Sequence

import typer
from rich.table import Table
from rich.text import Text

from ..durations import format_duration
from ..errors import QmonError
from ..operations.ages import QueueState
from ..operations.reports.queues import Queue, describe_queue
from ..settings import Settings
from .options import CANNOT_ANSWER, AsJson, administering, with_settings
from .output import console, left, print_json, remark, right, table, text

VERDICT_STYLES = {"healthy": "green", "late": "bold red", "unknown": "yellow"}


@with_settings
def age(settings: Settings, as_json: AsJson = False) -> None:
    """Show how long each queue's oldest job has waited, beside its threshold.

    Exits with 1 if a queue is late, and with 2 if that cannot be told.

    Example: qmon age --broker redis://localhost:6379/0
    """
    with administering(settings) as admin:
        snapshot = admin.snapshot()
    queues = snapshot.queues
    # Without the database there is an answer only if the broker alone shows a queue to be late.
    if (problem := snapshot.sources["database"]) and not any(queue.is_late for queue in queues):
        raise QmonError(problem)
    if as_json:
        print_json([describe_queue(queue) for queue in queues])
    elif queues:
        console().print(age_table(queues))
        if not any(queue.pool.severity == "page" for queue in queues):
            print("\nNo queue has a paging threshold, so nobody is paged for a late job. To set one:")
            print(f"  QueueMonitor(pools={json.dumps({'interactive': _paging_values(queues[0])})})")
    else:
        print("No queues yet. They appear when a worker starts or a job is sent.")
    problems = [*filter(None, snapshot.sources.values()), *(snapshot.misconfigured or {}).values()]
    for problem in problems:
        remark(f"qmon: {problem}")
    if any(queue.is_late for queue in queues):
        raise typer.Exit(1)
    if problems or any(queue.age is None for queue in queues):
        raise typer.Exit(CANNOT_ANSWER)


def _paging_values(queue: QueueState) -> dict[str, object]:
    return ({} if queue.name == "interactive" else {"queues": [queue.name]}) | {"severity": "page"}


def age_table(queues: Sequence[QueueState]) -> Table:
    columns = [left("Queue"), left("Pool"), right("Age"), right("Threshold"), left("Verdict")]
    return table([*columns, right("Waiting"), right("Busy threads")], map(_row, map(describe_queue, queues)))


def _row(queue: Queue) -> list[Text]:
    return [
        text(queue.queue_name),
        text(queue.pool),
        text(queue.age_in_words),
        text(format_duration(queue.threshold_seconds)),
        text(queue.verdict, VERDICT_STYLES[queue.verdict]),
        text(queue.waiting),
        text(queue.threads_in_words),
    ]

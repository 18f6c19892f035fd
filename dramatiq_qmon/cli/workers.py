"""`qmon workers`"""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from ..durations import format_duration
from ..operations.reports.workers import RunningJob, WorkerProcess
from ..settings import Settings
from ..text import format_size
from .options import AsJson, administering, with_settings
from .output import console, left, local_time, print_json, right, table, text

COLUMNS = ("Worker", "State", "Busy", "Held", "Memory", "Running", "Queues")


@with_settings
def workers(settings: Settings, as_json: AsJson = False) -> None:
    """Show each worker process: its queues, threads, memory and jobs.

    Example: qmon workers --json
    """
    with administering(settings) as admin:
        found = admin.workers()
    if as_json:
        print_json(found)
    elif found:
        columns = [right(title) if title in ("Busy", "Held", "Memory") else left(title) for title in COLUMNS]
        console().print(table(columns, map(worker_row, found)))
    else:
        print("No worker is running with the middleware on this database.")


def worker_row(worker: WorkerProcess) -> list[Text]:
    alive = worker.state == "alive"
    return [
        text(f"{worker.host}:{worker.pid}"),
        text("alive", "green") if alive else text(f"silent since {local_time(worker.seen_at)}", "red"),
        text(f"{worker.busy_threads} of {worker.threads}"),
        text(worker.prefetched),
        text(worker.rss_bytes and format_size(worker.rss_bytes)),
        text(_summary(worker.running)),
        text(", ".join(worker.queues)),
    ]


def _summary(running: Sequence[RunningJob]) -> str:
    """By actor, with how long the oldest has run."""
    longest = {job.actor_name: job.running_seconds for job in reversed(running)}
    return ", ".join(
        f"{f'{count} x ' * (count > 1)}{actor} ({format_duration(round(longest[actor], 1))})"
        for actor, count in Counter(job.actor_name for job in running).items()
    )

"""What each tab shows. These run off the interface's thread, since they read the repository."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rich.text import Text

from ...admin import Admin
from ...durations import format_duration
from ...errors import RepositoryUnavailable
from ...operations.ages import Snapshot
from ...operations.reports.queues import describe_queue
from ...text import format_share
from .. import workers
from ..age import VERDICT_STYLES
from ..errors import title_of
from ..output import local_time, span, status_text, text

_JOBS = 100


class Line(NamedTuple):
    key: str
    cells: Sequence[Text]
    #: What Enter opens and the repairs act on: a job, or else a filter of jobs.
    job_id: str | None = None
    filters: dict[str, Any] | None = None


@dataclass
class Sheet:
    columns: Sequence[str]
    lines: list[Line]
    #: Shown under the table.
    notes: list[str] = field(default_factory=list)


def queues(admin: Admin, snapshot: Snapshot, filters: dict[str, Any]) -> Sheet:
    if problem := snapshot.sources["database"]:
        raise RepositoryUnavailable(problem)
    lines = []
    for queue in map(describe_queue, snapshot.queues):
        style = VERDICT_STYLES[queue.verdict]
        cells = [
            text(queue.queue_name),
            text(queue.verdict, style),
            text(queue.age_in_words),
            _bar((queue.age_seconds or 0) / queue.threshold_seconds, style),
            text(format_duration(queue.threshold_seconds)),
            *map(text, [queue.waiting, queue.threads_in_words, queue.delayed, queue.dead, queue.pool]),
        ]
        lines.append(Line(queue.queue_name, cells, filters={"queue": queue.queue_name}))
    late = [queue.name for queue in snapshot.queues if queue.is_late][:2]
    notes = [
        f"{name}: {' '.join(admin.why(name, snapshot=snapshot).sentences)}"
        for name in late
        if admin.has_reports
    ]
    columns = "Queue", "State", "Age", "", "Allowed", "Waiting", "Busy", "Delayed", "Dead", "Pool"
    return Sheet(columns, lines, notes or ["No queues yet. Start a worker, or send a job."] * (not lines))


def jobs(admin: Admin, snapshot: Snapshot, filters: dict[str, Any]) -> Sheet:
    page = admin.jobs(limit=_JOBS, **filters)
    lines = [
        Line(
            one.id,
            [
                text(local_time(one.finished_at or one.started_at or one.enqueued_at)),
                text(one.job_id[:8], "dim"),
                _cut(one.display_name or one.actor_name, 18),
                status_text(one),
                _cut(one.exception_class or "", 16),
                *map(text, [span(one.duration_ms), span(one.wait_ms), one.attempt, one.queue_name]),
            ],
            one.job_id,
        )
        for one in page.attempts
    ]
    notes = [] if lines else ["No attempts match." if filters else "No attempts yet."]
    if page.looked_as_far_as:
        notes.append(f"Looked as far back as {local_time(page.looked_as_far_as)}.")
    return Sheet(("Time", "Job", "Name", "Status", "Error", "Ran", "Wait", "Try", "Queue"), lines, notes)


def errors(admin: Admin, snapshot: Snapshot, filters: dict[str, Any]) -> Sheet:
    lines = [
        Line(
            group.id,
            [
                text(f"{group.count:,}", "red"),
                text(local_time(group.last_seen)),
                _cut(title_of(group), 40),
                text(group.raised_in),
                _cut(", ".join(group.actor_names), 30),
            ],
            filters={"error": group.id},
        )
        for group in admin.errors()
    ]
    return Sheet(
        ("Count", "Last", "Error", "Raised in", "Actors"), lines, ["No failures in 24 h."] * (not lines)
    )


def processes(admin: Admin, snapshot: Snapshot, filters: dict[str, Any]) -> Sheet:
    lines = [
        Line(
            one.id,
            workers.worker_row(one),
            next((job.job_id for job in one.running), None),
            {"host": one.host},
        )
        for one in admin.workers()
    ]
    return Sheet(workers.COLUMNS, lines, ["No worker is running."] * (not lines))


def batches(admin: Admin, snapshot: Snapshot, filters: dict[str, Any]) -> Sheet:
    lines = []
    for batch in admin.batches():
        ended, left = batch["done"] + batch["failed"], batch["seconds_left"]
        share = ended / max(1, ended + batch["pending"])
        cells = [
            _cut(batch["name"], 22),
            text(batch["state"]),
            _bar(share, "cyan"),
            text(format_share(share)),
        ]
        cells += map(
            text, [batch["done"], batch["failed"], batch["pending"], left and format_duration(round(left))]
        )
        lines.append(Line(batch["id"], cells, filters={"batch": batch["id"]}))
    columns = "Batch", "State", "", "Ended", "Done", "Failed", "Pending", "Left"
    return Sheet(columns, lines, ["No batches yet."] * (not lines))


VIEWS: dict[str, Callable[[Admin, Snapshot, dict[str, Any]], Sheet]] = {
    "queues": queues,
    "jobs": jobs,
    "errors": errors,
    "workers": processes,
    "batches": batches,
}


def headline(snapshot: Snapshot) -> Text:
    if problems := [*filter(None, snapshot.sources.values()), *(snapshot.misconfigured or {}).values()]:
        return text(problems[0], "bold red")
    for verdict in "late", "unknown":
        if names := [queue.name for queue in snapshot.queues if queue.verdict == verdict]:
            return text(
                f"{'Late' if verdict == 'late' else 'Age unknown'}: {', '.join(names)}",
                VERDICT_STYLES[verdict],
            )
    waiting, running = (
        sum(getattr(queue, name) or 0 for queue in snapshot.queues) for name in ("waiting", "running")
    )
    return text(f"No queue is late. {waiting:,} waiting, {running:,} running.", "green")


def _bar(share: float, style: str, width: int = 8) -> Text:
    filled = round(min(share, 1) * width)
    return text("█" * filled, style) + text("░" * (width - filled), "dim")


def _cut(value: str | None, width: int) -> Text:
    (result := text(value)).truncate(width, overflow="ellipsis")
    return result

"""One job's whole life: its attempts on a timeline, with its parent and children."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from ...durations import to_datetime
from ...errors import NotFound
from ...lifecycle.attempt import Attempt
from ...lifecycle.rows import STATUSES
from ...storage import Condition, ReportRepository, Repository, Search
from ...text import counted
from ..jobs import attempts_of, get_retry_chain, latest_rows, resolve_job_id

MOST_CHILDREN = 50


@dataclass(frozen=True)
class Stretch:
    attempt_id: str
    #: `delay`, `backoff`, `wait` or `run`.
    kind: str
    start: datetime
    end: datetime
    #: False while it goes on, and for a run whose end nobody saw.
    has_ended: bool


@dataclass(frozen=True, kw_only=True)
class Story:
    job_id: str
    attempts: list[Attempt]
    timeline: list[Stretch]
    #: The latest attempt of the job that sent this one, and of some that this one sent.
    parent: Attempt | None
    children: list[Attempt]
    has_more_children: bool


def tell(repository: Repository, start_of_id: str) -> Story:
    job_id = resolve_job_id(repository, start_of_id)
    if not (attempts := get_retry_chain(repository, job_id)):
        raise NotFound(f"{job_id} was sent with monitor=False, so it has no history")
    parent_id = next((one.parent_job_id for one in attempts if one.parent_job_id), None)
    sent = []
    if isinstance(repository, ReportRepository):
        where = [Condition("parent_job_id", "among", [job_id])]
        sent = repository.search(
            Search(statuses=STATUSES, where=where, limit=MOST_CHILDREN + 1, ascending=True)
        )
    children = latest_rows(repository.read_rows({row.job_id for row in sent[:MOST_CHILDREN]})).values()
    return Story(
        job_id=job_id,
        attempts=attempts,
        timeline=list(_timeline(attempts, to_datetime(repository.now()))),
        parent=next(reversed(get_retry_chain(repository, parent_id)), None) if parent_id else None,
        children=attempts_of(repository, sorted(children, key=lambda row: row.enqueued_at or 0)),
        has_more_children=len(sent) > MOST_CHILDREN,
    )


def remarks(attempt: Attempt) -> list[str]:
    """Whatever about an attempt would otherwise puzzle its reader."""
    worker, said = f"{attempt.host}, pid {attempt.pid}", []
    if attempt.status == "cancelled":
        said.append(
            "Inferred: its message left the broker with no recorded run, as in a purge."
            if attempt.inferred
            else "Cancelled on request, before it started."
        )
    elif attempt.inferred and attempt.duration_ms is not None:
        said.append(f"Inferred: it was resolved as stuck on {worker}. A late outcome would replace this.")
    elif attempt.inferred:
        cause = "the broker handed the job out again" if attempt.superseded else "it fell silent"
        said.append(f"Inferred: no outcome came from {worker}, and {cause}. A late one would replace this.")
    elif attempt.superseded:
        said.append(
            "Duplicate run: the broker handed the job out again, although this attempt went on to report."
        )
    elif attempt.cancel_requested:
        said.append("Its cancellation is requested. Workers drop it once they know.")
    if attempt.releases:
        said.append(f"It put itself back {counted(attempt.releases, 'time')}; its times are of the last.")
    return said


def call_of(attempts: Sequence[Attempt]) -> str | None:
    """The latest kept arguments, as they would be written in Python."""
    if not (kept := next((one.arguments for one in reversed(attempts) if one.arguments), None)):
        return None
    return ", ".join(
        [*map(repr, kept["args"]), *(f"{name}={value!r}" for name, value in kept["kwargs"].items())]
    )


def _timeline(attempts: list[Attempt], now: datetime) -> Iterator[Stretch]:
    for position, one in enumerate(attempts):
        enqueued, ready, started = one.enqueued_at, one.ready_at, one.started_at
        # A cancelled job stopped waiting without starting.
        left = started or one.finished_at or (now if one.status == "queued" else None)
        if enqueued and ready and ready > enqueued:
            end = min(ready, left or now)
            yield Stretch(
                one.id, "backoff" if one.attempt > 1 else "delay", enqueued, max(enqueued, end), end < now
            )
        if ready and left and left > ready:
            yield Stretch(one.id, "wait", ready, left, one.status != "queued")
        if started:
            later = (other.started_at for other in attempts[position + 1 :] if other.started_at)
            end = one.finished_at or (next(later, now) if one.superseded else now)
            yield Stretch(one.id, "run", started, max(started, end), one.finished_at is not None)

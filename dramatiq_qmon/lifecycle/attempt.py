"""An attempt as users see it."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self, cast

from ..durations import to_datetime
from ..ids import format_id
from ..text import json_of
from .records import Details
from .rows import Row, Status


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One try at a job. Times are UTC, and what is unknown is None."""

    id: str
    job_id: str
    attempt: int
    retried_from_id: str | None
    parent_job_id: str | None
    batch_id: str | None
    actor_name: str
    display_name: str | None
    queue_name: str
    tags: list[str]
    status: Status
    inferred: bool
    dead: bool
    releases: int
    enqueued_at: datetime | None
    ready_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    wait_ms: float | None
    duration_ms: float | None
    cpu_ms: float | None
    peak_rss_bytes: int | None
    peak_rss_growth_bytes: int | None
    host: str | None
    pid: int | None
    exception_class: str | None
    exception_message: str | None
    traceback: str | None
    arguments: dict[str, Any] | None
    raised_in: str | None
    error_group: str | None
    #: The broker handed the job out again while this attempt had it.
    superseded: bool
    cancel_requested: bool

    @classmethod
    def from_row(cls, row: Row, details: Details | None) -> Self:
        details = details or Details()
        duration = row.duration_us
        if row.resolved_at is not None and row.started_at is not None:
            duration = max(0, row.resolved_at - row.started_at)
        return cls(
            id=format_id(row.attempt_id),
            job_id=row.job_id,
            attempt=row.attempt,
            retried_from_id=None if row.retried_from_id is None else format_id(row.retried_from_id),
            parent_job_id=row.parent_job_id,
            batch_id=row.batch_id,
            actor_name=row.actor_name,
            display_name=row.display_name,
            queue_name=row.queue_name,
            tags=row.tags.split("\n") if row.tags else [],
            status=cast(Status, row.status),
            inferred=row.inferred,
            dead=row.dead,
            releases=row.releases,
            enqueued_at=to_datetime(row.enqueued_at),
            ready_at=None if row.repeated else to_datetime(row.ready_at),
            started_at=None if row.verdict == "cancelled" else to_datetime(row.started_at),
            finished_at=None if row.inferred else to_datetime(row.finished_at),
            wait_ms=_milliseconds(row.wait_us),
            duration_ms=_milliseconds(duration),
            cpu_ms=_milliseconds(row.cpu_us),
            peak_rss_bytes=row.peak_rss_bytes,
            peak_rss_growth_bytes=row.peak_rss_growth_bytes,
            host=row.host,
            pid=row.pid,
            exception_class=row.exception_class,
            exception_message=details.exception_message,
            traceback=details.traceback,
            arguments=None if details.arguments is None else json.loads(details.arguments),
            raised_in=row.raised_in,
            error_group=row.error_group,
            superseded=row.superseded,
            cancel_requested=row.cancel_requested_at is not None or row.verdict == "cancelled",
        )

    def to_json(self) -> dict[str, Any]:
        """The same fields as JSON values, with times in ISO 8601."""
        return cast(dict[str, Any], json_of(self))


def _milliseconds(microseconds: int | None) -> float | None:
    return None if microseconds is None else microseconds / 1000

"""What repositories store for a job: a row for each run, and one for each delivery not yet started."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

Status = Literal["queued", "processing", "completed", "failed", "timeout", "skipped", "cancelled"]
STATUSES: tuple[str, ...] = get_args(Status)
FAILURES = ("failed", "timeout")

#: Where the message of a row that has not started should be. Other rows have the place 0.
READY, DELAYED, MISSING = 1, 2, 3


class Row(Struct, array_like=True, gc=False):
    """Flat, with only `int`, `bool`, `str` and `None` values. Most fields are those of the records.

    A run that released its job has the status `released`. It is kept for the rules and never shown: the
    row of the message it published carries on under the same `attempt_id`.
    """

    id: int
    job_id: str

    delivery_id: int
    actor_name: str
    queue_name: str
    enqueued_at: int | None
    ready_at: int | None
    follows: int | None
    prior_runs: int
    parent_job_id: str | None
    clock_checked: bool
    broker_id: int
    broker_message_id: str | None
    hidden: bool
    display_name: str | None
    tags: str | None
    batch_id: str | None
    probe: bool
    #: The producer's own record has arrived.
    enqueue_seen: bool = False
    #: When it joined the broker's queue that it is in, and whether that is a delay queue.
    published_at: int | None = None
    delayed: bool = False
    missing_since: int | None = None
    vanished: bool = False
    cancel_requested_at: int | None = None
    #: Every worker has agreed to drop its message, which is still in the broker.
    withdrawn: bool = False

    run_id: int | None = None
    process_id: int | None = None
    host: str | None = None
    pid: int | None = None
    started_at: int | None = None
    redelivered: bool = False
    time_limit_us: int | None = None
    #: The record of the start has arrived. False for a row that only its outcome restored.
    start_seen: bool = False

    verdict: str | None = None
    rejected: bool = False
    finished_at: int | None = None
    duration_us: int | None = None
    cpu_us: int | None = None
    peak_rss_bytes: int | None = None
    peak_rss_growth_bytes: int | None = None
    exception_class: str | None = None
    raised_in: str | None = None
    #: The same for all failures that share the two above.
    error_group: str | None = None
    silent_since: int | None = None
    resolved_at: int | None = None
    has_details: bool = False

    # Derived from all rows of the job.
    status: str = "queued"
    place: int = 0
    attempt_id: int = 0
    attempt: int = 1
    releases: int = 0
    retried_from_id: int | None = None
    #: An earlier run had the same delivery, so `ready_at` is not when this run began to wait.
    repeated: bool = False
    #: The broker handed this run's delivery out again.
    superseded: bool = False
    #: When the latest thing happened to this row. Lists are in this order.
    changed_at: int = 0

    @property
    def is_open(self) -> bool:
        """The broker should still hold this row's message."""
        return self.verdict is None and not self.superseded and not self.vanished

    @property
    def is_shown(self) -> bool:
        return not self.hidden and self.status != "released"

    @property
    def inferred(self) -> bool:
        return self.status in ("timeout", "cancelled") and self.verdict != self.status and not self.withdrawn

    @property
    def dead(self) -> bool:
        return self.rejected and not self.superseded

    @property
    def wait_us(self) -> int | None:
        if self.started_at is None or self.ready_at is None or self.repeated or self.verdict == "cancelled":
            return None
        return max(0, self.started_at - self.ready_at)


def by_job(rows: Iterable[Row]) -> defaultdict[str, list[Row]]:
    jobs: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        jobs[row.job_id].append(row)
    return jobs

"""The facts that processes report. Each record stands alone, so that any of them can create its row.

Journals hold these by position: add fields at the end, with a default. Times are microseconds since 1970.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Verdict = Literal["completed", "failed", "timeout", "skipped", "released", "cancelled"]


class Delivery(Struct, array_like=True, gc=False):
    """One published message. A retry is a new delivery; a redelivery is the same one again."""

    id: int
    job_id: str
    actor_name: str
    queue_name: str
    enqueued_at: int | None = None
    ready_at: int | None = None
    #: The run of the same job that published this message.
    follows: int | None = None
    #: How many runs lead to this message through `follows`.
    prior_runs: int = 0
    parent_job_id: str | None = None
    #: The times are known to be on the database's clock.
    clock_checked: bool = True
    #: See `BrokerAddress.id`. 0 for an inline run.
    broker_id: int = 0
    #: What the broker calls this message, where it has such a name.
    broker_message_id: str | None = None
    #: Set by `monitor=False`.
    hidden: bool = False
    display_name: str | None = None
    #: One tag a line.
    tags: str | None = None
    batch_id: str | None = None
    #: Sent by `qmon probe`. It is hidden, and stays out of statistics too.
    probe: bool = False


class Run(Struct, array_like=True, gc=False):
    """One worker's go at a delivery."""

    id: int
    process_id: int
    host: str
    pid: int
    started_at: int
    #: The broker said that it had handed this message out before. Only RabbitMQ does.
    redelivered: bool = False
    time_limit_us: int | None = None


class Outcome(Struct, array_like=True, gc=False):
    verdict: Verdict
    #: The worker asked the broker to dead-letter the message.
    rejected: bool
    finished_at: int
    duration_us: int | None = None
    cpu_us: int | None = None
    peak_rss_bytes: int | None = None
    peak_rss_growth_bytes: int | None = None
    exception_class: str | None = None
    #: The innermost line of the application's own code, as `shop/tasks.py:42 in charge`.
    raised_in: str | None = None


class Details(Struct, array_like=True, gc=False):
    """A row's long texts, already masked and cut. The rules never read them back."""

    #: JSON: an object with `args` and `kwargs`.
    arguments: str | None = None
    #: Nothing in `arguments` or the message's options was masked, cut or converted.
    arguments_whole: bool = False
    exception_message: str | None = None
    traceback: str | None = None
    #: JSON: the options that the sender gave, which a replay needs. Only kept when they are whole.
    options: str | None = None


class Enqueued(Struct, array_like=True, gc=False, tag=1):
    delivery: Delivery
    #: When the broker had taken it.
    published_at: int
    #: It went to a delay queue.
    delayed: bool
    details: Details | None = None


class Started(Struct, array_like=True, gc=False, tag=2):
    delivery: Delivery
    run: Run
    details: Details | None = None


class Finished(Struct, array_like=True, gc=False, tag=3):
    delivery: Delivery
    run: Run
    outcome: Outcome
    details: Details | None = None
    #: The retry that this run published. One record, so that no reader sees a release half done.
    retry: Enqueued | None = None


class Silenced(Struct, array_like=True, gc=False, tag=4):
    """Housekeeping found that the process of a run has stopped reporting."""

    job_id: str
    run_id: int
    last_seen_at: int


class Promoted(Struct, array_like=True, gc=False, tag=5):
    """A worker moved a due message from its delay queue to the end of its real queue."""

    delivery: Delivery
    published_at: int


class Sought(Struct, array_like=True, gc=False, tag=6):
    """Whether the broker or a worker still has an open row's message. Any later record overrules it."""

    job_id: str
    row_id: int
    #: These two say which state of the row was judged.
    run_id: int | None
    published_at: int | None
    #: None when the message was found after all.
    missing_since: int | None
    #: It has been missing for so long that the row is closed.
    vanished: bool = False
    batch_id: str | None = None


class BatchSent(Struct, array_like=True, gc=False, tag=7):
    """Written before a batch's first job, and again with the total after its last."""

    batch_id: str
    name: str
    created_at: int
    #: The actor to send when every job has ended.
    on_complete: str | None
    total: int | None = None
    #: Sending ended with an exception.
    interrupted: bool = False


class Resolved(Struct, array_like=True, gc=False, tag=8):
    """An operator gave up on a stuck run."""

    job_id: str
    run_id: int
    at: int


class Withdrawn(Struct, array_like=True, gc=False, tag=9):
    """An operator asked workers to drop a message that has not started."""

    job_id: str
    delivery_id: int
    at: int
    #: Every worker knows of the request.
    confirmed: bool


JobRecord = Enqueued | Started | Finished | Silenced | Promoted | Sought | Resolved | Withdrawn
Record = JobRecord | BatchSent
_FINDINGS = (Silenced, Sought, Resolved, Withdrawn)
_WITH_DELIVERY = (Enqueued, Started, Finished, Promoted)


def job_id_of(record: JobRecord) -> str:
    return record.job_id if isinstance(record, _FINDINGS) else record.delivery.job_id


def deliveries_in(records: Iterable[Record]) -> list[Delivery]:
    return [record.delivery for record in records if isinstance(record, _WITH_DELIVERY)]

"""A snapshot's queues, as every interface shows them."""

from dataclasses import dataclass

from ...durations import format_duration
from ...errors import NotFound, suggest
from ..ages import QueueState, Snapshot


@dataclass(frozen=True, kw_only=True)
class Queue:
    """What is unknown is None."""

    queue_name: str
    pool: str
    age_seconds: float | None
    #: False when the true age may be higher.
    age_exact: bool
    threshold_seconds: float
    severity: str
    #: `healthy`, `late` or `unknown`.
    verdict: str
    waiting: int | None
    delayed: int | None
    running: int | None
    dead: int | None
    untracked: int | None
    stuck: int | None
    busy_threads: int | None
    idle_threads: int | None

    @property
    def age_in_words(self) -> str | None:
        if self.age_seconds is None:
            return None
        return ("" if self.age_exact else ">= ") + format_duration(round(self.age_seconds, 1))

    @property
    def threads_in_words(self) -> str | None:
        if self.busy_threads is None:
            return None
        total = self.busy_threads + (self.idle_threads or 0)
        return f"{self.busy_threads} of {total}" if total else "no workers"


def describe_queue(queue: QueueState) -> Queue:
    return Queue(
        queue_name=queue.name,
        pool=queue.pool.name,
        age_seconds=queue.age,
        age_exact=queue.age_exact,
        threshold_seconds=queue.pool.threshold,
        severity=queue.pool.severity,
        verdict=queue.verdict,
        waiting=queue.waiting,
        delayed=queue.delayed,
        running=queue.running,
        dead=queue.dead,
        untracked=queue.untracked,
        stuck=queue.stuck,
        busy_threads=queue.busy_threads,
        idle_threads=queue.idle_threads,
    )


def find_queue(snapshot: Snapshot, name: str) -> QueueState:
    known = {queue.name: queue for queue in snapshot.queues}
    if name not in known:
        raise NotFound(
            f"no queue is named {name!r}; {suggest(name, known) if known else 'there are none yet'}"
        )
    return known[name]

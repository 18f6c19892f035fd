"""What each working process says of itself. A clean exit removes its heartbeat."""

from msgspec import Struct

from ..durations import SECOND
from ..settings import Settings
from .notes import Notes


class Held(Struct, array_like=True, gc=False):
    """A prefetched job, and when it was first seen."""

    delivery_id: int
    since: int


class Receipt(Struct, array_like=True, gc=False):
    """A message that a worker received after this time."""

    job_id: str
    delivery_id: int
    after: int


class QueueLoad(Struct, omit_defaults=True):
    """One process's part in one queue."""

    broker_id: int = 0
    #: See `witness_of`.
    witness: str | None = None
    consumers: int = 0
    #: The threads that take this queue's jobs, whichever queue they are working on.
    threads: int = 0
    busy_threads: int = 0
    running: int = 0
    #: How many jobs were prefetched and wait for a thread.
    held: int = 0
    #: Each of them, up to a limit.
    held_since: list[Held] = []
    #: One of its latest messages, held or started, that cannot have overtaken an earlier one.
    receipt: Receipt | None = None
    #: All the jobs that it has received so far.
    taken: int = 0
    #: How many delayed messages it keeps, and when it will promote the first.
    delayed: int = 0
    next_due: int | None = None
    #: It has stood idle, so nothing that was ready before this time is left in the broker's queue.
    drained_at: int | None = None
    #: The few actors that may run longest, with their time limits.
    longest_limits: list[tuple[str, int | None]] = []


class Heartbeat(Struct):
    host: str
    pid: int
    seen_at: int
    #: Every record that the process made before this time is stored.
    shipped_through: int
    #: What the process adds to its own clock to get the repository's.
    clock_offset: int
    queues: dict[str, QueueLoad]
    run_ids: list[int]
    #: The number of the latest cancellation that it knows of.
    cancellations: int = 0
    #: Of the whole process, whichever queues they take.
    threads: int = 0
    busy_threads: int = 0
    rss_bytes: int | None = None
    began_at: int | None = None

    def is_alive(self, now: int, settings: Settings) -> bool:
        return self.seen_at >= now - settings.heartbeat_timeout * SECOND


#: By process id.
HEARTBEATS = Notes("heartbeat", Heartbeat)

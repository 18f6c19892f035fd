"""What each working process says of itself. A clean exit removes its heartbeat."""

from msgspec import Struct

from .notes import Notes


class QueueLoad(Struct, omit_defaults=True):
    """One process's part in one queue."""

    #: The threads that take this queue's jobs, whichever queue they are working on.
    threads: int = 0
    busy_threads: int = 0
    running: int = 0
    #: Jobs that were prefetched and wait for a thread.
    held: int = 0
    #: Held jobs without a stamp, which have no row yet.
    held_untracked: int = 0
    #: When the oldest held job was first seen. It began to wait no later.
    held_since: int | None = None


class Heartbeat(Struct):
    host: str
    pid: int
    seen_at: int
    #: Every record that the process made before this time is stored.
    shipped_through: int
    #: What the process adds to its own clock to get the repository's.
    clock_offset: int
    queues: dict[str, QueueLoad]


#: By process id.
HEARTBEATS = Notes("heartbeat", Heartbeat)

"""Worker processes, and the jobs that are running or stuck in them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from ...durations import SECOND, to_datetime
from ...ids import format_id
from ...settings import Settings
from ...storage import Repository, Row
from ..ages.reckoning import is_stuck
from ..heartbeats import HEARTBEATS


@dataclass(frozen=True, kw_only=True)
class RunningJob:
    job_id: str
    actor_name: str
    display_name: str | None
    queue_name: str
    attempt: int
    host: str | None
    pid: int | None
    started_at: datetime
    running_seconds: float
    time_limit_seconds: float | None
    stuck: bool


@dataclass(frozen=True, kw_only=True)
class WorkerProcess:
    id: str
    host: str
    pid: int
    #: `alive`, or `silent` if it has stopped reporting. The figures of a silent one are its last.
    state: str
    started_at: datetime | None
    seen_at: datetime
    queues: list[str]
    threads: int
    busy_threads: int
    prefetched: int
    delayed: int
    #: Only Linux tells.
    rss_bytes: int | None
    #: The longest first.
    running: list[RunningJob]


def list_workers(repository: Repository, settings: Settings) -> list[WorkerProcess]:
    beats, now = HEARTBEATS.read_all(repository), repository.now()
    running: defaultdict[str, list[RunningJob]] = defaultdict(list)
    for row in _oldest_first(repository.read_running_rows()):
        running[format_id(row.process_id or 0)].append(describe_run(row, settings, now))
    workers = [
        WorkerProcess(
            id=name,
            host=beat.host,
            pid=beat.pid,
            state="alive" if beat.is_alive(now, settings) else "silent",
            started_at=to_datetime(beat.began_at),
            seen_at=to_datetime(beat.seen_at),
            queues=sorted(beat.queues),
            threads=beat.threads,
            busy_threads=beat.busy_threads,
            prefetched=sum(load.held for load in beat.queues.values()),
            delayed=sum(load.delayed for load in beat.queues.values()),
            rss_bytes=beat.rss_bytes,
            running=running[name],
        )
        for name, beat in beats.items()
        # A producer has a heartbeat while it catches up.
        if beat.queues
    ]
    return sorted(workers, key=lambda worker: (worker.host, worker.pid))


def stuck_rows(repository: Repository, settings: Settings, now: int) -> list[Row]:
    return _oldest_first([row for row in repository.read_running_rows() if is_stuck(row, now, settings)])


def describe_run(row: Row, settings: Settings, now: int) -> RunningJob:
    started_at = row.started_at or now
    return RunningJob(
        job_id=row.job_id,
        actor_name=row.actor_name,
        display_name=row.display_name,
        queue_name=row.queue_name,
        attempt=row.attempt,
        host=row.host,
        pid=row.pid,
        started_at=to_datetime(started_at),
        running_seconds=max(0, now - started_at) / SECOND,
        time_limit_seconds=None if row.time_limit_us is None else row.time_limit_us / SECOND,
        stuck=is_stuck(row, now, settings),
    )


def _oldest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.started_at or 0)

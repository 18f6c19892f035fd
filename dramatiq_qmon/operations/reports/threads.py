"""What occupied each thread that takes a queue, and how long the queue's jobs waited meanwhile.

Rows name no thread. Runs are dealt to the first lane of their process that is free, which gives the same
picture as the real threads would, up to their order.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from ...durations import SECOND, to_datetime
from ...lifecycle.rows import MISSING, STATUSES, Row
from ...settings import Settings
from ...storage import Condition, ReportRepository, Search
from ...text import storable_name
from ..heartbeats import HEARTBEATS
from .finding import in_time

_LONGEST_WINDOW, _SHORTEST_WINDOW = 900 * SECOND, 10 * SECOND
_MOST_RUNS = 600
_MOST_LANES = 64
_SAMPLES = 150


@dataclass(frozen=True, kw_only=True)
class Block:
    #: None for a job that is not monitored.
    job_id: str | None
    actor_name: str
    queue_name: str
    status: str
    start: datetime
    end: datetime


@dataclass(frozen=True, kw_only=True)
class Lane:
    host: str
    pid: int
    blocks: list[Block]


@dataclass(frozen=True, kw_only=True)
class Occupancy:
    #: The last 15 minutes, or less if there were very many runs or none that early.
    since: datetime
    until: datetime
    lanes: list[Lane]
    #: Lanes that were left out, since there are too many.
    more_lanes: int
    #: At even steps, the longest that one of the queue's jobs had waited by then.
    waits_seconds: list[float]


def read_occupancy(repository: ReportRepository, settings: Settings, queue_name: str) -> Occupancy:
    now, queue_name = repository.now(), storable_name(queue_name)
    beats = {int(name, 16): beat for name, beat in HEARTBEATS.read_all(repository).items()}
    takers = {process: beat for process, beat in beats.items() if queue_name in beat.queues}
    queues = {queue_name}.union(*(beat.queues for beat in takers.values()))
    rows, since = _recent_runs(repository, queues, now - _LONGEST_WINDOW)
    own = [row for row in rows if row.queue_name == queue_name]
    processes = takers.keys() | {row.process_id for row in own}
    rows = sorted((row for row in rows if row.process_id in processes), key=lambda row: row.started_at or 0)
    waits = [
        (row.ready_at, row.started_at) for row in own if row.ready_at and row.started_at and not row.repeated
    ]
    waits += [(ready_at, now) for ready_at in _oldest_waiting(repository, queue_name, now)]
    first = min(
        [*(row.started_at or now for row in rows), *(start for start, _ in waits), now - _SHORTEST_WINDOW]
    )
    since = max(since, first)

    lanes: defaultdict[int | None, list[Lane]] = defaultdict(list)
    for row in rows:
        # A run with no outcome lasted for as long as its process is known to have lived.
        beat = beats.get(row.process_id or 0)
        is_alive = beat and row.run_id in beat.run_ids and beat.is_alive(now, settings)
        end = row.finished_at or (now if is_alive or row.status == "processing" else row.silent_since)
        if (end := end or row.started_at or 0) >= since:
            _deal(lanes[row.process_id], row, end)
    for process, beat in takers.items():
        if beat.is_alive(now, settings):
            idle = beat.queues[queue_name].threads - len(lanes[process])
            lanes[process] += [Lane(host=beat.host, pid=beat.pid, blocks=[])] * idle
    every = sorted((lane for some in lanes.values() for lane in some), key=lambda lane: (lane.host, lane.pid))
    return Occupancy(
        since=to_datetime(since),
        until=to_datetime(now),
        lanes=every[:_MOST_LANES],
        more_lanes=len(every[_MOST_LANES:]),
        waits_seconds=_longest_waits(waits, since, now),
    )


def _recent_runs(repository: ReportRepository, queues: set[str], since: int) -> tuple[list[Row], int]:
    """Also says since when they are complete."""
    rows = {row.id: row for row in repository.read_running_rows()}
    statuses = {*STATUSES, "released"} - {"queued", "processing", "cancelled"}
    search = Search(statuses=statuses, limit=_MOST_RUNS, where=[Condition("queue_name", "among", queues)])
    for hidden in False, True:
        found, edge = in_time(repository, replace(search, hidden=hidden, changed_since=since))
        rows.update((row.id, row) for row in found)
        since = found[-1].changed_at if len(found) == _MOST_RUNS else edge or since
    return list(rows.values()), since


def _oldest_waiting(repository: ReportRepository, queue_name: str, now: int) -> list[int]:
    backlogs = repository.read_backlogs(now).items()
    return [
        backlog.oldest_ready_at
        for lane, backlog in backlogs
        if lane.queue_name == queue_name and lane.place != MISSING and backlog.oldest_ready_at
    ]


def _deal(lanes: list[Lane], row: Row, end: int) -> None:
    block = Block(
        job_id=None if row.hidden else row.job_id,
        actor_name=row.actor_name,
        queue_name=row.queue_name,
        status=row.status,
        start=to_datetime(row.started_at or end),
        end=to_datetime(end),
    )
    if free := next((lane for lane in lanes if lane.blocks[-1].end <= block.start), None):
        free.blocks.append(block)
    else:
        lanes.append(Lane(host=row.host or "", pid=row.pid or 0, blocks=[block]))


def _longest_waits(waits: list[tuple[int, int]], since: int, until: int) -> list[float]:
    step, longest = max(1, until - since) / _SAMPLES, [0.0] * _SAMPLES
    for ready_at, left_at in waits:
        first, last = (
            max(0, int((ready_at - since) / step)),
            min(_SAMPLES - 1, math.floor((left_at - since) / step)),
        )
        for index in range(first, last + 1):
            longest[index] = max(
                longest[index], (min(left_at, since + (index + 1) * step) - ready_at) / SECOND
            )
    return longest

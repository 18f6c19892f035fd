"""Statistics by period, which outlive the rows they were made from.

A batch only appends what it adds, so writers never wait for each other. Housekeeping merges those additions
into minutes, hours and days.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ..durations import SECOND
from .rows import Row

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
SPANS = (MINUTE, HOUR, DAY)
#: The span of an addition that is not merged yet.
UNMERGED = 0

#: Each bucket is this much wider than the last, so its middle is within 4% of any value in it.
BUCKET_GROWTH = 1.08
_PER_LOG = 1 / math.log(BUCKET_GROWTH)


class Subject(NamedTuple):
    """An actor on a queue, or a host. What does not apply is empty."""

    queue_name: str
    actor_name: str
    host: str


class Figures(Struct, array_like=True):
    """Waits count at their start, and the rest at the outcome. Histograms are by `bucket_of`."""

    outcomes: dict[str, int] = {}
    waits: dict[int, int] = {}
    durations: dict[int, int] = {}
    duration_us: int = 0
    cpu_us: int = 0

    def add(self, other: "Figures") -> None:
        _add_counts(self.outcomes, other.outcomes)
        _add_counts(self.waits, other.waits)
        _add_counts(self.durations, other.durations)
        self.duration_us += other.duration_us
        self.cpu_us += other.cpu_us


class Rollup(Struct, array_like=True):
    """As repositories store it. `body` is JSON: `Figures`, or for an unmerged one a list of additions."""

    id: int
    span: int
    starts_at: int
    queue_name: str
    actor_name: str
    host: str
    body: str


#: By minute, queue, actor and host.
Additions = defaultdict[tuple[int, str, str, str], Figures]

decode_figures = msgspec.json.Decoder(Figures).decode
decode_additions = msgspec.json.Decoder(list[tuple[tuple[int, str, str, str], Figures]]).decode


def bucket_of(microseconds: int) -> int:
    return int(math.log(microseconds + 1) * _PER_LOG)


def percentile(histogram: dict[int, int], share: float) -> float | None:
    """In microseconds. None for an empty histogram."""
    remaining = share * sum(histogram.values())
    for bucket in sorted(histogram):
        if (remaining := remaining - histogram[bucket]) <= 0:
            return float(BUCKET_GROWTH ** (bucket + 0.5)) - 1
    return None


def add_rows(additions: Additions, rows: Iterable[Row], sign: int) -> None:
    for row in rows:
        if row.started_at is None or row.probe:
            continue
        if row.start_seen and row.clock_checked and (wait := row.wait_us) is not None:
            counts = additions[row.started_at // MINUTE, row.queue_name, row.actor_name, row.host or ""].waits
            bucket = bucket_of(wait)
            counts[bucket] = counts.get(bucket, 0) + sign
        if row.finished_at is None or row.verdict is None:
            continue
        figures = additions[row.finished_at // MINUTE, row.queue_name, row.actor_name, row.host or ""]
        figures.outcomes[row.verdict] = figures.outcomes.get(row.verdict, 0) + sign
        if row.duration_us is not None:
            bucket = bucket_of(row.duration_us)
            figures.durations[bucket] = figures.durations.get(bucket, 0) + sign
            figures.duration_us += sign * row.duration_us
            figures.cpu_us += sign * (row.cpu_us or 0)


def _add_counts(counts: dict, more: dict) -> None:  # type: ignore[type-arg]
    for key, count in more.items():
        if total := counts.pop(key, 0) + count:
            counts[key] = total

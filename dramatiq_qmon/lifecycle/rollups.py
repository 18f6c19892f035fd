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
from msgspec.structs import replace

from ..durations import SECOND
from .rows import Row

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
SPANS = (MINUTE, HOUR, DAY)
#: The span of an addition that is not merged yet.
UNMERGED = 0

#: Each bucket is this much wider than the last, so its middle is within 4% of any value in it.
BUCKET_GROWTH = 1.08
_PER_LOG = 1 / math.log(BUCKET_GROWTH)

#: For one subject and period. The rest share a group, so that made-up classes cannot fill the store.
MOST_ERROR_GROUPS = 200
OTHER_ERRORS = "other"


class Subject(NamedTuple):
    """An actor on a queue, or a host on a queue. The one that does not apply is empty."""

    queue_name: str
    actor_name: str
    host: str


class Errors(Struct, array_like=True):
    """The failures of one error group."""

    count: int
    first_at: int
    last_at: int
    exception_class: str | None
    raised_in: str | None
    #: The job that failed last.
    job_id: str

    def plus(self, other: "Errors") -> "Errors":
        latest = other if other.last_at > self.last_at else self
        return replace(latest, count=self.count + other.count, first_at=min(self.first_at, other.first_at))


class Figures(Struct, array_like=True):
    """Waits count at their start, and the rest at the outcome. Histograms are by `bucket_of`."""

    outcomes: dict[str, int] = {}
    waits: dict[int, int] = {}
    durations: dict[int, int] = {}
    duration_us: int = 0
    cpu_us: int = 0
    #: How many attempts `cpu_us` is from.
    cpu_count: int = 0
    errors: dict[str, Errors] = {}

    def add(self, other: "Figures") -> None:
        _add_counts(self.outcomes, other.outcomes)
        _add_counts(self.waits, other.waits)
        _add_counts(self.durations, other.durations)
        self.duration_us += other.duration_us
        self.cpu_us += other.cpu_us
        self.cpu_count += other.cpu_count
        for group, errors in other.errors.items():
            self.add_errors(group, errors)

    def add_errors(self, group: str, errors: Errors) -> None:
        if group not in self.errors and len(self.errors) >= MOST_ERROR_GROUPS:
            group, errors = OTHER_ERRORS, replace(errors, exception_class=None, raised_in=None)
        if known := self.errors.pop(group, None):
            errors = known.plus(errors)
        if errors.count:
            self.errors[group] = errors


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


def count_up_to(histogram: dict[int, int], microseconds: float) -> int:
    """A bucket counts if its middle does."""
    last = math.log(microseconds + 1) * _PER_LOG - 0.5
    return sum(count for bucket, count in histogram.items() if bucket <= last)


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
        if row.cpu_us is not None:
            figures.cpu_us += sign * row.cpu_us
            figures.cpu_count += sign
        if row.error_group is not None:
            at = row.finished_at
            figures.add_errors(
                row.error_group, Errors(sign, at, at, row.exception_class, row.raised_in, row.job_id)
            )


def _add_counts(counts: dict, more: dict) -> None:  # type: ignore[type-arg]
    if counts:
        for key, count in more.items():
            counts[key] = counts[key] + count if key in counts else count
    else:
        counts.update(more)
    if 0 in counts.values():
        for key in [key for key, count in counts.items() if not count]:
            del counts[key]

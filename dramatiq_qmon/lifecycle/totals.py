"""What each row adds to the stored totals.

A batch adds its new rows and takes back their old versions, so totals depend only on the facts.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..durations import SECOND
from .rows import Row

#: Upper bounds of the histogram buckets, in seconds. They include each default pool's threshold.
BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600)
BUCKET_LABELS = (*(f"{bound:g}" for bound in BUCKETS), "+Inf")
_BOUNDS = tuple(round(bound * SECOND) for bound in BUCKETS)

#: The label under which a histogram keeps its sum, in microseconds.
SUM = "sum"

DECLARED = "declared"
QUEUED = "queued"
ROWS = "rows"
STARTS = "starts"
ATTEMPTS = "attempts"
RELEASES = "releases"
DEAD_LETTERS = "dead_letters"
INFERRED_TIMEOUTS = "inferred_timeouts"
DUPLICATE_RUNS = "duplicate_runs"
WAIT = "wait"
DURATION = "duration"
DROPPED = "dropped"

#: Metric, queue name, actor name, label. Parts that do not apply are empty.
Series = tuple[str, str, str, str]
Amounts = defaultdict[Series, int]


class Total(NamedTuple):
    """`value` is exact, so a late record can correct it downwards. Counters publish `peak`."""

    value: int = 0
    peak: int = 0

    def plus(self, amount: int) -> "Total":
        return Total(self.value + amount, max(self.peak, self.value + amount))


def lane_label(place: int, broker_id: int) -> str:
    """The label under which queued rows are counted."""
    return f"{place}:{broker_id}"


def add_rows(amounts: Amounts, rows: Iterable[Row], sign: int) -> None:
    for row in rows:
        queue = row.queue_name
        if row.run_id is None:
            if row.place:
                amounts[QUEUED, queue, "", lane_label(row.place, row.broker_id)] += sign
            continue
        if row.probe:
            continue
        if row.start_seen:
            amounts[STARTS, queue, "", ""] += sign
        # A wait from a clock that may be wrong is held back, since a counter could not take it back.
        if row.start_seen and row.clock_checked and (wait := row.wait_us) is not None:
            amounts[WAIT, queue, "", BUCKET_LABELS[bisect_left(_BOUNDS, wait)]] += sign
            amounts[WAIT, queue, "", SUM] += sign * wait
        if row.verdict is None:
            continue
        actor = row.actor_name
        if row.verdict == "released":
            amounts[RELEASES, queue, actor, ""] += sign
        else:
            amounts[ATTEMPTS, queue, actor, row.verdict] += sign
        if (duration := row.duration_us) is not None:
            amounts[DURATION, queue, actor, BUCKET_LABELS[bisect_left(_BOUNDS, duration)]] += sign
            amounts[DURATION, queue, actor, SUM] += sign * duration
        if row.superseded:
            if row.verdict not in ("skipped", "cancelled"):
                amounts[DUPLICATE_RUNS, queue, actor, ""] += sign
        elif row.rejected:
            amounts[DEAD_LETTERS, queue, actor, ""] += sign


def add_inference(amounts: Amounts, before: Row | None, after: Row) -> None:
    """Inferences count as events: an outcome that replaces one does not take it back."""
    if after.inferred and not after.probe and not (before and before.inferred):
        amounts[INFERRED_TIMEOUTS, after.queue_name, after.actor_name, ""] += 1

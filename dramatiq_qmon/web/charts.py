"""The geometry of charts, in percent of their width and height. Templates draw it as SVG."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from ..operations.reports.stats import Point
from ..operations.reports.threads import Occupancy

#: Round tops for an axis of milliseconds, whose halves are round too.
_TIME_TOPS = (
    1,
    2,
    5,
    10,
    20,
    50,
    100,
    200,
    500,
    *(1000 * s for s in (1, 2, 5, 10, 20, 30, 60, 120, 240, 600, 1200, 3600, 7200)),
)
_COLOURS = 7


class Place(NamedTuple):
    x: str
    width: str
    #: Wide enough for a label, and for one on a phone.
    is_roomy: bool
    is_wide: bool


def percent(value: float, top: float) -> str:
    return f"{min(100, max(0, 100 * value / top)) if top else 0:.2f}%"


def place(start: datetime, end: datetime, since: datetime, until: datetime) -> Place:
    """However short, it stays visible."""
    whole = (until - since).total_seconds() or 1
    left = min(0.998, max(0, (start - since).total_seconds() / whole))
    width = max(0.002, min(1, (end - since).total_seconds() / whole) - left)
    return Place(percent(left, 1), percent(width, 1), width > 0.06, width > 0.55)


def ticks(since: datetime, until: datetime) -> list[tuple[datetime, str]]:
    """Each with the style of its label."""
    seconds = (until - since).total_seconds()
    style = "day" if seconds > 3 * 86400 else "axis" if seconds > 600 else "clock"
    return [(since + (until - since) * step / 4, style) for step in range(5)]


def count_top(values: Iterable[float]) -> int:
    largest = max([2, *values])
    unit = 10 ** math.floor(math.log10(largest))
    return int(next(top for top in (step * unit for step in (1, 2, 4, 6, 8, 10)) if top >= largest))


def time_top(milliseconds: Iterable[float | None]) -> float:
    largest = max([0, *filter(None, milliseconds)])
    return next((top for top in _TIME_TOPS if top >= largest), math.ceil(largest / 7_200_000) * 7_200_000)


def line(values: Sequence[float | None], top: float) -> str:
    """A path in a square of 100. It breaks where nothing was measured, and a lone value fills its step."""
    steps, half = [], 50 / len(values)
    for index, value in enumerate(values):
        if value is not None:
            x, y = (2 * index + 1) * half, f"{100 - 100 * value / top:.1f}"
            steps.append(
                f"M{x - half:.2f},{y}H{x:.2f}" if not index or values[index - 1] is None else f"L{x:.2f},{y}"
            )
            if values[index + 1 :][:1] in ([], [None]):
                steps.append(f"H{x + half:.2f}")
    return "".join(steps)


def area(values: Sequence[float], top: float) -> str:
    steps = (f"V{100 - 100 * value / top:.1f}h{100 / len(values):.3f}" for value in values)
    return f"M0,100{''.join(steps)}V100Z"


def step_seconds(points: Sequence[Point]) -> float:
    return (points[1].start - points[0].start).total_seconds() if points[1:] else 60


def colours(occupancy: Occupancy) -> dict[str, int]:
    """By actor, the busiest first. The rest share the last colour."""
    seconds: Counter[str] = Counter()
    for block in (block for lane in occupancy.lanes for block in lane.blocks):
        seconds[block.actor_name] += round((block.end - block.start).total_seconds() * 1000)
    # In order of name, so that colours stay put from one refresh to the next.
    leaders = sorted(name for name, _ in seconds.most_common(_COLOURS))
    return {name: leaders.index(name) if name in leaders else _COLOURS for name, _ in seconds.most_common()}

"""Reads a window of time from the fewest roll-ups that cover it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...durations import parse_time
from ...errors import InvalidInput, parsing
from ...lifecycle.rollups import DAY, HOUR, MINUTE, SPANS, UNMERGED, Figures, Subject, decode_figures
from ...storage import Condition, Period, ReportRepository
from ..rollups import KEEP_MINUTES, additions_in


class Window(NamedTuple):
    """On the edges of roll-ups. `before` may be a little in the future."""

    since: int
    before: int


def window_of(since: object, until: object, now: int) -> Window:
    """Widened to whole minutes, or to whole hours where minutes are no longer kept."""
    with parsing("since"):
        start = parse_time(since, now)
    with parsing("until"):
        end = min(now + 1, parse_time(until, now)) if until else now + 1
    if end <= start:
        raise InvalidInput("since", "it must be before " + ("until" if until else "now"))
    return Window(floor(start, now), -(-end // _grain(end, now)) * _grain(end, now))


def floor(time: int, now: int) -> int:
    return time // _grain(time, now) * _grain(time, now)


def read_figures(
    repository: ReportRepository,
    since: int,
    before: int,
    where: Collection[Condition] = (),
    longest: int = DAY,
) -> Iterator[tuple[int, Subject, Figures]]:
    """Each with the start of its period, which is no longer than `longest`. Subjects come many times."""
    periods = [*_cover(since, before, [span for span in SPANS if span <= longest]), Period(UNMERGED)]
    # An unmerged roll-up names no subject, so it has to pass each condition.
    loosened = [one._replace(value=[*one.value, ""]) for one in where]
    for rollup in repository.read_periods(periods, loosened):
        if rollup.span == UNMERGED:
            for (starts_at, subject), figures in additions_in(rollup):
                if since <= starts_at < before and all(one.holds(subject) for one in where):
                    yield starts_at, subject, figures
        elif all(one.holds(rollup) for one in where):
            yield (
                rollup.starts_at,
                Subject(rollup.queue_name, rollup.actor_name, rollup.host),
                decode_figures(rollup.body),
            )


def _cover(since: int, before: int, spans: list[int]) -> Iterator[Period]:
    if since >= before or not spans:
        return
    *shorter, span = spans
    first, last = -(-since // span) * span, before // span * span
    if first < last:
        yield Period(span, first, last)
        yield from _cover(since, first, shorter)
        yield from _cover(last, before, shorter)
    else:
        yield from _cover(since, before, shorter)


def _grain(time: int, now: int) -> int:
    return MINUTE if time > now - KEEP_MINUTES else HOUR

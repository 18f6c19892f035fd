"""Pages of attempts. A page looks at a bounded number of rows, and says so if that left any unseen."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from ...durations import LATEST_TIME, to_datetime
from ...errors import InvalidInput, parsing
from ...ids import ID_LIMIT
from ...lifecycle.attempt import Attempt
from ...storage import ReportRepository, Row, Search
from ...text import parse_choice
from ..jobs import attempts_of

#: The most rows of one index range that a page looks at.
LOOKED_AT = 50_000
MOST_ROWS = 100_000
SORTS = {
    "time": "changed_at",
    "duration": "duration_us",
    "wait": "wait_us",
    "cpu": "cpu_us",
    "memory": "peak_rss_growth_bytes",
    "attempt": "attempt",
}
_FIRST_LOOK = 1000
_PAGE = 1000
_MOST_COUNTED = 10_000
#: The order, the position in it, and the first page's times where it had any. Numbers are in hex.
_CURSOR = re.compile(r"([a-z]+)([._])(-?N)\.(-1|[0-7]?N)(?:\.(N)\.(N))?".replace("N", "[0-9a-f]{1,15}"))


@dataclass(frozen=True, kw_only=True)
class Page:
    attempts: list[Attempt]
    #: Continues the list. None at its end.
    next_cursor: str | None
    #: Set if attempts beyond this time were not looked at, and may match.
    looked_as_far_as: datetime | None


def find(
    repository: ReportRepository, search: Search, sort: str, limit: int, cursor: str | None, *, thorough: bool
) -> Page:
    with parsing("sort"):
        sort = parse_choice(*SORTS)(sort)
    if not 1 <= limit <= MOST_ROWS:
        raise InvalidInput("limit", f"give a number from 1 to {MOST_ROWS:,}")
    search = replace(search, order_by=SORTS[sort], limit=limit + 1)
    if cursor:
        search = _resume(search, sort, cursor)
    if sort == "time":
        rows, edge = in_time(repository, search, thorough=thorough)
        after = None if edge is None else _past(search, edge)
    else:
        rows, search, edge = _sorted(repository, search, thorough=thorough)
        after = None
    if len(rows) > limit:
        after = search.position(rows[limit - 1])
    return Page(
        attempts=attempts_of(repository, rows[:limit]),
        next_cursor=after and _cursor(search, sort, after),
        looked_as_far_as=to_datetime(edge),
    )


def count(repository: ReportRepository, search: Search) -> tuple[int, bool]:
    """How many match, and whether that is all. It stops early where there are very many."""
    rows, edge = in_time(repository, replace(search, limit=_MOST_COUNTED))
    return len(rows), edge is None and len(rows) < _MOST_COUNTED


def each_page(repository: ReportRepository, search: Search) -> Iterator[list[Row]]:
    """Every match, in order of time. A page is empty where a long stretch had none."""
    search = replace(search, limit=_PAGE)
    while True:
        rows, edge = in_time(repository, search)
        yield rows
        if len(rows) < _PAGE and edge is None:
            return
        search = replace(search, after=search.position(rows[-1]) if edge is None else _past(search, edge))


def in_time(
    repository: ReportRepository, search: Search, *, thorough: bool = False
) -> tuple[list[Row], int | None]:
    """Also gives the time at which it stopped looking, if it did before the page was full."""
    rows: list[Row] = []
    budget = max(search.limit, _FIRST_LOOK)
    while True:
        edge = repository.reach(search, budget)
        rows += repository.search(replace(_within(search, edge), limit=search.limit - len(rows)))
        if len(rows) == search.limit or edge is None:
            return rows, None
        if budget >= LOOKED_AT and not thorough:
            return rows, edge
        search, budget = replace(search, after=_past(search, edge)), max(budget, LOOKED_AT)


def _sorted(
    repository: ReportRepository, search: Search, *, thorough: bool
) -> tuple[list[Row], Search, int | None]:
    """No index has this order, so it is that of the latest rows. The search comes back bounded to them."""
    rows: list[Row] = []
    search = stretch = replace(search, changed_before=min(search.changed_before, repository.now() + 1))
    while True:
        edge = repository.reach(
            replace(stretch, order_by="changed_at", ascending=False, after=None), LOOKED_AT
        )
        rows = search.best(
            [*rows, *repository.search(replace(stretch, changed_since=edge or search.changed_since))]
        )
        if edge is None or not thorough:
            return rows, search, edge
        stretch = replace(stretch, changed_before=edge)


def _within(search: Search, edge: int | None) -> Search:
    if edge is None:
        return search
    return (
        replace(search, changed_before=edge + 1) if search.ascending else replace(search, changed_since=edge)
    )


def _past(search: Search, edge: int) -> tuple[int, int]:
    return (edge + 1, -1) if search.ascending else (edge - 1, ID_LIMIT - 1)


def _cursor(search: Search, sort: str, after: tuple[int, int]) -> str:
    times = search.changed_since, search.changed_before
    numbers = after if times == (0, LATEST_TIME) else (*after, *times)
    return sort + ("_" if search.ascending else ".") + ".".join(f"{number:x}" for number in numbers)


def _resume(search: Search, sort: str, cursor: str) -> Search:
    """The cursor keeps the first page's times, so that `since=2h` does not slide between pages."""
    if not (match := _CURSOR.fullmatch(cursor)):
        raise InvalidInput("cursor", "it is not one that a page gave")
    if (match[1], match[2] == "_") != (sort, search.ascending):
        raise InvalidInput("cursor", "it belongs to another order; keep the first page's sort and direction")
    if match[5]:
        search = replace(search, changed_since=int(match[5], 16), changed_before=int(match[6], 16))
    return replace(search, after=(int(match[3], 16), int(match[4], 16)))

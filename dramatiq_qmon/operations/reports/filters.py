"""Which attempts are meant. One definition gives the keywords, the flags and the query parameters."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any

from ...durations import LATEST_TIME, SECOND, parse_duration, parse_time, to_datetime
from ...errors import InvalidInput, parsing
from ...lifecycle.rows import STATUSES
from ...settings import Settings
from ...storage import Condition, Repository, Search
from ...text import parse_choice, parse_names, storable, storable_name
from ..batches import BATCHES, list_batches
from ..declarations import read_pools

MOST_VALUES = 20
LONGEST_VALUE = 500

Names = str | Collection[str] | None
Time = str | datetime | timedelta | None
Span = str | float | timedelta | None

_COLUMNS = {
    "queue": "queue_name",
    "actor": "actor_name",
    "display_name": "display_name",
    "host": "host",
    "exception": "exception_class",
    "error": "error_group",
    "parent": "parent_job_id",
}


def _filter(kind: str, about: str, takes: object = str | None) -> Any:
    """`takes` is its type where everything arrives as text, and `kind` what help calls its value."""
    return field(default=None, metadata={"takes": takes, "kind": kind, "about": about})


def _names_filter(kind: str, about: str) -> Any:
    return _filter(kind, about, list[str] | None)


@dataclass(frozen=True, kw_only=True)
class JobFilter:
    """An attempt must match every field that is set, and any one of a field's names."""

    status: Names = _names_filter("STATUS", f"Any of {', '.join(STATUSES)}.")
    queue: Names = _names_filter("NAME", "On this queue.")
    pool: Names = _names_filter("NAME", "On a queue of this pool.")
    actor: Names = _names_filter("NAME", "Of this actor.")
    display_name: Names = _names_filter("NAME", "With exactly this display name.")
    tag: Names = _names_filter("TAG", "With this tag.")
    host: Names = _names_filter("NAME", "Run on this host.")
    exception: Names = _names_filter("CLASS", "Ended by this exception class.")
    error: Names = _names_filter("GROUP", "In this error group.")
    batch: Names = _names_filter("ID", "In this batch. The start of its id is enough.")
    parent: Names = _names_filter("JOB_ID", "Sent by this job.")
    since: Time = _filter("TIME", "Last changed at or after 2h (ago), 14:05 or 2027-01-02.")
    until: Time = _filter("TIME", "Last changed before this time.")
    min_duration: Span = _filter("SPAN", "Ran for at least this long, such as 500ms or 2m.")
    max_duration: Span = _filter("SPAN", "Ran for at most this long.")
    attempt: int | str | None = _filter("N", "This attempt number; 3+ means the third and later.")
    text: str | None = _filter("TEXT", "In the job id, a name, a tag, the error or the arguments.")
    dead: bool = field(
        default=False, metadata={"takes": bool, "kind": None, "about": "Only dead-lettered attempts."}
    )

    def __post_init__(self) -> None:
        # An unset shell variable or an empty list must not widen a repair to every job.
        for name, value in self.given().items():
            if not isinstance(value, Collection):
                continue
            if not value or not all(
                str(one).strip(" ,") for one in ([value] if isinstance(value, str) else value)
            ):
                raise InvalidInput(name, "it is empty")

    def given(self) -> dict[str, Any]:
        values = ((one.name, getattr(self, one.name)) for one in fields(self))
        return {name: value for name, value in values if value is not None and value is not False}

    def __str__(self) -> str:
        def spell(name: str, value: Any) -> str:
            shown = (
                " or ".join(value) if isinstance(value, Collection) and not isinstance(value, str) else value
            )
            if name in ("since", "until"):
                shown = re.sub(r"T(..:..:..)\.\d+\+00:00", r" \1 UTC", str(shown))
            return name if value is True else f"{name.replace('_', ' ')} {shown}"

        return ", ".join(spell(*pair) for pair in self.given().items()) or "everything"


FILTERS = {one.name: one for one in fields(JobFilter)}


def to_search(repository: Repository, settings: Settings, wanted: JobFilter, now: int) -> Search:
    """Raises `InvalidInput`. The search's limit is left for the caller to set."""
    with parsing("status"):
        statuses = [
            parse_choice(*STATUSES)(name) for names in _names(wanted, "status") for name in parse_names(names)
        ]
    since, until = _times(wanted, now)
    if len(wanted.text or "") > LONGEST_VALUE:
        raise InvalidInput("text", f"at most {LONGEST_VALUE} characters")
    return Search(
        statuses=set(statuses or STATUSES),
        limit=0,
        changed_since=since,
        changed_before=until,
        where=list(_conditions(repository, settings, wanted)),
        text=storable(wanted.text or "").strip(),
    )


def with_fixed_times(filters: dict[str, Any], now: int) -> dict[str, Any]:
    """The same filters, but what comes to match only later is left out."""
    since, until = _times(JobFilter(**filters), now)
    times = {"since": since, "until": min(now, until)}
    return filters | {name: to_datetime(time).isoformat() for name, time in times.items() if time}


def queues_of_pools(repository: Repository, settings: Settings, names: Collection[str]) -> list[str]:
    table = read_pools(repository, settings.pools)
    with parsing("pool"):
        pools = [table.get(name) for name in names]
    known = {queue for _, queue, _, _ in repository.read_totals()} | table.named.keys()
    return [queue for queue in known if queue and table.pool_of(queue) in pools]


def _times(wanted: JobFilter, now: int) -> tuple[int, int]:
    with parsing("since"):
        since = parse_time(wanted.since, now) if wanted.since else 0
    with parsing("until"):
        until = parse_time(wanted.until, now) if wanted.until else LATEST_TIME
    if until <= since:
        raise InvalidInput("until", "it must be later than since")
    return since, until


def _conditions(repository: Repository, settings: Settings, wanted: JobFilter) -> Iterator[Condition]:
    for name, column in _COLUMNS.items():
        if values := _names(wanted, name):
            yield Condition(column, "among", values)
    if tags := _names(wanted, "tag"):
        yield Condition("tags", "has_line", tags)
    if pools := _names(wanted, "pool"):
        yield Condition("queue_name", "among", queues_of_pools(repository, settings, pools))
    if batches := _names(wanted, "batch"):
        yield Condition("batch_id", "among", [_batch_id(repository, start) for start in batches])
    for name, test in ("min_duration", "at_least"), ("max_duration", "at_most"):
        if (span := getattr(wanted, name)) is not None:
            with parsing(name):
                microseconds = 0 if span in (0, "0") else round(parse_duration(span) * SECOND)
            yield Condition("duration_us", test, microseconds)  # type: ignore[arg-type]
    if wanted.attempt is not None:
        if not (match := re.fullmatch(r"([1-9]\d{0,8})(\+?)", str(wanted.attempt).strip(), re.ASCII)):
            raise InvalidInput("attempt", f"write a number from 1, such as 3 or 3+, not {wanted.attempt!r}")
        yield Condition("attempt", "at_least", int(match[1]))
        if not match[2]:
            yield Condition("attempt", "at_most", int(match[1]))
    if wanted.dead:
        yield Condition("rejected", "among", [True])
        yield Condition("superseded", "among", [False])


def _names(wanted: JobFilter, name: str) -> list[str]:
    value = getattr(wanted, name) or ()
    values = [value] if isinstance(value, str) else list(value)
    if len(values) > MOST_VALUES:
        raise InvalidInput(name, f"at most {MOST_VALUES} values")
    return [storable_name(one) for one in values]


def _batch_id(repository: Repository, start: str) -> str:
    if BATCHES.read(repository, start):
        return start
    found = [batch.id for batch in list_batches(repository) if batch.id.startswith(start)]
    if len(found) > 1:
        raise InvalidInput("batch", f"several batches have an id that starts with {start!r}")
    return found[0] if found else start

"""Turns a search into ranges of indexes. It chooses the index itself, so its cost is known in advance."""

from collections.abc import Collection, Iterator
from functools import reduce
from operator import and_, or_
from typing import Any

from peewee import SQL, Case, fn

from ...lifecycle.rows import Row
from ..contract import Period
from ..search import TEXT_DETAILS, TEXT_FIELDS, Condition, Search
from .dialect import Dialect
from .tables import CLOSED_ROWS, DETAILS, OPEN_ROWS, ROLLUPS, StructTable

_STATUSES = {
    OPEN_ROWS: {"queued", "processing", "timeout", "cancelled"},
    CLOSED_ROWS: {"completed", "failed", "timeout", "skipped", "cancelled", "released"},
}
#: Each has an index in order of time. The first that a search names is used, or else the one by status.
_INDEXED = {
    OPEN_ROWS: ("parent_job_id", "batch_id"),
    CLOSED_ROWS: ("parent_job_id", "error_group", "batch_id", "actor_name"),
}
#: No open row has a value in these.
_OF_OUTCOMES = {"error_group", "exception_class", "duration_us"}
_LAST_CHARACTER = "\U0010ffff"
_NEVER = SQL("1 = 0")


class Searches:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def rows(self, search: Search) -> list[Any]:
        """Together they hold the answer."""
        queries = []
        for table, in_range in self._ranges(search):
            key, tests = self._key(table, search.order_by), self._tests(table, search)
            if search.after is not None:
                value, row_id = search.after
                beyond = (key > value) if search.ascending else (key < value)
                tests.append(
                    beyond
                    | (
                        (key == value)
                        & ((table.c.id > row_id) if search.ascending else (table.c.id < row_id))
                    )
                )
            # Wrapped so that the planner cannot take another index for them.
            passes = Case(None, [(reduce(and_, tests), SQL("1"))], SQL("0")) == SQL("1")
            query = table.table.select(SQL("*")).where(in_range, passes)
            queries.append(query.order_by(*_directed(search, key, table.c.id)).limit(search.limit))
        return queries

    def edges(self, search: Search, rows: int) -> list[Any]:
        """For each range that is longer than `rows`, the time at that place in it."""
        return [
            table.table.select(table.c.changed_at)
            .where(in_range)
            .order_by(*_directed(search, table.c.changed_at))
            .limit(1)
            .offset(rows)
            for table, in_range in self._ranges(search)
        ]

    def job_ids(self, prefix: str, limit: int) -> list[Any]:
        return [
            table.table.select(table.c.job_id)
            .distinct()
            .where(table.c.job_id >= prefix, table.c.job_id <= prefix + _LAST_CHARACTER)
            .where(Case(None, [(table.c.hidden, SQL("1"))], SQL("0")) == SQL("0"))
            .order_by(table.c.job_id)
            .limit(limit)
            for table in _STATUSES
        ]

    def rollups(self, period: Period, where: Collection[Condition] = ()) -> Any:
        time = ROLLUPS.c.starts_at
        return ROLLUPS.table.select(SQL("*")).where(
            ROLLUPS.c.span == period.span,
            time >= period.since,
            time < period.before,
            *(self._test(ROLLUPS, condition) for condition in where),
        )

    def _ranges(self, search: Search) -> Iterator[tuple[StructTable[Row], Any]]:
        since, before = search.changed_since, search.changed_before
        if search.after is not None and search.order_by == "changed_at":
            time = search.after[0]
            since, before = (max(since, time), before) if search.ascending else (since, min(before, time + 1))
        named = {one.field: one.value for one in search.where if one.test == "among"}
        # Other outcomes are rare, so their own index is shorter than an actor's.
        if "completed" not in search.statuses:
            named.pop("actor_name", None)
        for table, possible in _STATUSES.items():
            statuses = sorted(possible.intersection(search.statuses))
            if not statuses or (
                table is OPEN_ROWS and any(one.field in _OF_OUTCOMES for one in search.where)
            ):
                continue
            if field := next((field for field in _INDEXED[table] if field in named), None):
                starts = [getattr(table.c, field) == value for value in set(named[field])]
            else:
                starts = [(table.c.hidden == search.hidden) & (table.c.status == one) for one in statuses]
            for start in starts:
                yield table, start & (table.c.changed_at >= since) & (table.c.changed_at < before)

    def _tests(self, table: StructTable[Row], search: Search) -> list[Any]:
        tests = [table.c.hidden == search.hidden, table.c.status.in_(list(search.statuses))]
        tests += [self._test(table, condition) for condition in search.where]
        if search.text:
            details = DETAILS.table.select(SQL("1")).where(
                DETAILS.c.id == table.c.id, self._has_text(DETAILS, TEXT_DETAILS, search.text)
            )
            # A scalar, since PostgreSQL may answer an EXISTS by reading the whole table.
            in_details = table.c.has_details & (fn.COALESCE(details, SQL("0")) == SQL("1"))
            tests.append(self._has_text(table, TEXT_FIELDS, search.text) | in_details)
        return tests

    def _test(self, table: StructTable[Any], condition: Condition) -> Any:
        column, value = getattr(table.c, condition.field), condition.value
        if condition.test == "at_least":
            return column >= value
        if condition.test == "at_most":
            return column <= value
        if not value:
            return _NEVER
        if condition.test == "among":
            return column.in_(list(value))
        lines = self._dialect.joined("\n", column, "\n")
        return reduce(or_, (self._dialect.position(lines, f"\n{line}\n") > 0 for line in value))

    def _has_text(self, table: StructTable[Any], fields: Collection[str], text: str) -> Any:
        columns = (fn.LOWER(getattr(table.c, field)) for field in fields)
        return reduce(or_, (self._dialect.position(column, fn.LOWER(text)) > 0 for column in columns))

    def _key(self, table: StructTable[Row], name: str) -> Any:
        rows, unknown = table.c, SQL("-1")
        if name == "changed_at":
            return rows.changed_at
        if name != "wait_us":
            return fn.COALESCE(getattr(rows, name), unknown)
        has_none = (
            rows.started_at.is_null() | rows.ready_at.is_null() | rows.repeated | (rows.status == "cancelled")
        )
        return Case(
            None, [(has_none, unknown)], self._dialect.greatest(rows.started_at - rows.ready_at, SQL("0"))
        )


def _directed(search: Search, *keys: Any) -> list[Any]:
    return [key if search.ascending else key.desc() for key in keys]

"""Both contracts, on SQL."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal
from zlib import crc32

from msgspec.structs import astuple
from peewee import SQL, NodeList, chunked, fn

from ...durations import LATEST_TIME
from ...errors import SettingsError
from ...haste import WHILE_HOLDING_LOCKS, switching_every
from ...lifecycle.fold import Changes
from ...lifecycle.records import Details
from ...lifecycle.rollups import Rollup
from ...lifecycle.rows import Row
from ...lifecycle.totals import QUEUED, Series, Total, lane_label
from ..contract import Backlog, Lane, Period, Queued, ReportRepository
from ..search import Condition, Search
from .connection import Connection
from .searches import Searches
from .statements import Statements
from .tables import (
    DETAILS,
    LOCK_SLOTS,
    NOTES,
    OPEN_ROWS,
    ROLLUPS,
    TOTALS,
    S,
    StructTable,
    key_id,
)
from .target import parse_target
from .writes import writes

_LANES_A_STATEMENT = 100


class PeeweeRepository(ReportRepository):
    """Tables that start with `qmon_`, in the database of a URL or of a Peewee database object.

    It opens a connection of its own when first used. Only `migrate` creates anything.
    """

    def __init__(self, database: object) -> None:
        try:
            self._target = parse_target(database)
        except ValueError as error:
            raise SettingsError(f"database: {error}") from None
        self._dialect = self._target.dialect
        self._connection = Connection(self._target)
        self._searches = Searches(self._dialect)

    @property
    def address(self) -> str | None:
        return self._target.address

    def migrate(self) -> None:
        self._connection.migrate()

    def close(self) -> None:
        self._connection.close()

    def now(self) -> int:
        return self._connection.run(self._dialect.now)

    @contextmanager
    def transaction(self, locks: Collection[str]) -> Iterator[None]:
        with ExitStack() as holding, self._connection.transaction():
            if locks and self._dialect.needs_row_locks:
                slots = {crc32(name.encode()) % LOCK_SLOTS for name in locks}
                members = self._dialect.members(slots)
                self._fetch(self._sql.lock, members)
            # Left only after the commit.
            holding.enter_context(switching_every(WHILE_HOLDING_LOCKS))
            yield

    def write(self, changes: Changes) -> None:
        stages = writes(self._sql, self._dialect, changes)
        self._connection.run(lambda db: self._dialect.execute_all(db, stages))

    def read_rows(self, job_ids: Collection[str]) -> list[Row]:
        if not job_ids:
            return []
        wanted = set(job_ids)
        members = self._dialect.members(wanted)
        rows = self._read(OPEN_ROWS, self._sql.rows_of_jobs, members, members)
        # MySQL ignores trailing spaces when it compares.
        return [row for row in rows if row.job_id in wanted]

    def read_open_rows(self) -> list[Row]:
        return self._read(OPEN_ROWS, self._sql.open_rows)

    def read_running_rows(self) -> list[Row]:
        return self._read(OPEN_ROWS, self._sql.running_rows)

    def read_details(self, row_ids: Collection[int]) -> dict[int, Details]:
        if not row_ids:
            return {}
        stored = self._read(DETAILS, self._sql.details, self._dialect.members(row_ids))
        return {texts.id: Details(*astuple(texts)[1:]) for texts in stored}

    def read_note(self, kind: str, name: str) -> str | None:
        return next((note.body for note in self._read(NOTES, self._sql.note, key_id(kind, name))), None)

    def read_notes(self, kind: str) -> dict[str, str]:
        return {note.name: note.body for note in self._read(NOTES, self._sql.notes, kind)}

    def read_totals(self) -> dict[Series, Total]:
        return {
            (total.metric, total.queue_name, total.actor_name, total.label): Total(total.value, total.peak)
            for total in self._read(TOTALS, self._sql.totals)
        }

    def read_total(self, series: Series) -> Total:
        found = self._read(TOTALS, self._sql.total, key_id(*series))
        return Total(found[0].value, found[0].peak) if found else Total()

    def read_open_rows_by_id(self, row_ids: Collection[int]) -> list[Row]:
        return (
            self._read(OPEN_ROWS, self._sql.open_rows_by_id, self._dialect.members(row_ids))
            if row_ids
            else []
        )

    def read_backlogs(self, now: int) -> dict[Lane, Backlog]:
        lanes = {
            total.id: Lane(total.queue_name, *map(int, total.label.split(":")))
            for total in self._read(TOTALS, self._sql.lanes)
        }
        backlogs = {}
        for keys in chunked(lanes, _LANES_A_STATEMENT):
            parameters = [value for key in keys for value in (*lanes[key], now, *lanes[key], key)]
            with self._planned():
                found = self._fetch(" UNION ALL ".join([self._sql.backlog] * len(keys)), *parameters)
            for key, queued, not_due, earliest in found:
                if queued:
                    backlogs[lanes[key]] = Backlog(
                        queued - not_due, not_due, earliest if queued > not_due else None
                    )
        return backlogs

    def read_queued(
        self, queued: Queued, by: Literal["ready_at", "published_at"], limit: int, skip: int = 0
    ) -> list[Row]:
        # The index by `ready_at` keeps brokers apart, so each gets a range of its own.
        groups = [[one] for one in queued.broker_ids] if by == "ready_at" else [queued.broker_ids]
        offset = skip if len(groups) == 1 else 0
        ranges = [
            _select_queued(replace(queued, broker_ids=group), SQL("*"))
            .order_by(getattr(OPEN_ROWS.c, by))
            .limit(limit + skip - offset)
            .offset(offset)
            for group in groups
        ]
        return sorted(self._read_ranges(OPEN_ROWS, ranges), key=attrgetter(by))[skip - offset :][:limit]

    def count_published(self, queue_name: str, place: int, broker_ids: Collection[int], until: int) -> int:
        # The stored total less the few later rows, in one statement.
        series = [key_id(QUEUED, queue_name, "", lane_label(place, broker_id)) for broker_id in broker_ids]
        later = _select_queued(
            Queued(queue_name, place, broker_ids, published_after=until), OPEN_ROWS.c.published_at
        )
        later = self._dialect.count(later.order_by(OPEN_ROWS.c.published_at))
        total = TOTALS.table.select(fn.SUM(TOTALS.c.value), later).where(TOTALS.c.id.in_(series))
        with self._planned():
            [(queued, too_late)] = self._fetch(*self._build(total))
        return int(queued or 0) - int(too_late)

    def search(self, search: Search) -> list[Row]:
        return search.best(self._read_ranges(OPEN_ROWS, self._searches.rows(search)))

    def reach(self, search: Search, rows: int) -> int | None:
        edges = self._fetch_column(self._searches.edges(search, rows))
        return (min if search.ascending else max)(edges, default=None)

    def read_job_ids(self, prefix: str, limit: int) -> list[str]:
        found = set(self._fetch_column(self._searches.job_ids(prefix, limit)))
        return sorted(job_id for job_id in found if job_id.startswith(prefix))[:limit]

    def read_periods(self, periods: Collection[Period], where: Collection[Condition] = ()) -> list[Rollup]:
        return self._read_ranges(ROLLUPS, [self._searches.rollups(period, where) for period in periods])

    def read_rollups(
        self, span: int, *, since: int = 0, before: int = LATEST_TIME, limit: int
    ) -> list[Rollup]:
        query = self._searches.rollups(Period(span, since, before)).order_by(ROLLUPS.c.starts_at).limit(limit)
        return sorted(self._read_ranges(ROLLUPS, [query]), key=attrgetter("starts_at"))

    def read_rollups_by_id(self, ids: Collection[int]) -> list[Rollup]:
        return self._read(ROLLUPS, self._sql.rollups_by_id, self._dialect.members(ids)) if ids else []

    def _read_ranges(self, table: StructTable[S], ranges: list[Any]) -> list[S]:
        """Several index ranges in one statement, so that no row is missed as it moves between them."""
        # As text, since building the columns again for each range would take longer than reading it.
        columns = SQL(", ".join(name.join(self._builder.quote) for name in table.types))
        packed = [rows.select_from(self._dialect.pack([columns])) for rows in ranges]
        with self._planned():
            return self._read(table, *self._build(NodeList(packed, glue=" UNION ALL "))) if ranges else []

    def _fetch_column(self, ranges: list[Any]) -> list[Any]:
        union = NodeList([rows.select_from(SQL("*")) for rows in ranges], glue=" UNION ALL ")
        with self._planned():
            return [value for (value,) in self._fetch(*self._build(union))] if ranges else []

    def _planned(self) -> AbstractContextManager[None]:
        return self._connection.transaction() if self._dialect.plans_in_transaction else nullcontext()

    def _build(self, query: Any) -> tuple[Any, ...]:
        sql, parameters = self._builder.get_sql_context().sql(query).query()
        return sql, *parameters

    @cached_property
    def _builder(self) -> Any:
        """A database object that only builds SQL, and never connects."""
        return self._target.open()

    @cached_property
    def _sql(self) -> Statements:
        return Statements(self._builder, self._dialect)

    def _read(self, table: StructTable[S], sql: str, *parameters: object) -> list[S]:
        return table.decode(f"[{','.join(packed for (packed,) in self._fetch(sql, *parameters) if packed)}]")

    def _fetch(self, sql: str, *parameters: object) -> list[Any]:
        return self._connection.run(lambda db: list(db.execute_sql(sql, parameters).fetchall()))


def _select_queued(queued: Queued, *columns: Any) -> Any:
    rows = OPEN_ROWS.c
    conditions = [rows.place == queued.place, rows.queue_name == queued.queue_name]
    conditions.append(rows.broker_id.in_(list(queued.broker_ids)))
    if queued.published_after >= 0:
        conditions.append(rows.published_at > queued.published_after)
    if queued.ready_after >= 0:
        conditions.append(rows.ready_at > queued.ready_after)
    if queued.except_ids:
        # Written out, since there can be more of them than SQLite takes parameters.
        conditions.append(rows.id.not_in(SQL(f"({','.join(f'{row_id:d}' for row_id in queued.except_ids)})")))
    return OPEN_ROWS.table.select(*columns).where(*conditions)

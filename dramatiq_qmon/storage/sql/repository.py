"""Both contracts, on SQL."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import astuple

from ...errors import SettingsError
from ...ids import id_of
from ...lifecycle.fold import Changes
from ...lifecycle.records import Details
from ...lifecycle.rows import Row
from ...lifecycle.totals import Series, Total
from ..contract import Backlog, ReportRepository, Search
from .connection import Connection
from .statements import Statements
from .tables import (
    CLOSED_ROWS,
    DETAILS,
    LOCK_SLOTS,
    NOTES,
    OPEN_ROWS,
    TOTALS,
    S,
    StoredDetails,
    StoredNote,
    StoredTotal,
    StructTable,
)
from .target import parse_target

#: Every batch writes much the same series and notes.
_key_id = lru_cache(maxsize=8192)(id_of)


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
        with self._connection.transaction():
            if locks and self._dialect.needs_row_locks:
                slots = {crc32(name.encode()) % LOCK_SLOTS for name in locks}
                self._execute(self._sql.lock, self._dialect.members(slots))
            yield

    def write(self, changes: Changes) -> None:
        for table, is_open in (OPEN_ROWS, True), (CLOSED_ROWS, False):
            self._replace(
                table,
                [row.id for row in changes.old_rows if row.is_open is is_open],
                [row for row in changes.new_rows if row.is_open is is_open],
            )
        self._replace(
            DETAILS,
            changes.details,
            [StoredDetails(row_id, *astuple(texts)) for row_id, texts in changes.details.items() if texts],
        )
        self._replace(
            NOTES,
            [_key_id(*key) for key in changes.notes],
            [
                StoredNote(_key_id(*key), *key, body)
                for key, body in changes.notes.items()
                if body is not None
            ],
        )
        # Every writer locks these rows: last, to hold them briefly, and in order, to avoid deadlocks.
        amounts = sorted((_key_id(*series), series, amount) for series, amount in changes.amounts.items())
        self._insert(
            self._sql.add_totals,
            [StoredTotal(key, *series, amount, max(amount, 0)) for key, series, amount in amounts],
        )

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
        return next((note.body for note in self._read(NOTES, self._sql.note, _key_id(kind, name))), None)

    def read_notes(self, kind: str) -> dict[str, str]:
        return {note.name: note.body for note in self._read(NOTES, self._sql.notes, kind)}

    def read_totals(self) -> dict[Series, Total]:
        return {
            (total.metric, total.queue_name, total.actor_name, total.label): Total(total.value, total.peak)
            for total in self._read(TOTALS, self._sql.totals)
        }

    def read_backlogs(self, now: int) -> dict[str, Backlog]:
        return {
            queue_name: Backlog(queued - delayed, delayed, earliest if queued > delayed else None)
            for queue_name, queued, delayed, earliest in self._fetch(self._sql.backlogs, now)
        }

    def search(self, search: Search) -> list[Row]:
        # One indexed range a status and table, in one statement so that no row is missed as it closes.
        parts, parameters = [], []
        for table in OPEN_ROWS, CLOSED_ROWS:
            for status in search.statuses:
                query = table.table.select(*table.columns).where(
                    (table.c.hidden == search.hidden) & (table.c.status == status)
                )
                if search.changed_before is not None:
                    query = query.where(table.c.changed_at < search.changed_before)
                latest = query.order_by(table.c.changed_at.desc(), table.c.id.desc()).limit(search.limit)
                packed = latest.select_from(self._dialect.pack([latest.c[name] for name in table.types]))
                sql, values = self._builder.get_sql_context().sql(packed).query()
                parts.append(sql)
                parameters += values
        rows = self._read(OPEN_ROWS, " UNION ALL ".join(parts), *parameters) if parts else []
        return heapq.nlargest(search.limit, rows, key=lambda row: (row.changed_at, row.id))

    @cached_property
    def _builder(self) -> Any:
        """A database object that only builds SQL, and never connects."""
        return self._target.open()

    @cached_property
    def _sql(self) -> Statements:
        return Statements(self._builder, self._dialect)

    def _replace(self, table: StructTable[S], old_ids: Collection[int], new: Sequence[S]) -> None:
        if old_ids:
            self._execute(self._sql.delete[table], self._dialect.members(old_ids))
        self._insert(self._sql.insert[table], new)

    def _insert(self, sql: str, structs: Sequence[S]) -> None:
        if structs:
            self._execute(sql, msgspec.json.encode(structs).decode())

    def _read(self, table: StructTable[S], sql: str, *parameters: object) -> list[S]:
        return table.decode(f"[{','.join(packed for (packed,) in self._fetch(sql, *parameters) if packed)}]")

    def _execute(self, sql: str, *parameters: object) -> None:
        self._connection.run(lambda db: db.execute_sql(sql, parameters))

    def _fetch(self, sql: str, *parameters: object) -> list[Any]:
        return self._connection.run(lambda db: list(db.execute_sql(sql, parameters).fetchall()))

"""The statements of the write path and of scrapes. Peewee builds each one once."""

from functools import lru_cache
from itertools import zip_longest
from typing import Any

from peewee import SQL, Select

from ...lifecycle import totals
from .dialect import Dialect
from .tables import CLOSED_ROWS, DETAILS, LOCK_SLOTS, LOCKS, NOTES, OPEN_ROWS, ROLLUPS, TOTALS, StructTable


class Statements:
    def __init__(self, db: Any, dialect: Dialect) -> None:
        self._db = db
        self._dialect = dialect
        parameter = SQL(db.param)
        tables: list[StructTable[Any]] = [OPEN_ROWS, CLOSED_ROWS, DETAILS, NOTES, ROLLUPS]

        self.insert = lru_cache(maxsize=256)(self._insert_text)
        self.delete = {
            table: self._text(table.table.delete().where(dialect.is_among(table.c.id, int)))
            for table in tables
        }
        self.add_totals = self._text(self._add_totals())
        slots = LOCKS.select(LOCKS.c.id).where(dialect.is_among(LOCKS.c.id, int)).order_by(LOCKS.c.id)
        # Counted, so that the answer is one row.
        self.lock = f"SELECT COUNT(*) FROM ({self._text(slots)} LIMIT {LOCK_SLOTS} FOR UPDATE) AS slots"

        # One statement, so that a row moving between the tables is seen exactly once.
        self.rows_of_jobs = " UNION ALL ".join(
            self._select(table, dialect.is_among(table.c.job_id, str)) for table in (OPEN_ROWS, CLOSED_ROWS)
        )
        self.open_rows = self._select(OPEN_ROWS)
        self.running_rows = self._select(OPEN_ROWS, OPEN_ROWS.c.place == SQL("0"))
        self.open_rows_by_id = self._select(OPEN_ROWS, dialect.is_among(OPEN_ROWS.c.id, int))
        self.details = self._select(DETAILS, dialect.is_among(DETAILS.c.id, int))
        self.note = self._select(NOTES, NOTES.c.id == parameter)
        self.notes = self._select(NOTES, NOTES.c.kind == parameter)
        self.rollups_by_id = self._select(ROLLUPS, dialect.is_among(ROLLUPS.c.id, int))
        empty = dialect.is_among(TOTALS.c.id, int) & (TOTALS.c.value == SQL("0"))
        self.delete_empty_totals = self._text(TOTALS.table.delete().where(empty))
        self.total = self._select(TOTALS, TOTALS.c.id == parameter)
        self.totals = self._select(TOTALS)
        self.lanes = self._select(
            TOTALS, TOTALS.c.metric == SQL(f"'{totals.QUEUED}'"), TOTALS.c.value > SQL("0")
        )
        self.backlog = self._text(self._backlog(parameter))

    def _text(self, query: Any) -> str:
        return str(self._db.get_sql_context().sql(query).query()[0])

    def _select(self, table: StructTable[Any], *conditions: Any) -> str:
        query = table.table.select(self._dialect.pack(table.columns))
        return self._text(query.where(*conditions) if conditions else query)

    def _insert_text(self, table: StructTable[Any], shared: tuple[bool, ...] = ()) -> str:
        """Takes one value for each column that `shared` marks, and then the rest as JSON."""
        return self._text(self._insert(table, shared))

    def _insert(self, table: StructTable[Any], shared: tuple[bool, ...] = ()) -> Any:
        columns = list(zip_longest(table.types.values(), shared))
        source, unpacked = self._dialect.unpack([kind for kind, is_shared in columns if not is_shared])
        cells = [
            self._dialect.parameter(kind) if is_shared else unpacked.pop(0) for kind, is_shared in columns
        ]
        # Without a WHERE, SQLite reads the ON of an upsert as a join.
        return table.table.insert(Select([source], cells).where(SQL("true")), columns=table.columns)

    def _add_totals(self) -> Any:
        value = TOTALS.c.value + self._dialect.offered("value")
        # The peak comes first, since MySQL's later assignments see the earlier ones.
        update = {TOTALS.c.peak: self._dialect.greatest(TOTALS.c.peak, value), TOTALS.c.value: value}
        target = self._dialect.upsert_target(TOTALS.c.id)
        return self._insert(TOTALS).on_conflict(conflict_target=target, update=update)

    def _backlog(self, parameter: Any) -> Any:
        """Takes a lane, the time, the lane again and its total's id. A long queue is never counted."""
        rows = OPEN_ROWS.c
        lane = (rows.queue_name == parameter) & (rows.place == parameter) & (rows.broker_id == parameter)
        in_order = OPEN_ROWS.table.select(rows.ready_at).where(lane).order_by(rows.ready_at)
        not_due = self._dialect.count(in_order.where(rows.ready_at > parameter))
        columns = TOTALS.c.id, TOTALS.c.value, not_due, in_order.limit(SQL("1"))
        return TOTALS.table.select(*columns).where(TOTALS.c.id == parameter)

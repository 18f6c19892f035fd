"""Binds each table to the struct that its rows are read into. The migrations define the columns."""

from functools import lru_cache
from typing import Any, Generic, TypeVar, get_args, get_type_hints

import msgspec
from msgspec import Struct
from peewee import Table

from ...ids import id_of
from ...lifecycle.rollups import Rollup
from ...lifecycle.rows import Row

S = TypeVar("S", bound=Struct)

#: The id of a series or a note. Every batch writes much the same ones.
key_id = lru_cache(maxsize=8192)(id_of)


class StoredDetails(Struct, array_like=True):
    id: int
    arguments: str | None
    arguments_whole: bool
    exception_message: str | None
    traceback: str | None
    options: str | None


class StoredTotal(Struct, array_like=True):
    id: int
    metric: str
    queue_name: str
    actor_name: str
    label: str
    value: int
    peak: int


class StoredNote(Struct, array_like=True):
    id: int
    kind: str
    name: str
    body: str


class StructTable(Generic[S]):
    """Bound to no database, so two repositories in one process share no state."""

    def __init__(self, name: str, struct: type[S]) -> None:
        self.name = name
        #: `int`, `bool` or `str` by column, in the struct's order.
        self.types: dict[str, type] = {
            name: (get_args(kind) or [kind])[0] for name, kind in get_type_hints(struct).items()
        }
        self.table: Any = Table(name)
        self.c: Any = self.table.c
        self.columns = [getattr(self.c, column) for column in self.types]
        # Not strict, since SQLite and MySQL return booleans as 0 and 1.
        self.decode = msgspec.json.Decoder(list[struct], strict=False).decode  # type: ignore[valid-type]


#: Apart from history, so that ages never read it and it is almost never updated.
OPEN_ROWS = StructTable("qmon_open_rows", Row)
CLOSED_ROWS = StructTable("qmon_closed_rows", Row)
DETAILS = StructTable("qmon_details", StoredDetails)
TOTALS = StructTable("qmon_totals", StoredTotal)
ROLLUPS = StructTable("qmon_rollups", Rollup)
NOTES = StructTable("qmon_notes", StoredNote)

#: Rows that exist only to be locked, since locking an absent row locks nothing.
LOCKS: Any = Table("qmon_locks")
LOCK_SLOTS = 256

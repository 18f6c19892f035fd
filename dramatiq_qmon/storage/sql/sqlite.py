"""SQLite."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from peewee import SQL, NodeList, fn

from ...durations import now
from .dialect import (
    Dialect,
)


class Sqlite(Dialect):
    # A short wait that is repeated, since a fork has to wait for the call to return.
    # No statement is cached, since each would keep its last batch in memory.
    defaults: ClassVar[dict[str, Any]] = {"timeout": 0.2, "check_same_thread": False, "cached_statements": 0}
    needs_row_locks = False

    def check_driver(self) -> None:
        pass

    def connect(self, db: Any, *, create: bool) -> None:
        if db.database != ":memory:" and not os.path.exists(db.database):
            if not create:
                raise FileNotFoundError(
                    "the file does not exist; start a worker on it, or run `qmon migrate`"
                )
            # SQLite would make it readable by everyone.
            with suppress(FileExistsError):
                os.close(os.open(db.database, os.O_CREAT | os.O_EXCL, 0o600))
        db.connect()
        db.pragma("synchronous", "normal")
        # A batch touches pages all over the index by job. These keep it from writing each several times.
        db.pragma("cache_size", -3000)
        db.pragma("wal_autocheckpoint", 4000)
        db.pragma("temp_store", "memory")

    def begin(self, db: Any) -> None:
        db.begin("IMMEDIATE")

    @contextmanager
    def migration_lock(self, db: Any) -> Iterator[None]:
        db.pragma("journal_mode", "wal")
        with db.atomic("IMMEDIATE"):
            yield

    def now(self, db: Any) -> int:
        return now()

    def unpack(self, types: list[type]) -> tuple[Any, list[Any]]:
        return SQL("json_each(?)"), [SQL(f"json_extract(value, '$[{n}]')") for n in range(len(types))]

    def pack(self, columns: list[Any]) -> Any:
        return fn.group_concat(fn.json_array(*columns))

    def is_among(self, column: Any, kind: type) -> Any:
        return column.in_(SQL("(SELECT value FROM json_each(?))"))

    def parameter(self, kind: type) -> Any:
        return SQL("?")

    def greatest(self, *values: Any) -> Any:
        return fn.MAX(*values)

    def joined(self, *texts: Any) -> Any:
        return NodeList(texts, glue=" || ", parens=True)

    def binding(self, name: str) -> object:
        # A connection would go on using a file that was deleted or replaced.
        with suppress(OSError):
            return os.stat(name).st_ino
        return None

    def is_busy(self, error: Exception) -> bool:
        return "database is locked" in str(error)

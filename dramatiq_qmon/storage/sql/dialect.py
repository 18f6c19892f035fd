"""What differs between the three databases.

Rows travel as one JSON value in each direction. That is many times cheaper than a parameter a cell, and
the driver waits for the interpreter lock once a statement, not once a row: beside busy threads that counts.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import msgspec
import peewee
from peewee import SQL, fn

#: The longest that a frozen process may hold locks, and that others wait for one.
LOCK_TIMEOUT_SECONDS = 10
CONNECT_TIMEOUT_SECONDS = 5
#: A server that says nothing for this long is given up, and a new connection is tried.
NETWORK_TIMEOUT_SECONDS = 30

#: SQL and its parameters.
Statement = tuple[str, list[object]]


class Dialect(ABC):
    #: Connection options, unless the user gave their own.
    defaults: ClassVar[dict[str, Any]]
    #: Whether transactions must lock rows of `qmon_locks`.
    needs_row_locks = True
    #: Whether reads of an index range need the settings that `begin` makes.
    plans_in_transaction = False

    @abstractmethod
    def check_driver(self) -> None: ...

    @abstractmethod
    def connect(self, db: Any, *, create: bool) -> None: ...

    @abstractmethod
    def begin(self, db: Any) -> None: ...

    @abstractmethod
    @contextmanager
    def migration_lock(self, db: Any) -> Iterator[None]: ...

    @abstractmethod
    def now(self, db: Any) -> int: ...

    @abstractmethod
    def unpack(self, types: list[type]) -> tuple[Any, list[Any]]:
        """A source that spreads a parameter (a JSON array of arrays) into rows, and its columns."""

    @abstractmethod
    def pack(self, columns: list[Any]) -> Any:
        """An expression whose values, joined by commas, are the selected rows as JSON arrays."""

    @abstractmethod
    def is_among(self, column: Any, kind: type) -> Any:
        """A condition with one parameter, which `members` makes."""

    def execute_all(self, db: Any, stages: list[list[Statement]]) -> None:
        """In as few round trips as the server allows, since other writers wait for our locks."""
        for stage in stages:
            for sql, parameters in stage:
                db.execute_sql(sql, parameters)

    def parameter(self, kind: type) -> Any:
        return SQL("%s")

    def members(self, values: Collection[object]) -> object:
        return msgspec.json.encode(list(values)).decode()

    def upsert_target(self, column: Any) -> list[Any] | None:
        return [column]

    def offered(self, column: str) -> Any:
        """In an upsert, the value that the insert would have written."""
        return getattr(peewee.EXCLUDED, column)

    def count(self, ordered: Any) -> Any:
        """How many rows an ordered query has."""
        return ordered.order_by().select(fn.COUNT(SQL("*")))

    def greatest(self, *values: Any) -> Any:
        return fn.GREATEST(*values)

    def joined(self, *texts: Any) -> Any:
        return fn.CONCAT(*texts)

    def position(self, text: Any, part: Any) -> Any:
        """From 1, or 0 if it is not there."""
        return fn.INSTR(text, part)

    def limit_waits(self, db: Any) -> None:  # noqa: B027
        """Called once the schema is in order, since a migration may take any time."""

    def socket_of(self, db: Any) -> int | None:
        return None

    def binding(self, name: str) -> object:
        """What an open connection is tied to. When that changes, a new one is needed."""
        return None

    def is_refusal(self, error: Exception) -> bool:
        """The error is about the data, and would come again."""
        return isinstance(error, peewee.DataError | peewee.IntegrityError)

    def is_busy(self, error: Exception) -> bool:
        """The error means only that another process holds a lock for the moment."""
        return False


def parameters_of(statements: list[Statement]) -> list[object]:
    return [value for _, some in statements for value in some]

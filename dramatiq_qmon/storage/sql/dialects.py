"""What differs between the three databases.

Rows travel as one JSON value in each direction. That is many times cheaper than a parameter a cell, and
the driver waits for the interpreter lock once a statement, not once a row: beside busy threads that counts.
"""

import os
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import msgspec
import peewee
from peewee import SQL, NodeList, fn

from ...durations import now
from ...errors import MissingExtra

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

    def execute_all(self, db: Any, statements: list[Statement]) -> None:
        for sql, parameters in statements:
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


class Postgres(Dialect):
    defaults: ClassVar[dict[str, Any]] = {
        "prefer_psycopg3": True,
        # Prepared statements outlive a transaction, which PgBouncer's connections do not.
        "prepare_threshold": None,
        "client_encoding": "utf8",
        "application_name": "dramatiq-qmon",
        "connect_timeout": CONNECT_TIMEOUT_SECONDS,
        "keepalives_idle": NETWORK_TIMEOUT_SECONDS // 2,
        "tcp_user_timeout": NETWORK_TIMEOUT_SECONDS * 1000,
    }
    _CASTS: ClassVar[dict[type, str]] = {int: "bigint", bool: "boolean", str: "text"}
    plans_in_transaction = True
    _MIGRATION_LOCK = int.from_bytes(b"qmon")

    def check_driver(self) -> None:
        if getattr(peewee, "psycopg", None) is None:
            raise MissingExtra("PostgreSQL", "postgres")

    def connect(self, db: Any, *, create: bool) -> None:
        db.connect()

    def begin(self, db: Any) -> None:
        db.execute_sql(
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f"SET LOCAL lock_timeout = '{2 * LOCK_TIMEOUT_SECONDS}s';"
            f"SET LOCAL idle_in_transaction_session_timeout = '{LOCK_TIMEOUT_SECONDS}s';"
            # A queue grows a thousandfold between two ANALYZEs, and every statement here has its index.
            "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;"
            "SET LOCAL jit = off"
        )

    def execute_all(self, db: Any, statements: list[Statement]) -> None:
        """In one round trip, since other writers wait for our locks. That takes binding in the client."""
        connection = db.connection()
        usual, connection.cursor_factory = connection.cursor_factory, sys.modules["psycopg"].ClientCursor
        try:
            db.execute_sql(
                ";".join(sql for sql, _ in statements), [p for _, some in statements for p in some]
            )
        finally:
            connection.cursor_factory = usual

    def parameter(self, kind: type) -> Any:
        return SQL(f"%s::{self._CASTS[kind]}")

    def joined(self, *texts: Any) -> Any:
        return NodeList(texts, glue=" || ", parens=True)

    def position(self, text: Any, part: Any) -> Any:
        return fn.STRPOS(text, part)

    def limit_waits(self, db: Any) -> None:
        # psycopg has no timeout for a reply, and TCP's do not notice a peer that is connected but frozen.
        connection = db.connection()
        wait = connection.wait
        connection.wait = lambda steps, *args, **options: wait(_with_deadline(steps), *args, **options)

    def socket_of(self, db: Any) -> int | None:
        return int(db.connection().fileno())

    def count(self, ordered: Any) -> Any:
        # The order is kept, since it chooses the index.
        return ordered.select_from(fn.COUNT(SQL("*")))

    @contextmanager
    def migration_lock(self, db: Any) -> Iterator[None]:
        with db.atomic("READ COMMITTED"):
            db.execute_sql("SELECT pg_advisory_xact_lock(%s)", [self._MIGRATION_LOCK])
            yield

    def now(self, db: Any) -> int:
        return int(db.execute_sql("SELECT extract(epoch FROM clock_timestamp()) * 1000000").fetchone()[0])

    def unpack(self, types: list[type]) -> tuple[Any, list[Any]]:
        cells = [SQL(f"(cells->>{n})::{self._CASTS[kind]}") for n, kind in enumerate(types)]
        return SQL("jsonb_array_elements(%s::jsonb) AS cells"), cells

    def pack(self, columns: list[Any]) -> Any:
        return fn.string_agg(fn.json_build_array(*columns).cast("text"), SQL("','"))

    def is_among(self, column: Any, kind: type) -> Any:
        return column == SQL(f"ANY(ARRAY(SELECT json_array_elements_text(%s::json)::{self._CASTS[kind]}))")


def _with_deadline(steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """psycopg resumes the steps of a statement ten times a second, whether or not anything has arrived."""
    deadline, ready = time.monotonic() + NETWORK_TIMEOUT_SECONDS, None
    try:
        while ready or time.monotonic() < deadline:
            ready = yield steps.send(ready)
    except StopIteration as end:
        return end.value
    raise TimeoutError(f"no answer in {NETWORK_TIMEOUT_SECONDS} s")


class Mysql(Dialect):
    defaults: ClassVar[dict[str, Any]] = {
        "connect_timeout": CONNECT_TIMEOUT_SECONDS,
        "read_timeout": NETWORK_TIMEOUT_SECONDS,
        "write_timeout": NETWORK_TIMEOUT_SECONDS,
    }
    _TYPES: ClassVar[dict[type, str]] = {int: "BIGINT", bool: "TINYINT", str: "MEDIUMTEXT CHARSET utf8mb4"}

    def check_driver(self) -> None:
        if getattr(peewee, "mysql", None) is None:
            raise MissingExtra("MySQL", "mysql")

    def connect(self, db: Any, *, create: bool) -> None:
        db.connect()
        db.execute_sql("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        db.execute_sql(f"SET time_zone = '+00:00', innodb_lock_wait_timeout = {2 * LOCK_TIMEOUT_SECONDS}")
        # Only MariaDB can time out idle transactions alone. MySQL also drops idle connections; we reconnect.
        timeout = "idle_transaction_timeout" if db.server_version >= (10,) else "wait_timeout"
        db.execute_sql(f"SET {timeout} = {LOCK_TIMEOUT_SECONDS}")

    def begin(self, db: Any) -> None:
        db.begin()

    @contextmanager
    def migration_lock(self, db: Any) -> Iterator[None]:
        name = "LEFT(CONCAT('qmon:', DATABASE()), 64)"
        if not db.execute_sql(f"SELECT GET_LOCK({name}, {LOCK_TIMEOUT_SECONDS})").fetchone()[0]:
            raise peewee.OperationalError("another process is still migrating the schema")
        # After an error the connection is closed, which releases the lock.
        yield
        db.execute_sql(f"SELECT RELEASE_LOCK({name})")

    def now(self, db: Any) -> int:
        return int(db.execute_sql("SELECT UNIX_TIMESTAMP(NOW(6)) * 1000000").fetchone()[0])

    def unpack(self, types: list[type]) -> tuple[Any, list[Any]]:
        cells = ", ".join(f"c{n} {self._TYPES[kind]} PATH '$[{n}]'" for n, kind in enumerate(types))
        source = SQL(f"JSON_TABLE(%s, '$[*]' COLUMNS ({cells})) AS cells")
        return source, [SQL(f"c{n}") for n in range(len(types))]

    def pack(self, columns: list[Any]) -> Any:
        # Not aggregated: MariaDB silently cuts a long aggregate.
        return fn.JSON_ARRAY(*columns)

    def is_among(self, column: Any, kind: type) -> Any:
        return NodeList((column, SQL("IN %s")), parens=True)

    def members(self, values: Collection[object]) -> object:
        return tuple(values)

    def upsert_target(self, column: Any) -> list[Any] | None:
        return None

    def offered(self, column: str) -> Any:
        return fn.VALUES(peewee.Entity(column))

    def socket_of(self, db: Any) -> int | None:
        connection = db.connection()
        return int(getattr(connection, "_sock", connection).fileno())

    def is_refusal(self, error: Exception) -> bool:
        # The driver files a failed CHECK under operational errors.
        return super().is_refusal(error) or error.args[:1] in [(3819,), (4025,)]

    def binding(self, name: str) -> object:
        # PyMySQL's socket, once gevent has patched it, works only on the thread that made it.
        return threading.get_native_id() if "gevent.socket" in sys.modules else None

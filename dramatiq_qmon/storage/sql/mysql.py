"""MariaDB and MySQL."""

import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, ClassVar

import peewee
from peewee import SQL, NodeList, fn

from ...errors import MissingExtra
from .dialect import (
    CONNECT_TIMEOUT_SECONDS,
    LOCK_TIMEOUT_SECONDS,
    NETWORK_TIMEOUT_SECONDS,
    Dialect,
    Statement,
    parameters_of,
)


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
        timeout = "idle_transaction_timeout" if _is_mariadb(db) else "wait_timeout"
        db.execute_sql(f"SET {timeout} = {LOCK_TIMEOUT_SECONDS}")

    def begin(self, db: Any) -> None:
        db.begin()

    def execute_all(self, db: Any, stages: list[list[Statement]]) -> None:
        if (statements := list(chain(*stages)))[1:] and _is_mariadb(db):
            script = "".join(f"{sql};" for sql, _ in statements)
            stages = [[(f"BEGIN NOT ATOMIC {script} END", parameters_of(statements))]]
        super().execute_all(db, stages)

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


def _is_mariadb(db: Any) -> bool:
    return "mariadb" in db.connection().get_server_info().lower()

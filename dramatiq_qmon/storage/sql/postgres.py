"""PostgreSQL, through psycopg 3."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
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

    def execute_all(self, db: Any, stages: list[list[Statement]]) -> None:
        # A script cannot bind parameters, so an error would put jobs' arguments into the server's log. And
        # the server never times out a pipeline whose client has frozen.
        # It runs the parts from last to first. No result depends on that, only how long totals stay locked.
        for stage in (one[::-1] for one in stages if one):
            parts = ", ".join(f"part{n} AS ({sql})" for n, (sql, _) in enumerate(stage))
            db.execute_sql(f"WITH {parts} SELECT 1", parameters_of(stage))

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

"""A repository's one connection: shared by threads, opened again when lost, never carried over a fork."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import peewee

from ...errors import QmonError, RecordsRejected, RepositoryUnavailable
from .dialect import LOCK_TIMEOUT_SECONDS
from .sqlite import Sqlite
from .target import Target

T = TypeVar("T")

_BUSY_PAUSE_SECONDS = 0.01
_CLOSE_SECONDS = 0.25


class Connection:
    def __init__(self, target: Target) -> None:
        # Peewee's migrations are slow to load, and a custom repository has no use for them.
        from .schema import ensure_schema

        self._ensure_schema = ensure_schema
        self._target = target
        self._dialect = target.dialect
        self._lock = threading.RLock()
        self._db: Any = None
        self._binding: object = None
        self._in_transaction = False
        self._may_migrate = False
        _connections.add(self)

    def run(self, work: Callable[[Any], T]) -> T:
        """Call `work` with the open database. Outside a transaction it may be called again."""
        return self._enter(work, keep_lock=False)

    def migrate(self) -> None:
        """From now on, each connect creates or upgrades the schema."""
        self._may_migrate = True
        self.run(lambda db: None)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another one of the same thread, it joins that."""
        with self._turn():
            if self._in_transaction:
                yield
                return
        self._enter(self._dialect.begin, keep_lock=True)
        try:
            self._in_transaction = True
            yield
            self.run(lambda db: db.commit())
        except BaseException:
            # Closing rolls back, also where the connection's state is unknown.
            self._roll_back()
            raise
        finally:
            self._in_transaction = False
            self._lock.release()

    def close(self) -> None:
        """A connection that another thread has hung on is left to that thread."""
        if not self._lock.acquire(timeout=_CLOSE_SECONDS):
            return
        try:
            # An in-memory database would go with its connection.
            if self._db is not None and self._target.address is not None:
                db, self._db = self._db, None
                with suppress(Exception):
                    db.close()
        finally:
            self._lock.release()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Threads do not pile up behind one that hangs."""
        if not self._lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise self._explain(TimeoutError("it does not answer"))
        try:
            yield
        finally:
            self._lock.release()

    def _roll_back(self) -> None:
        self.close()
        if self._db is not None:
            with suppress(peewee.PeeweeException):
                self._db.rollback()

    def _enter(self, work: Callable[[Any], T], *, keep_lock: bool) -> T:
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while True:
            with self._turn():
                if not self._in_transaction and self._binding != self._dialect.binding(self._target.name):
                    self.close()
                was_open = self._db is not None
                try:
                    result = work(self._db or self._connect())
                except Exception as error:
                    if self._in_transaction:
                        raise self._explain(error) from None
                    if not (again := self._dialect.is_busy(error)):
                        # The server may have dropped an idle connection, so a fresh one gets a try.
                        self.close()
                        again = was_open and self._db is None
                    if not again or time.monotonic() > deadline:
                        raise self._explain(error) from None
                else:
                    if keep_lock:
                        self._lock.acquire()
                    return result
            time.sleep(_BUSY_PAUSE_SECONDS)

    def _connect(self) -> Any:
        db = self._target.open()
        try:
            self._dialect.connect(db, create=self._may_migrate)
            self._ensure_schema(db, self._dialect, migrate=self._may_migrate or self._target.address is None)
            self._dialect.limit_waits(db)
        except BaseException:
            with suppress(Exception):
                db.close()
            raise
        self._db = db
        self._binding = self._dialect.binding(self._target.name)
        return db

    def _explain(self, error: Exception) -> QmonError:
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        if password := self._target.options.get("password"):
            reason = reason.replace(str(password), "***")
        if self._in_transaction and self._dialect.is_refusal(error):
            return RecordsRejected(reason)
        return RepositoryUnavailable(f"cannot use {self._target.address or 'the database'}: {reason}")

    def _before_fork(self) -> None:
        # SQLite keeps its record of file locks per process: a child that inherits one corrupts the file.
        if isinstance(self._dialect, Sqlite):
            self._lock.acquire()
            _held_for_fork.append(self)
            self.close()

    def _after_fork_in_child(self) -> None:
        if self._target.address is not None:
            # Closing or collecting it would end the parent's session. Keeping its socket would hide the
            # parent's death from the server, and so keep its locks.
            with suppress(Exception), open(os.devnull) as nothing:
                if (descriptor := self._dialect.socket_of(self._db)) is not None:
                    os.dup2(nothing.fileno(), descriptor, inheritable=False)
            _inherited.append(self._db)
            self._db = None
        self._lock = threading.RLock()
        self._in_transaction = False


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_held_for_fork: list[Connection] = []
_inherited: list[object] = []
_fork_lock = threading.Lock()


def _before_fork() -> None:
    _fork_lock.acquire()
    for connection in list(_connections):
        connection._before_fork()


def _after_fork_in_parent() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._lock.release()
    _fork_lock.release()


def _after_fork_in_child() -> None:
    _held_for_fork.clear()
    _fork_lock.release()
    for connection in _connections:
        connection._after_fork_in_child()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)

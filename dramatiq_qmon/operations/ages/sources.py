"""Calls to the database or the broker that can be given up on."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class SourceDown(Exception):
    def __init__(self, source: str, reason: str) -> None:
        super().__init__(reason)
        self.source = source


class Source:
    """One call at a time. While one hangs, later ones fail at once, so they never pile up."""

    def __init__(self, name: str, explain: Callable[[Exception], str], *, in_thread: bool) -> None:
        self.name = name
        self._explain = explain
        self._in_thread = in_thread
        self._pending: Future[Any] | None = None

    def start(self, work: Callable[[], T]) -> "Call[T]":
        future: Future[T] = Future()
        if self._pending is not None and not self._pending.done():
            future.set_exception(self.down(TimeoutError("it does not answer")))
        elif self._in_thread:
            self._pending = future
            threading.Thread(target=self._run, args=[work, future], daemon=True).start()
        else:
            self._run(work, future)
        return Call(self, future)

    def down(self, error: Exception) -> SourceDown:
        return error if isinstance(error, SourceDown) else SourceDown(self.name, self._explain(error))

    def _run(self, work: Callable[[], T], future: Future[T]) -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(self.down(error))


class Call(Generic[T]):
    def __init__(self, source: Source, future: Future[T]) -> None:
        self._source = source
        self._future = future

    def succeeds_by(self, deadline: float) -> bool:
        wait([self._future], max(0, deadline - time.monotonic()))
        return self._future.done() and self._future.exception() is None

    def result(self, deadline: float) -> T:
        """Raises `SourceDown`."""
        if not self.succeeds_by(deadline) and not self._future.done():
            raise self._source.down(TimeoutError("it does not answer"))
        return self._future.result()

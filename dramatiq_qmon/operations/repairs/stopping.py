"""Lets repairs end between two steps when their process does, since one cut short may send a job twice."""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ...errors import Interrupted

_EXIT_SECONDS = 10

_stopping = threading.Event()
_under_way: set[object] = set()


def stop_repairs() -> None:
    """For good: the process is about to end."""
    _stopping.set()


def check_not_stopped() -> None:
    if _stopping.is_set():
        raise Interrupted("it was told to stop")


@contextmanager
def delaying_exit() -> Iterator[None]:
    _under_way.add(mark := object())
    try:
        yield
    finally:
        _under_way.remove(mark)


@atexit.register
def _wind_down() -> None:
    deadline = time.monotonic() + _EXIT_SECONDS
    while _under_way and time.monotonic() < deadline:
        stop_repairs()
        time.sleep(0.05)

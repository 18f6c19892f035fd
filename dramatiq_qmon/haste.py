"""Gets our thread its turns beside threads that compute.

After each call to the database, it queues for the interpreter lock behind every busy thread, which keeps that
for 5 ms. Beside eight of them a batch would take a second, while other processes wait for its locks.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Switch intervals in seconds: unlike any application's, and unchanged when Python reads and sets them again.
#: Busy threads lose about a twentieth of their speed at the shorter one.
WHILE_SHIPPING, WHILE_HOLDING_LOCKS = 0.000997, 0.000203

_turn = threading.RLock()
#: The application's own interval, as it was before we first shortened it.
_original: float | None = None
#: The intervals to go back to, the application's own first.
_earlier: list[float] = []
_is_crowded = False
_NAPS, _NAP_SECONDS = 3, 0.0001


def look_for_busy_threads(nap: Callable[[float], object], *, jobs_are_running: bool) -> None:
    """Each makes a nap about one interval late. A shorter interval has a cost, so it waits for that sign."""
    global _is_crowded
    _take_back_ours()
    late_at = time.monotonic() + (_NAPS - 1) * sys.getswitchinterval()
    for _ in range(_NAPS if jobs_are_running else 0):
        if time.monotonic() < late_at:
            nap(_NAP_SECONDS)
    _is_crowded = time.monotonic() >= late_at


@contextmanager
def switching_every(seconds: float) -> Iterator[None]:
    """Only ever shortens the interval. Of two threads that ask at once, the first decides."""
    global _original
    if not _is_crowded or sys.getswitchinterval() <= seconds or not (turn := _turn).acquire(blocking=False):
        yield
        return
    _earlier.append(usual := sys.getswitchinterval())
    _original = _original or usual
    try:
        _set_interval(seconds)
        yield
    finally:
        # Unless the application has set another meanwhile.
        if math.isclose(sys.getswitchinterval(), seconds):
            _set_interval(usual)
        del _earlier[-1:]
        turn.release()


def _take_back_ours() -> None:
    """A job that saves the interval and restores it later may have saved one of ours."""
    if _original and (turn := _turn).acquire(blocking=False):
        if any(math.isclose(sys.getswitchinterval(), ours) for ours in (WHILE_SHIPPING, WHILE_HOLDING_LOCKS)):
            _set_interval(_original)
        turn.release()


def _set_interval(seconds: float) -> None:
    # Python rounds down to whole microseconds.
    sys.setswitchinterval(seconds + 1e-7)


def _after_fork_in_child() -> None:
    global _turn, _is_crowded
    _turn, _is_crowded = threading.RLock(), False
    while _earlier:
        _set_interval(_earlier.pop())


os.register_at_fork(after_in_child=_after_fork_in_child)

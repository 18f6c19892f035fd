"""Gets our thread its turns beside threads that compute.

After each call to the database, it queues for the interpreter lock behind every busy thread, which keeps that
for 5 ms. Beside eight of them a batch would take a second, while other processes wait for its locks.
"""

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

#: Switch intervals in seconds. Busy threads lose about a twentieth of their speed at the shorter one.
WHILE_SHIPPING, WHILE_HOLDING_LOCKS = 0.001, 0.0002

_turn = threading.RLock()
#: The intervals to go back to, the application's own first.
_earlier: list[float] = []


@contextmanager
def switching_every(seconds: float) -> Iterator[None]:
    """Only ever shortens the interval. Of two threads that ask at once, the first decides."""
    if sys.getswitchinterval() <= seconds or not (turn := _turn).acquire(blocking=False):
        yield
        return
    _earlier.append(usual := sys.getswitchinterval())
    try:
        _set_interval(seconds)
        yield
    finally:
        # Unless the application has set another meanwhile.
        if math.isclose(sys.getswitchinterval(), seconds):
            _set_interval(usual)
        del _earlier[-1:]
        turn.release()


def _set_interval(seconds: float) -> None:
    # Python rounds down to whole microseconds.
    sys.setswitchinterval(seconds + 1e-7)


def _after_fork_in_child() -> None:
    global _turn
    _turn = threading.RLock()
    while _earlier:
        _set_interval(_earlier.pop())


os.register_at_fork(after_in_child=_after_fork_in_child)

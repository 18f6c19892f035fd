"""Threads of the operating system, also under gevent, where a greenlet's database call would stall jobs."""

import _thread
import sys
from collections.abc import Callable
from typing import Any


def under_gevent() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("threading"))


def native(name: str) -> Any:
    """A function of `_thread`, as it was before any patching."""
    return (
        sys.modules["gevent.monkey"].get_original("_thread", name)
        if under_gevent()
        else getattr(_thread, name)
    )


def nap(seconds: float) -> None:
    """Sleeps the thread itself, where gevent's `sleep` would start an event loop on it."""
    with (lock := native("allocate_lock")()):
        lock.acquire(timeout=seconds)


def start_thread(function: Callable[..., object], *arguments: object) -> None:
    if under_gevent():
        # Each thread's hub imports these when first used, and two threads that do so at once deadlock.
        _ = sys.modules["gevent"].get_hub().resolver
    native("start_new_thread")(function, arguments)

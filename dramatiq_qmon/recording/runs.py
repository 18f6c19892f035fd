"""A run in progress, and how it ends."""

import resource
import sys
import time
from contextvars import ContextVar
from typing import Any

from dramatiq import Message, RateLimitExceeded, Retry, Worker
from dramatiq.middleware import Shutdown, SkipMessage, TimeLimitExceeded

from ..lifecycle.records import Delivery, Details, Enqueued, Outcome, Run, Verdict
from ..text import storable_name
from .secrets import Secrets

RELEASING = (Retry, RateLimitExceeded, Shutdown)
#: macOS reports bytes, and the rest kibibytes.
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
#: On Linux it gives the same peak, without adding up every thread's times.
_WHO = resource.RUSAGE_THREAD if sys.platform == "linux" else resource.RUSAGE_SELF


class ActiveRun:
    """Kept on the message's proxy, since one process can run the same job twice at once."""

    __slots__ = (
        "_began",
        "_cpu_at_start",
        "_rss_at_start",
        "_started",
        "arguments",
        "cancelled",
        "delivery",
        "ended",
        "exception",
        "message",
        "proxy",
        "retry",
        "run",
        "secrets",
        "skipped",
    )

    def __init__(self, message: Message[Any], proxy: Any, delivery: Delivery, run: Run) -> None:
        self.message = message
        self.delivery = delivery
        self.run = run
        self.arguments: Details | None = None
        #: None until the arguments have been read.
        self.secrets: Secrets | None = None
        self.exception: BaseException | None = None
        self.skipped = self.cancelled = False
        self.retry: Enqueued | None = None
        #: None for an inline run, and once the outcome is recorded.
        self.proxy = proxy
        #: The CPU and monotonic clocks at the first finishing event.
        self.ended: tuple[int, int] | None = None
        self._rss_at_start = 0
        #: `started_at` on the monotonic clock, and when our own hook was done.
        self._began = self._started = time.monotonic_ns()
        self._cpu_at_start: int | None = None

    def start_clocks(self, *, own_thread: bool) -> None:
        self._rss_at_start = resource.getrusage(_WHO).ru_maxrss
        self._started = time.monotonic_ns()
        self._cpu_at_start = time.thread_time_ns() if own_thread else None

    def stop_clocks(self) -> tuple[int, int]:
        if self.ended is None:
            self.ended = time.thread_time_ns(), time.monotonic_ns()
        return self.ended

    def awaits_retry(self) -> bool:
        """It has raised and is not yet acknowledged, whether or not our hook has seen the exception."""
        return self.retry is None and self.proxy is not None and self.proxy._exception is not None

    def settle(self) -> None:
        """Drop what refers back to the proxy, so that the message is freed at once."""
        self.proxy = self.exception = None

    def outcome(self, *, rejected: bool, ran: bool) -> Outcome:
        cpu_at_end, ended = self.stop_clocks()
        elapsed = (ended - self._started) // 1000
        verdict = self._verdict(rejected)
        outcome = Outcome(verdict, rejected, self.run.started_at + (ended - self._began) // 1000)
        if verdict in ("released", "cancelled"):
            return outcome
        if self.exception is not None:
            outcome.exception_class = storable_name(type(self.exception).__name__)
        if ran and verdict != "skipped":
            peak_rss = resource.getrusage(_WHO).ru_maxrss
            outcome.duration_us = elapsed
            outcome.peak_rss_bytes = peak_rss * _RSS_UNIT
            outcome.peak_rss_growth_bytes = (peak_rss - (self._rss_at_start or peak_rss)) * _RSS_UNIT
            if self._cpu_at_start is not None:
                outcome.cpu_us = (cpu_at_end - self._cpu_at_start) // 1000
        return outcome

    def _verdict(self, rejected: bool) -> Verdict:
        exception = self.exception
        if self.cancelled:
            return "cancelled"
        if exception is None:
            return "skipped" if self.skipped else "failed" if rejected else "completed"
        if isinstance(exception, SkipMessage):
            return "skipped"
        if isinstance(exception, TimeLimitExceeded):
            return "timeout"
        if isinstance(exception, RELEASING) and self.retry is not None and not rejected:
            return "released"
        return "failed"


#: Context variables follow a job into its greenlet or coroutine, which thread locals would not.
current_run: ContextVar[ActiveRun | None] = ContextVar("qmon_current_run", default=None)
current_worker: ContextVar[Worker | None] = ContextVar("qmon_current_worker", default=None)

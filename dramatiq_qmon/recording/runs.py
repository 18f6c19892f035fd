"""A run in progress, and how it ends."""

import resource
import sys
from contextvars import ContextVar
from resource import getrusage
from time import monotonic_ns, thread_time_ns
from typing import Any

from dramatiq import Message, RateLimitExceeded, Retry, Worker
from dramatiq.middleware import Shutdown, SkipMessage, TimeLimitExceeded
from msgspec import Struct

from ..lifecycle.records import Delivery, Details, Enqueued, Outcome, Run, Verdict
from ..text import storable_name
from .secrets import Secrets

RELEASING = (Retry, RateLimitExceeded, Shutdown)
#: macOS reports bytes, and the rest kibibytes.
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
#: On Linux it gives the same peak, without adding up every thread's times.
RSS_OF = resource.RUSAGE_THREAD if sys.platform == "linux" else resource.RUSAGE_SELF


class ActiveRun(Struct, eq=False):
    """Kept on the message's proxy, since one process can run the same job twice at once."""

    message: Message[Any]
    #: None for an inline run, and once the outcome is recorded.
    proxy: Any
    delivery: Delivery
    run: Run
    #: `started_at` on the monotonic clock.
    began: int
    #: When our own hook was done, on the same clock.
    started: int = 0
    cpu_at_start: int | None = None
    rss_at_start: int = 0
    #: The CPU and monotonic clocks at the first finishing event.
    ended: tuple[int, int] | None = None
    arguments: Details | None = None
    #: None until the arguments have been read.
    secrets: Secrets | None = None
    exception: BaseException | None = None
    skipped: bool = False
    cancelled: bool = False
    retry: Enqueued | None = None

    def awaits_retry(self) -> bool:
        """It has raised and is not yet acknowledged, whether or not our hook has seen the exception."""
        return self.retry is None and self.proxy is not None and self.proxy._exception is not None

    def outcome(self, rejected: bool, ran: bool) -> Outcome:
        cpu_at_end, ended = self.ended or (thread_time_ns(), monotonic_ns())
        went_well = self.exception is None and not (rejected or self.skipped or self.cancelled)
        verdict = "completed" if went_well else self._setback(rejected)
        outcome = Outcome(verdict, rejected, self.run.started_at + (ended - self.began) // 1000)
        if verdict in ("released", "cancelled"):
            return outcome
        if self.exception is not None:
            outcome.exception_class = storable_name(type(self.exception).__name__)
        if ran and verdict != "skipped":
            peak_rss = getrusage(RSS_OF).ru_maxrss
            outcome.duration_us = (ended - (self.started or self.began)) // 1000
            outcome.peak_rss_bytes = peak_rss * _RSS_UNIT
            outcome.peak_rss_growth_bytes = (peak_rss - (self.rss_at_start or peak_rss)) * _RSS_UNIT
            if self.cpu_at_start is not None:
                outcome.cpu_us = (cpu_at_end - self.cpu_at_start) // 1000
        return outcome

    def _setback(self, rejected: bool) -> Verdict:
        exception = self.exception
        if self.cancelled:
            return "cancelled"
        if isinstance(exception, SkipMessage) or (exception is None and self.skipped):
            return "skipped"
        if isinstance(exception, TimeLimitExceeded):
            return "timeout"
        if isinstance(exception, RELEASING) and self.retry is not None and not rejected:
            return "released"
        return "failed"


#: Context variables follow a job into its greenlet or coroutine, which thread locals would not.
current_run: ContextVar[ActiveRun | None] = ContextVar("qmon_current_run", default=None)
current_worker: ContextVar[Worker | None] = ContextVar("qmon_current_worker", default=None)

"""A worker that keeps asking for jobs and gets none shows that its queue is empty."""

from collections import deque
from typing import Any

from ..durations import SECOND
from ..operations.heartbeats import QueueLoad


class Idleness:
    """Follows one queue of one process."""

    def __init__(self, seconds: float) -> None:
        self._span = round(seconds * SECOND)
        self._since: int | None = None
        self._taken = 0
        #: When each of the latest jobs was noticed, and when it had been ready.
        self._recent: deque[tuple[int, int]] = deque()
        self._polls: list[tuple[int, Any]] = []
        self._polled_at = 0

    def update(self, load: QueueLoad, threads: list[Any], last_ready_at: int | None, now: int) -> int | None:
        """The heartbeat's `drained_at`."""
        if load.taken != self._taken:
            # Jobs that come and go leave threads idle too, but prove only what was ready before them.
            self._recent.append((now, last_ready_at or 0))
            self._taken, self._polled_at = load.taken, now
        while self._recent and self._recent[0][0] < now - self._span:
            self._recent.popleft()
        if load.held or load.busy_threads >= load.threads or not self._reaches_broker(threads, now):
            self._since = None
            return None
        self._since = self._since or now
        if now - self._since < self._span:
            return None
        drained_at = min([now - self._span, *(ready_at - SECOND for _, ready_at in self._recent)])
        # Whole seconds, so that an idle worker's heartbeat seldom changes.
        return max(0, drained_at // SECOND * SECOND)

    def _reaches_broker(self, threads: list[Any], now: int) -> bool:
        """A worker that is cut off is idle too, and proves nothing."""
        consumers = [
            thread and thread.running and not thread.paused and thread.consumer for thread in threads
        ]
        # Redis consumers count their empty polls. After an error a consumer is replaced.
        polls = [(id(consumer), getattr(consumer, "misses", None)) for consumer in consumers]
        unchanged = [one for one, _ in polls] == [one for one, _ in self._polls]
        if unchanged and (polls != self._polls or all(misses is None for _, misses in polls)):
            self._polled_at = now
        self._polls = polls
        connected = all(
            getattr(getattr(consumer, "connection", None), "is_open", True) for consumer in consumers
        )
        return all(consumers) and unchanged and connected and now - self._polled_at < self._span // 2

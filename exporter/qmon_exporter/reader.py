"""Takes a snapshot for each scrape, and answers in time even when the database hangs."""

import logging
import threading
import time
from concurrent.futures import Future

from dramatiq_qmon.operations.snapshot import Snapshot, take_snapshot
from dramatiq_qmon.settings import Settings

#: Leaves time to answer within 3 s.
DEADLINE_SECONDS = 2.5

logger = logging.getLogger("qmon_exporter")


class Reader:
    """Scrapes that overlap share one read, so they never pile up on a slow database."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._repository = settings.open_repository()
        self._lock = threading.Lock()
        self._reading: Future[Snapshot] | None = None
        self._deadline = 0.0
        self._is_down = False

    def read(self) -> Snapshot | None:
        with self._lock:
            if self._reading is None or self._reading.done():
                self._reading = Future()
                self._deadline = time.monotonic() + DEADLINE_SECONDS
                threading.Thread(target=self._take, args=[self._reading], daemon=True).start()
            reading, deadline = self._reading, self._deadline
        try:
            snapshot = reading.result(max(0, deadline - time.monotonic()))
        except Exception as error:
            if not self._is_down:
                problem = error if reading.done() else TimeoutError(f"no answer in {DEADLINE_SECONDS} s")
                logger.warning("Ages are unknown: %s", self._settings.explain(problem))
            self._is_down = True
            return None
        if self._is_down:
            logger.info("The database answers again.")
        self._is_down = False
        return snapshot

    def _take(self, reading: Future[Snapshot]) -> None:
        try:
            reading.set_result(take_snapshot(self._repository, self._settings))
        except Exception as error:
            reading.set_exception(error)

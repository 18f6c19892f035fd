"""Takes a snapshot for each scrape, and between scrapes too, since ages are judged over several looks."""

import logging
import threading
import time
from typing import NamedTuple, NoReturn

from dramatiq_qmon.operations.ages import Observer, Snapshot
from dramatiq_qmon.operations.ages.case import Findings
from dramatiq_qmon.operations.ages.snapshot import REASONS
from dramatiq_qmon.settings import Settings

#: Leaves time to answer within 3 s.
DEADLINE_SECONDS = 2.4
_SPARE_SECONDS = 0.4
_LOOK_SECONDS = 1

logger = logging.getLogger("qmon_exporter")


class Reading(NamedTuple):
    #: On the monotonic clock.
    began_at: float
    snapshot: Snapshot
    #: What it concluded about rows.
    findings: Findings


class Reader:
    def __init__(self, settings: Settings) -> None:
        self.latest: Reading | None = None
        #: When a write last succeeded, on the monotonic clock. A user that may only read never sets it.
        self.written_at: float | None = None
        self._write_timeout = 1.5 * max(settings.heartbeat_timeout, 10)
        self._observer = Observer(
            settings.open_repository(), settings, settings.open_inspector(), seconds=DEADLINE_SECONDS
        )
        self._lock = threading.Lock()
        self._ended_at = 0.0
        self._problems: dict[str, str | None] = {}

    def read(self) -> Snapshot:
        """Scrapes that overlap share one snapshot, so they never pile up."""
        asked_at = time.monotonic()
        with self._lock:
            # One that began before this scrape serves it only if there is no time for another.
            if self.latest is None or (
                self.latest.began_at < asked_at and self._ended_at < asked_at + _SPARE_SECONDS
            ):
                began_at = time.monotonic()
                stalled = self.written_at is not None and asked_at - self.written_at > self._write_timeout
                snapshot = self._observer.observe(
                    "it takes no writes, so its rows are stale" if stalled else None
                )
                self.latest = Reading(began_at, snapshot, self._observer.findings)
                self._ended_at = time.monotonic()
                self._log_changes(snapshot)
            return self.latest.snapshot

    def keep_looking(self) -> NoReturn:
        while True:
            began = time.monotonic()
            if began - self._ended_at >= _LOOK_SECONDS / 2:
                self.read()
            # With very many queues, it rests for longer than it works.
            time.sleep(min(2, max(_LOOK_SECONDS, 2 * (time.monotonic() - began))))

    def _log_changes(self, snapshot: Snapshot) -> None:
        problems = {f"The {source} is down": problem for source, problem in snapshot.sources.items()}
        if snapshot.misconfigured is not None:
            problems |= {
                f"Misconfigured ({reason})": snapshot.misconfigured.get(reason) for reason in REASONS
            }
        for title, problem in problems.items():
            if problem and not self._problems.get(title):
                logger.warning("%s: %s", title, problem)
            elif self._problems.get(title) and not problem:
                logger.info("No longer true: %s", title)
        self._problems |= problems

"""The exporter's writes: missing jobs, housekeeping, and the journals of dead processes."""

import logging
import time
from typing import NoReturn

from dramatiq_qmon.operations.ages.case import Findings
from dramatiq_qmon.operations.clock import Clock
from dramatiq_qmon.operations.housekeeping import Housekeeper
from dramatiq_qmon.operations.vanishing import INSPECTION, Inspection, Marker
from dramatiq_qmon.recording.adoption import Adopter
from dramatiq_qmon.recording.journal.folder import folder_for
from dramatiq_qmon.settings import Settings

from .reader import Reader

#: Two rounds that confirm each other are this far apart, so that they rest on different looks.
_MARK_SECONDS = 2

logger = logging.getLogger("qmon_exporter")


class Chores:
    def __init__(self, settings: Settings, reader: Reader) -> None:
        self._settings = settings
        self._reader = reader
        # A connection of its own, so that no scrape waits behind a write.
        self._repository = settings.open_repository()
        self._clock = Clock()
        self._adopter = Adopter(folder_for(settings, self._repository), self._repository, self._clock)
        self._housekeeper = Housekeeper(self._repository, settings)
        self._marker = Marker(self._repository)
        self._marked: Findings | None = None
        self._mark_at = 0.0
        self._failing = False

    def run(self) -> NoReturn:
        while True:
            try:
                self._clock.check_if_due(self._repository)
                adopted_all = self._adopter.run_if_due(self._settings.ship_interval)
                self._mark_if_due()
                self._housekeeper.run_if_due()
                time.sleep(self._settings.ship_interval if adopted_all else 0)
            except Exception as error:
                if not self._failing:
                    logger.warning("Housekeeping is paused: %s", self._settings.explain(error))
                self._failing = True
                time.sleep(1)

    def _mark_if_due(self) -> None:
        if time.monotonic() < self._mark_at or self._reader.latest is None:
            return
        snapshot, findings = self._reader.latest
        now = self._clock.now()
        unexplained = [queue.name for queue in snapshot.queues if queue.untracked != 0]
        INSPECTION.write(self._repository, Inspection(now, bool(snapshot.misconfigured), unexplained))
        self._reader.written_at, self._failing = time.monotonic(), False
        self._mark_at = time.monotonic() + _MARK_SECONDS
        if findings is not self._marked:
            self._marked = findings
            self._marker.mark(findings, now, _MARK_SECONDS * 0.75)

"""The exporter's writes: missing jobs, housekeeping, and the journals of dead processes."""

import logging
import time
from typing import NoReturn

from dramatiq_qmon.operations.ages import Snapshot
from dramatiq_qmon.operations.clock import Clock
from dramatiq_qmon.operations.housekeeping import Housekeeper
from dramatiq_qmon.operations.vanishing import Marker, note_inspection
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
        self._inspected: Snapshot | None = None
        self._mark_at = self._marked_at = 0.0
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
        look = self._reader.latest
        # A look that began before the last marks were stored cannot vouch for them.
        if time.monotonic() < self._mark_at or look is None or look.began_at < self._marked_at:
            return
        # The database's own time, since a host's clock that jumps ahead would close rows early.
        now = self._repository.now()
        note_inspection(self._repository, look.snapshot, self._inspected, now)
        self._inspected = look.snapshot
        self._reader.written_at, self._failing = time.monotonic(), False
        self._mark_at = time.monotonic() + _MARK_SECONDS
        try:
            self._marker.mark(look.findings, now, _MARK_SECONDS * 0.75)
        finally:
            self._marked_at = time.monotonic()
        self._reader.written_at = self._marked_at

"""Housekeeping and the journals of dead processes, which go on here when no worker is left."""

import logging
import time
from typing import NoReturn

from dramatiq_qmon.operations.housekeeping import Housekeeper
from dramatiq_qmon.recording.adoption import Adopter
from dramatiq_qmon.recording.clock import Clock
from dramatiq_qmon.recording.journal.folder import folder_for
from dramatiq_qmon.settings import Settings

logger = logging.getLogger("qmon_exporter")


def do_chores(settings: Settings) -> NoReturn:
    # A connection of its own, so that no scrape waits behind a write.
    repository = settings.open_repository()
    clock = Clock()
    adopter = Adopter(folder_for(settings, repository), repository, clock)
    housekeeper = Housekeeper(repository, settings)
    failing = False
    while True:
        try:
            clock.check_if_due(repository)
            if not adopter.run_if_due(settings.ship_interval):
                continue
            if housekeeper.run_if_due():
                failing = False
        except Exception as error:
            if not failing:
                logger.warning("Housekeeping is paused: %s", settings.explain(error))
            failing = True
            time.sleep(1)
        time.sleep(settings.ship_interval)

"""Stores what dead processes left in their journals."""

import time

from ..operations.clock import Clock
from ..storage import Repository
from .journal.folder import Folder
from .journal.reading import Orphan, UnknownFormat
from .transfer import Transfer

_SEARCH_SECONDS, _LONGEST_SEARCH_SECONDS = 1, 5


class Adopter:
    def __init__(self, folder: Folder | None, repository: Repository, clock: Clock) -> None:
        self._folder = folder
        self._repository = repository
        self._clock = clock
        self._due = 0.0

    def run_if_due(self, seconds: float) -> bool:
        """Work for about `seconds` at most, and say whether nothing is left."""
        if self._folder is None or time.monotonic() < self._due:
            return True
        began, found = time.monotonic(), False
        for claim in self._folder.claim_orphans():
            found = True
            try:
                self._clock.check_if_due(self._repository)
                transfer = Transfer(Orphan(claim), self._repository, self._clock, resume=True)
                while not transfer.step():
                    if time.monotonic() > began + seconds:
                        return False
                claim.delete()
                transfer.forget()
            except UnknownFormat:
                continue
            finally:
                claim.release()
        # Where a search is slow, as beside busy threads, it takes a twentieth of the time.
        rest = 0 if found else min(20 * (time.monotonic() - began), _LONGEST_SEARCH_SECONDS)
        self._due = time.monotonic() + max(_SEARCH_SECONDS, rest)
        return True

"""Duties that any worker or exporter takes on. A lease in the repository gives each round to one of them."""

import time

from msgspec import Struct

from ..durations import SECOND
from ..settings import Settings
from ..storage import Changes, ReportRepository, Repository
from .notes import Notes
from .pruning import prune_hidden
from .silence import infer_from_silence

#: Rounds in one silence timeout: every 2 s by default.
_ROUNDS_PER_TIMEOUT = 30
#: No round for this share of the timeout means that the repository may have been down.
_GAP_SHARE = 0.5


class _Lease(Struct):
    taken_at: int
    #: Since when the repository has taken writes without a gap. Earlier silence proves nothing.
    watched_since: int


_LEASE = Notes("lease", _Lease)


class Housekeeper:
    def __init__(self, repository: Repository, settings: Settings) -> None:
        self._repository = repository
        self._settings = settings
        self._interval = settings.silence_timeout / _ROUNDS_PER_TIMEOUT
        self._due = 0.0

    def run_if_due(self) -> bool:
        """Say whether a round was due, whoever took it."""
        if time.monotonic() < self._due:
            return False
        self._due = time.monotonic() + self._interval
        if (lease := self._take_lease()) is not None:
            self._run(lease)
        return True

    def _run(self, lease: _Lease) -> None:
        silent_before = lease.taken_at - round(self._settings.silence_timeout * SECOND)
        if lease.watched_since <= silent_before:
            infer_from_silence(self._repository, silent_before)
        if isinstance(self._repository, ReportRepository):
            before = lease.taken_at - round(self._settings.keep_hidden * SECOND)
            # Half a round at most, so that this thread's heartbeats go on.
            deadline = time.monotonic() + self._interval / 2
            while prune_hidden(self._repository, before) and time.monotonic() < deadline:
                pass

    def _take_lease(self) -> _Lease | None:
        with self._repository.transaction([_LEASE.lock()]):
            now = self._repository.now()
            last = _LEASE.read(self._repository)
            elapsed = (now - last.taken_at) / SECOND if last else -1
            if 0 <= elapsed < self._interval * 0.9:
                return None
            unbroken = 0 <= elapsed <= self._settings.silence_timeout * _GAP_SHARE
            lease = _Lease(now, last.watched_since if last and unbroken else now)
            changes = Changes()
            _LEASE.put(changes, lease)
            self._repository.write(changes)
        return lease

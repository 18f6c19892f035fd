"""Duties that any worker or exporter takes on. A lease in the repository gives each round to one of them."""

import time
from collections.abc import Callable

from msgspec import Struct

from ..durations import SECOND
from ..settings import Settings
from ..storage import Changes, ReportRepository, Repository
from .actions import prune_actions
from .ages import Observer
from .batches import prune_batches
from .cancellations import forget_requests
from .notes import Notes
from .origins import forget_strangers
from .pruning import Pruner
from .rollups import merge_rollups, prune_rollups
from .silence import infer_from_silence
from .skew import forget_skews
from .vanishing import Marker, close_vanished, read_inspection

#: Rounds in one silence timeout: every 2 s by default.
_ROUNDS_PER_TIMEOUT = 30
#: No round for this share of the timeout means that the repository may have been down.
_GAP_SHARE = 0.5
_PRUNE_BATCHES_SECONDS = 3600
#: However soon rows are pruned, a batch may stand still this long without being forgotten.
_LEAST_BATCH_LIFE = 30 * 86400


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
        #: The time that one duty gets, so that this thread's heartbeats go on.
        self._share = min(self._interval, 1) / 2
        self._due = 0.0
        self._observer = Observer(repository, settings, with_totals=False)
        self._marker = Marker(repository)
        self._prune_batches_at = self._tidy_at = 0.0
        self._pruner: Pruner | None = None

    def run_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._interval
            if (lease := self._take_lease()) is not None:
                self._run(lease)

    def _run(self, lease: _Lease) -> None:
        repository, settings, now = self._repository, self._settings, lease.taken_at
        silent_before = now - round(settings.silence_timeout * SECOND)
        if lease.watched_since <= silent_before:
            infer_from_silence(repository, silent_before, now - round(settings.vanish_timeout * SECOND))
            forget_strangers(repository, now)
            forget_skews(repository, now)
            if read_inspection(repository, now, settings.silence_timeout) is None:
                self._observer.observe()
                self._marker.mark(self._observer.findings, now, self._share)
            self._repeat(lambda: close_vanished(repository, settings, now))
        if time.monotonic() >= self._prune_batches_at:
            self._prune_batches_at = time.monotonic() + _PRUNE_BATCHES_SECONDS
            prune_batches(repository, now - round(max(settings.keep_failures, _LEAST_BATCH_LIFE) * SECOND))
        if time.monotonic() >= self._tidy_at:
            self._tidy_at = time.monotonic() + settings.silence_timeout
            forget_requests(repository, now - round(settings.vanish_timeout * SECOND), self._share)
            self._repeat(lambda: prune_actions(repository, now - round(settings.keep_rollups * SECOND)))
        if isinstance(repository, ReportRepository):
            pruner = self._pruner = self._pruner or Pruner(repository, settings)
            self._repeat(lambda: merge_rollups(repository))
            self._repeat(
                lambda: (
                    pruner.step(now) | prune_rollups(repository, now, round(settings.keep_rollups * SECOND))
                )
            )

    def _repeat(self, batch: Callable[[], int]) -> None:
        deadline = time.monotonic() + self._share
        while batch() and time.monotonic() < deadline:
            pass

    def _take_lease(self) -> _Lease | None:
        # Most rounds are another process's, and finding that out needs no lock.
        if self._next_lease() is None:
            return None
        with self._repository.transaction([_LEASE.lock()]):
            if (lease := self._next_lease()) is not None:
                changes = Changes()
                _LEASE.put(changes, lease)
                self._repository.write(changes)
        return lease

    def _next_lease(self) -> _Lease | None:
        last, now = _LEASE.read(self._repository), self._repository.now()
        elapsed = (now - last.taken_at) / SECOND if last else -1
        if 0 <= elapsed < self._interval * 0.9:
            return None
        unbroken = 0 <= elapsed <= self._settings.silence_timeout * _GAP_SHARE
        return _Lease(now, last.watched_since if last and unbroken else now)

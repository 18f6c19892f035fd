"""Snapshots on demand, from one observer that all threads share."""

import threading
import time

from ...settings import Settings
from ...storage import Repository
from .observer import Observer
from .snapshot import Snapshot

_PATIENCE_SECONDS = 10
#: A snapshot builds on earlier ones that are this recent, and otherwise takes two looks.
_CONTINUITY_SECONDS = 10


class Looks:
    def __init__(self, repository: Repository, settings: Settings) -> None:
        self._parts = repository, settings
        self._lock = threading.Lock()
        self._observer: Observer | None = None
        self._latest: tuple[float, Snapshot] | None = None

    def take(self, reuse_seconds: float) -> Snapshot:
        asked_at = time.monotonic()
        with self._lock:
            if self._latest and self._latest[0] > asked_at - reuse_seconds:
                return self._latest[1]
            if self._observer is None:
                self._observer = Observer(
                    *self._parts, self._parts[1].open_inspector(), seconds=_PATIENCE_SECONDS
                )
            is_warm = self._latest and self._latest[0] > asked_at - _CONTINUITY_SECONDS
            snapshot = self._observer.observe() if is_warm else self._observer.observe_settled()
            self._latest = time.monotonic(), snapshot
            return snapshot

    def close(self) -> None:
        if self._observer and self._latest and not self._latest[1].sources.get("broker"):
            self._observer.close()

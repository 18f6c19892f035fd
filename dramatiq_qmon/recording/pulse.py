"""Sends this process's heartbeat, in the same transaction as its records."""

import mmap
import os
import socket

from ..durations import SECOND, now
from ..operations.cancellations import Cancellations
from ..operations.heartbeats import HEARTBEATS, Heartbeat
from ..settings import Settings
from ..storage import Changes
from ..text import storable_name
from .transfer import Transfer
from .workload import Workload

_HEARTBEAT_SECONDS = 1
#: So many prefetched jobs are listed only when a heartbeat is due, and not with every batch.
_MANY_HELD = 100


class Pulse:
    def __init__(
        self, transfer: Transfer, workload: Workload, cancellations: Cancellations, settings: Settings
    ) -> None:
        self.host = storable_name(socket.gethostname())
        self.pid = os.getpid()
        self._transfer = transfer
        self._workload = workload
        self._cancellations = cancellations
        seconds = min(_HEARTBEAT_SECONDS, settings.heartbeat_timeout / 5, settings.silence_timeout / 5)
        # A little under, since passes come at intervals of their own.
        self.interval = seconds * 0.9
        self._last: Heartbeat | None = None
        self._shipped_through = self._began_at = now()

    def ship(self, offset: int) -> bool:
        """Store one batch, and say whether that was all."""
        # Taken before the journal is read: a run that the heartbeat lacks has its outcome in the batch.
        taken_at, known, last = now(), self._cancellations.latest, self._last
        is_current = (
            last is not None
            and bool(self._workload)
            and abs(taken_at + offset - last.seen_at) < self.interval * SECOND
            and known == last.cancellations
        )
        held = sum(load.held for load in last.queues.values()) if last else 0
        # One that was stored with records still behind it is replaced at once, since it proves less.
        if is_current and held > _MANY_HELD and last and last.shipped_through == last.seen_at:
            shipped_all = self._transfer.step()
        else:
            shipped_all = self._ship_with_heartbeat(taken_at, offset, known, is_current=is_current)
        if shipped_all:
            self._shipped_through = taken_at
        return shipped_all

    def _ship_with_heartbeat(self, taken_at: int, offset: int, known: int, *, is_current: bool) -> bool:
        working, queues = bool(self._workload), self._workload.measure(offset)
        run_ids = [active.run.id for active in self._workload.runs.copy()]
        name, last = self._transfer.source.id, self._last
        sent = last

        def add_heartbeat(changes: Changes, is_last: bool) -> None:
            nonlocal sent
            through = taken_at if is_last else self._shipped_through
            sent = None
            # A producer has one only while it is catching up.
            if working or not is_last:
                sent = Heartbeat(
                    self.host,
                    self.pid,
                    taken_at + offset,
                    through + offset,
                    offset,
                    queues,
                    run_ids,
                    known,
                    *self._workload.threads(),
                    _resident_bytes(),
                    self._began_at + offset,
                )
            if sent or last:
                HEARTBEATS.put(changes, sent, name)

        due = working if last is None else not is_current or queues != last.queues
        shipped_all = self._transfer.step(add_heartbeat, HEARTBEATS.lock(name), even_if_idle=due)
        self._last = sent
        return shipped_all


def _resident_bytes() -> int | None:
    """Only Linux tells."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) * mmap.PAGESIZE
    except OSError:
        return None

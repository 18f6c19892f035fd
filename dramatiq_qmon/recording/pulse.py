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
        taken_at, known = now(), self._cancellations.latest
        working = bool(self._workload)
        queues = self._workload.measure(offset)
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

        if last is None or not working:
            due = working or last is not None
        else:
            is_old = abs(taken_at + offset - last.seen_at) >= self.interval * SECOND
            due = is_old or queues != last.queues or known != last.cancellations
        shipped_all = self._transfer.step(add_heartbeat, HEARTBEATS.lock(name), even_if_idle=due)
        self._last = sent
        if shipped_all:
            self._shipped_through = taken_at
        return shipped_all


def _resident_bytes() -> int | None:
    """Only Linux tells."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) * mmap.PAGESIZE
    except OSError:
        return None

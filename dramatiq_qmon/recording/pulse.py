"""Sends this process's heartbeat, in the same transaction as its records."""

import os
import socket

from ..durations import SECOND, now
from ..operations.heartbeats import HEARTBEATS, Heartbeat
from ..settings import Settings
from ..storage import Changes
from ..text import storable_name
from .transfer import Transfer
from .workload import Workload

_HEARTBEAT_SECONDS = 1


class Pulse:
    def __init__(self, transfer: Transfer, workload: Workload, settings: Settings) -> None:
        self.host = storable_name(socket.gethostname())
        self.pid = os.getpid()
        self._transfer = transfer
        self._workload = workload
        seconds = min(_HEARTBEAT_SECONDS, settings.heartbeat_timeout / 5, settings.silence_timeout / 5)
        # A little under, since passes come at intervals of their own.
        self._interval = seconds * SECOND * 0.9
        self._last: Heartbeat | None = None
        self._shipped_through = now()

    def ship(self, offset: int) -> bool:
        """Store one batch, and say whether that was all."""
        # Taken before the journal is read: a run that the heartbeat lacks has its outcome in the batch.
        taken_at = now()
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
                    self.host, self.pid, taken_at + offset, through + offset, offset, queues, run_ids
                )
            if sent or last:
                HEARTBEATS.put(changes, sent, name)

        if last is None or not working:
            due = working or last is not None
        else:
            due = queues != last.queues or abs(taken_at + offset - last.seen_at) >= self._interval
        shipped_all = self._transfer.step(add_heartbeat, HEARTBEATS.lock(name), even_if_idle=due)
        self._last = sent
        if shipped_all:
            self._shipped_through = taken_at
        return shipped_all

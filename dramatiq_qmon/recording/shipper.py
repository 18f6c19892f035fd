"""The one background thread of a process. Only it talks to the repository, so no job ever waits for that."""

import logging
import os
import socket
import time
from collections.abc import Callable

from ..durations import SECOND, now
from ..errors import FlushTimeout
from ..ids import format_id, id_sequence
from ..operations.declarations import declare_actors, declare_pools
from ..operations.heartbeats import HEARTBEATS, Heartbeat
from ..operations.housekeeping import Housekeeper
from ..settings import Settings
from ..storage import Changes, Repository
from ..text import storable_name
from .actors import Actors
from .adoption import Adopter
from .clock import Clock
from .journal.folder import folder_for
from .journal.writing import Journal
from .threads import native
from .transfer import Transfer
from .workload import Workload

#: The longest that the end of a process is delayed.
EXIT_SECONDS = 4.5

_HEARTBEAT_SECONDS = 1
_LONGEST_RETRY_SECONDS = 2
_DROP_LOG_SECONDS = 60
_POLL_SECONDS = 0.002

logger = logging.getLogger("dramatiq_qmon")


class Shipper:
    """Belongs to one process: a forked child makes its own."""

    def __init__(
        self, settings: Settings, repository: Repository, actors: Actors, configured_at: int
    ) -> None:
        self.ids = id_sequence()
        self.process_id = next(self.ids)
        self.host = storable_name(socket.gethostname())
        self.pid = os.getpid()
        self.clock = Clock()
        self.workload = Workload()
        self._name = format_id(self.process_id)
        folder = folder_for(settings, repository)
        self.journal = Journal(self._name, folder)

        self._settings = settings
        self._repository = repository
        self._actors = actors
        self._transfer = Transfer(self.journal, repository, self.clock, resume=False)
        self._adopter = Adopter(folder, repository, self.clock)
        self._housekeeper = Housekeeper(repository, settings)
        self._pools_configured_at = configured_at if settings.pools else None
        self._declared_actors = 0
        self._heartbeat: Heartbeat | None = None
        self._shipped_through = now()
        #: When the last pass that left nothing behind began, on the monotonic clock.
        self._caught_up_at = 0.0
        self._problem: str | None = None
        self._logged_drops = 0
        self._log_drops_at = 0.0
        self._exit_deadline: float | None = None
        self._stopping = False
        self._stopped = False
        self._alarm = native("allocate_lock")()
        self._alarm.acquire()

    def start(self) -> None:
        native("start_new_thread")(self._run, ())

    def flush(self, timeout: float) -> None:
        asked_at = time.monotonic()
        if not self._wait_until(lambda: self._caught_up_at >= asked_at, asked_at + timeout):
            raise FlushTimeout(
                f"records were not stored within {timeout:g} s: {self._problem or 'still trying'}"
            )

    def sign_off(self) -> None:
        """Store what a stopping worker recorded. If that fails, the exit does not wait a second time."""
        deadline = time.monotonic() + EXIT_SECONDS
        try:
            self.flush(EXIT_SECONDS)
        except FlushTimeout:
            self._exit_deadline = deadline

    def stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        deadline = self._exit_deadline or time.monotonic() + EXIT_SECONDS
        self._wait_until(lambda: self._stopped, deadline)

    def _wait_until(self, condition: Callable[[], bool], deadline: float) -> bool:
        # Polling, because `sleep` lets other greenlets run and a native lock would not.
        self._wake()
        while not condition():
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _wake(self) -> None:
        try:
            self._alarm.release()
        except RuntimeError:
            return

    def _run(self) -> None:
        pause = self._settings.ship_interval
        while True:
            began, stopping = time.monotonic(), self._stopping
            try:
                if not self._one_pass(began):
                    continue
                pause = self._settings.ship_interval
            except Exception as error:
                self._report(error)
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
            finally:
                self._log_journal_trouble()
            if stopping:
                return self._finish()
            self._alarm.acquire(timeout=pause)

    def _one_pass(self, began: float) -> bool:
        """Say whether everything is stored."""
        self._repository.migrate()
        self.clock.check_if_due(self._repository)
        self._declare()
        # The dead come first, since their records are older.
        adopted_all = self._adopter.run_if_due(self._settings.ship_interval)
        shipped_all = self._ship()
        if self._problem is not None:
            logger.info("Records are being stored again.")
            self._problem = self._exit_deadline = None
        if shipped_all and adopted_all:
            self._caught_up_at = began
        if self.workload.workers and not self._stopping:
            self._housekeeper.run_if_due()
        return shipped_all and adopted_all

    def _declare(self) -> None:
        if self._pools_configured_at is not None:
            declare_pools(
                self._repository, self._settings.pools, self._pools_configured_at + self.clock.offset
            )
            self._pools_configured_at = None
        if (count := len(self._actors.profiles)) != self._declared_actors:
            declare_actors(self._repository, self._actors.declared())
            self._declared_actors = count

    def _ship(self) -> bool:
        # Taken before the journal is read: a run that the heartbeat lacks has its outcome in the batch.
        taken_at, offset = now(), self.clock.offset
        working = bool(self.workload) and not self._stopping
        queues = self.workload.measure(offset)
        last, sent = self._heartbeat, self._heartbeat

        def add_heartbeat(changes: Changes, is_last: bool) -> None:
            nonlocal sent
            through = taken_at if is_last else self._shipped_through
            sent = None
            if working or not is_last:
                sent = Heartbeat(self.host, self.pid, taken_at + offset, through + offset, offset, queues)
            if sent or last:
                HEARTBEATS.put(changes, sent, self._name)

        if last is None or not working:
            due = working or last is not None
        else:
            interval = min(
                _HEARTBEAT_SECONDS, self._settings.heartbeat_timeout / 5, self._settings.silence_timeout / 5
            )
            due = queues != last.queues or abs(taken_at + offset - last.seen_at) >= interval * SECOND
        shipped_all = self._transfer.step(add_heartbeat, HEARTBEATS.lock(self._name), even_if_idle=due)
        self._heartbeat = sent
        if shipped_all:
            self._shipped_through = taken_at
        return shipped_all

    def _finish(self) -> None:
        try:
            if self.journal.delete_if_read_to(self._transfer.cursor.position):
                if self._transfer.cursor.position:
                    self._transfer.forget()
            else:
                logger.warning(
                    "Some records are not stored yet. The next process on this host will store them."
                )
                self.journal.abandon()
            self._repository.close()
        except Exception as error:
            self._report(error)
        finally:
            self._stopped = True

    def _report(self, error: Exception) -> None:
        if self._problem is None:
            logger.warning(
                "Jobs go on, and their records wait in the journal: %s", self._settings.explain(error)
            )
        self._problem = str(error)

    def _log_journal_trouble(self) -> None:
        self.journal.log_changes()
        dropped = self.journal.dropped - self._logged_drops
        if dropped and (self._stopping or time.monotonic() >= self._log_drops_at):
            logger.error("%d records were dropped, since the journal is full.", dropped)
            self._logged_drops += dropped
            self._log_drops_at = time.monotonic() + _DROP_LOG_SECONDS

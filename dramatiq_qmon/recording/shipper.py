"""The one background thread of a process. Only it talks to the repository, so no job ever waits for that."""

import logging
import math
import time
from collections.abc import Callable

from ..errors import FlushTimeout
from ..haste import WHILE_SHIPPING, look_for_busy_threads, switching_every
from ..ids import format_id, id_sequence
from ..operations.cancellations import Cancellations
from ..operations.clock import Clock
from ..settings import Settings
from ..storage import Repository
from .actors import Actors
from .adoption import Adopter
from .announcer import Announcer
from .batches import Completer
from .journal.folder import folder_for
from .journal.writing import Journal
from .pulse import Pulse
from .threads import nap, native, start_thread, under_gevent
from .transfer import Transfer
from .workload import Workload

#: The longest that the end of a process is delayed.
EXIT_SECONDS = 4
#: The longest that a hung database delays a worker's boot.
BOOT_SECONDS = 3

_LONGEST_RETRY_SECONDS = 2
_DROP_LOG_SECONDS = 60
_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.002, 0.05

logger = logging.getLogger("dramatiq_qmon")


class Shipper:
    """Belongs to one process: a forked child makes its own."""

    def __init__(
        self, settings: Settings, repository: Repository, actors: Actors, configured_at: int
    ) -> None:
        self.ids = id_sequence()
        self.process_id = next(self.ids)
        self.is_under_gevent = under_gevent()
        self.clock = Clock()
        self.announcer = Announcer(settings, repository, actors, configured_at)
        self.workload = Workload(self.announcer.brokers, actors, settings.heartbeat_timeout / 2)
        folder = folder_for(settings, repository)
        self.journal = Journal(format_id(self.process_id), folder)
        self._transfer = Transfer(self.journal, repository, self.clock, resume=False)
        self.cancellations = Cancellations()
        self.pulse = Pulse(self._transfer, self.workload, self.cancellations, settings)

        self._settings = settings
        self._repository = repository
        self._adopter = Adopter(folder, repository, self.clock)
        self._completer = Completer(repository, actors)
        self._keep_house: Callable[[], None] | None = None
        #: When the last pass that left nothing behind began, on the monotonic clock.
        self._caught_up_at = 0.0
        #: Likewise the last that read the cancellations, and the last that failed.
        self._informed_at = self._failed_at = -math.inf
        self._problem: str | None = None
        self._logged_drops = 0
        self._log_drops_at = self._inform_at = 0.0
        self._exit_deadline: float | None = None
        self._stopping = False
        self._stopped = False
        self._left_nothing = False
        self._alarm = native("allocate_lock")()
        self._alarm.acquire()

    def start(self) -> None:
        start_thread(self._run)

    def flush(self, timeout: float) -> None:
        asked_at = time.monotonic()
        if not self._wait_until(lambda: self._caught_up_at >= asked_at, asked_at + timeout):
            raise FlushTimeout(
                f"records were not stored within {timeout:g} s: {self._problem or 'still trying'}"
            )

    def take_up_housekeeping(self) -> None:
        """A process that only sends loads none of it. Our own thread must not, in case of a fork."""
        if self._keep_house is None:
            from ..operations.housekeeping import Housekeeper

            self._keep_house = Housekeeper(self._repository, self._settings).run_if_due

    def sign_on(self) -> None:
        """Wait until a new worker's heartbeat is stored, and it then knows of every cancellation."""
        self.take_up_housekeeping()
        asked_at = self._inform_at = time.monotonic()
        self._wait_until(lambda: max(self._informed_at, self._failed_at) >= asked_at, asked_at + BOOT_SECONDS)

    def sign_off(self) -> None:
        """Store what a stopping worker recorded. If that fails, the exit does not wait a second time."""
        deadline = self._exit_deadline or time.monotonic() + EXIT_SECONDS
        try:
            self.flush(max(0, deadline - time.monotonic()))
        except FlushTimeout:
            # Said now, since Dramatiq closes a worker's log before the process ends.
            self._say_records_wait()
            self._exit_deadline = deadline
        self._log_journal_trouble(is_last_chance=True)

    def stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        # Signs off, unless a job is still running: the last heartbeat then dates its wait.
        self.workload.workers.clear()
        deadline = self._exit_deadline or time.monotonic() + EXIT_SECONDS
        self._wait_until(lambda: self._stopped, deadline)
        if not self._left_nothing:
            self.journal.abandon(self._transfer.cursor.position)
            self._say_records_wait()
        self._log_journal_trouble(is_last_chance=True)

    def _say_records_wait(self) -> None:
        if self._exit_deadline is None:
            logger.warning("Some records are not stored yet. They wait in the journal for the next process.")

    def _wait_until(self, condition: Callable[[], bool], deadline: float) -> bool:
        # Polling, because `sleep` lets other greenlets run and a native lock would not.
        began = time.monotonic()
        self._wake()
        while not condition():
            if (moment := time.monotonic()) >= deadline:
                return False
            # Ever more seldom, since each look takes the interpreter lock from the thread that it waits for.
            time.sleep(min(max(_POLL_SECONDS, (moment - began) / 50), _LONGEST_POLL_SECONDS))
        return True

    def _wake(self) -> None:
        try:
            self._alarm.release()
        except RuntimeError:
            return

    def _run(self) -> None:
        pause = self._settings.ship_interval
        while True:
            look_for_busy_threads(nap, jobs_are_running=bool(self.workload.runs))
            began, stopping = time.monotonic(), self._stopping
            try:
                with switching_every(WHILE_SHIPPING):
                    if not self._one_pass(began):
                        continue
                # A slow pass has mostly waited for other processes, whose turn it now is.
                rest = min(2 * (time.monotonic() - began), self.pulse.interval)
                pause = max(self._settings.ship_interval, rest)
            except Exception as error:
                self._failed_at = began
                self._report(error)
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
            finally:
                self._log_journal_trouble()
            if stopping:
                return self._finish()
            self._alarm.acquire(timeout=pause)

    def _one_pass(self, began: float) -> bool:
        """Say whether everything is stored."""
        if self._settings.auto_migrate:
            self._repository.migrate()
        self.clock.check_if_due(self._repository)
        self.announcer.announce(self.clock)
        # The dead come first, since their records are older.
        adopted_all = self._adopter.run_if_due(self._settings.ship_interval)
        shipped_all = self.pulse.ship(self.clock.offset)
        if self.workload.workers and (
            self._informed_at < self._inform_at or began - self._informed_at >= self.pulse.interval
        ):
            self.cancellations.refresh(self._repository)
            self._informed_at = began
        if self._problem is not None:
            logger.info("Records are being stored again.")
            self._problem = self._exit_deadline = None
        if shipped_all and adopted_all:
            self._caught_up_at = began
        if self._keep_house and self.workload.has_worked and not self._stopping:
            self._keep_house()
        self._completer.run_if_due(
            self.clock.now(), may_claim=self.workload.takes_jobs and not self._stopping
        )
        return shipped_all and adopted_all

    def _finish(self) -> None:
        try:
            self._left_nothing = self.journal.delete_if_read_to(self._transfer.cursor.position)
            if self._left_nothing and self._transfer.cursor.position:
                self._transfer.forget()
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

    def _log_journal_trouble(self, *, is_last_chance: bool = False) -> None:
        self.journal.log_changes()
        dropped = self.journal.dropped - self._logged_drops
        if dropped and (is_last_chance or time.monotonic() >= self._log_drops_at):
            # Before the log, during which the thread that stops us may come here too.
            self._logged_drops += dropped
            self._log_drops_at = time.monotonic() + _DROP_LOG_SECONDS
            logger.error("%d records were dropped, since the journal is full.", dropped)

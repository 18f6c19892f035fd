"""Turns what the hooks see into stamps and records. Nothing here touches the repository or the network."""

import os
import weakref
from contextvars import ContextVar
from typing import Any

from dramatiq import Message, Worker

from ..durations import LATEST_TIME, now
from ..ids import id_of
from ..lifecycle.records import Details, Enqueued, Finished, Run, Started
from ..settings import Settings
from ..storage import Repository
from ..text import storable_name
from .actors import Actors
from .failures import describe_failure
from .runs import ActiveRun
from .shipper import Shipper
from .stamp import Stamp, new_stamp, read_stamp, write_stamp
from .threads import native, under_gevent

#: Context variables follow a job into its greenlet or coroutine, which thread locals would not.
current_run: ContextVar[ActiveRun | None] = ContextVar("qmon_current_run", default=None)
current_worker: ContextVar[Worker | None] = ContextVar("qmon_current_worker", default=None)
#: The message that is being published, and the clock offset in its stamp.
_publishing: ContextVar[tuple[Message[Any], int] | None] = ContextVar("qmon_publishing", default=None)


class Recorder:
    def __init__(self, settings: Settings, repository: Repository) -> None:
        self.actors = Actors(settings)
        self._settings = settings
        self._repository = repository
        self._keep_arguments = settings.keep_arguments
        self._configured_at = now()
        self.shipper: Shipper | None = None
        self._starting = native("allocate_lock")()
        _recorders.add(self)

    def start(self) -> Shipper:
        """Nothing starts until it is needed, so importing an application opens no file and no connection."""
        # Unlike `atexit`, this also runs when a child of `multiprocessing` ends.
        from multiprocessing.util import Finalize

        with self._starting:
            if self.shipper is None:
                shipper = Shipper(self._settings, self._repository, self.actors, self._configured_at)
                Finalize(None, shipper.stop, exitpriority=0)
                try:
                    shipper.start()
                finally:
                    # No thread can start during shutdown. The journal then waits to be adopted.
                    self.shipper = shipper
            return self.shipper

    def stop(self) -> None:
        shipper, self.shipper = self.shipper, None
        if shipper is not None:
            shipper.stop()

    def stamp(self, message: Message[Any], delay: int | None) -> None:
        shipper = self.shipper or self.start()
        job_id = storable_name(message.message_id)
        offset = shipper.clock.offset
        enqueued_at = now()
        ready_at = max(enqueued_at, _due_time(message) or _microseconds(enqueued_at / 1000 + (delay or 0)))
        stamp = new_stamp(
            job_id, next(shipper.ids), enqueued_at + offset, min(ready_at + offset, LATEST_TIME)
        )
        if (sender := current_run.get()) is not None:
            if sender.delivery.job_id == job_id:
                stamp.follows = sender.run.id
                stamp.prior_runs = sender.delivery.prior_runs + 1
                stamp.parent_job_id = sender.delivery.parent_job_id
            else:
                stamp.parent_job_id = sender.delivery.job_id
        # RabbitMQ publishes again after a reconnect. If both copies arrive, they are one delivery.
        unconfirmed = _publishing.get()
        if unconfirmed and unconfirmed[0] is message and (earlier := read_stamp(message, job_id)):
            stamp.delivery_id = earlier.delivery_id
        write_stamp(message, stamp)
        _publishing.set((message, offset))

    def stamp_delayed(self, message: Message[Any]) -> None:
        """Promotion removes the due time, so a message without a stamp gets one while it is still known."""
        job_id = storable_name(message.message_id)
        if read_stamp(message, job_id) is None:
            write_stamp(message, new_stamp(job_id, _unstamped_delivery_id(message), None, _due_time(message)))

    def published(self, message: Message[Any]) -> None:
        shipper = self.shipper or self.start()
        job_id = storable_name(message.message_id)
        publishing = _publishing.get()
        _publishing.set(None)
        # Read back, because threads that send one message object at once also share its stamp.
        stamp = read_stamp(message, job_id)
        if stamp is None or stamp.enqueued_at is None or stamp.ready_at is None:
            return
        if offset := publishing[1] if publishing else shipper.clock.offset:
            # Records hold this host's own time until they are shipped.
            stamp.enqueued_at -= offset
            stamp.ready_at -= offset
        record = Enqueued(self.actors.delivery(message, job_id, stamp))
        if self._keep_arguments == "always" and not record.delivery.hidden:
            record.details = self.actors.arguments(message)[0]
        sender = current_run.get()
        if sender is not None and stamp.follows == sender.run.id and sender.awaits_retry():
            sender.retry = record
        else:
            shipper.journal.append(record)

    def begin(self, message: Message[Any], proxy: Any = None) -> ActiveRun:
        """Without a proxy, the message is run inline and is no delivery of the broker's."""
        shipper = self.shipper or self.start()
        job_id = storable_name(message.message_id)
        if proxy is None:
            stamp = self._inline_stamp(shipper, job_id)
        else:
            stamp = read_stamp(message, job_id) or new_stamp(
                job_id, _unstamped_delivery_id(message), None, None
            )
        delivery = self.actors.delivery(message, job_id, stamp)
        # Read now even if they are not kept: the actor may change them before its exception quotes one.
        arguments, secrets = self.actors.arguments(message)
        if delivery.hidden or self._keep_arguments == "never":
            arguments = None
        redelivered = proxy is not None and vars(proxy).get("redelivered") is True
        run = Run(next(shipper.ids), shipper.process_id, shipper.host, shipper.pid, now(), redelivered)
        shipper.journal.append(Started(delivery, run, arguments))
        profile = self.actors.profiles.get(message.actor_name)
        own_thread = not (profile and profile.is_async) and not under_gevent()
        return ActiveRun(delivery, run, arguments, secrets, proxy, own_thread=own_thread)

    def track(self, active: ActiveRun, worker: Worker | None) -> None:
        (self.shipper or self.start()).workload.runs[active] = worker

    def finish(self, active: ActiveRun, *, rejected: bool, ran: bool = True) -> None:
        shipper = self.shipper or self.start()
        try:
            outcome = active.outcome(rejected=rejected, ran=ran)
            details = active.arguments
            if outcome.verdict == "completed" and self._keep_arguments != "always":
                details = None
            elif outcome.exception_class is not None and not active.delivery.hidden:
                details = _with_failure(active)
            shipper.journal.append(Finished(active.delivery, active.run, outcome, details, active.retry))
        finally:
            active.settle()
            shipper.workload.runs.pop(active, None)

    def _inline_stamp(self, shipper: Shipper, job_id: str) -> Stamp:
        stamp = new_stamp(job_id, next(shipper.ids), None, None)
        if (sender := current_run.get()) is not None and sender.delivery.job_id != job_id:
            stamp.parent_job_id = sender.delivery.job_id
        return stamp


def _with_failure(active: ActiveRun) -> Details:
    assert active.exception is not None
    arguments = active.arguments or Details()
    try:
        message, traceback = describe_failure(active.exception, active.secrets)
    except Exception as error:
        message, traceback = f"[the exception could not be formatted: {type(error).__name__}]", None
    if active.skipped:
        # Where it was raised depends on the order of the middleware, and is no fault of the job's.
        traceback = None
    return Details(arguments.arguments, arguments.arguments_whole, message, traceback)


def _due_time(message: Message[Any]) -> int | None:
    eta = message.options.get("eta")
    return _microseconds(eta) if isinstance(eta, int | float) else None


def _microseconds(milliseconds: float) -> int:
    return int(max(0, min(LATEST_TIME, milliseconds * 1000)))


def _unstamped_delivery_id(message: Message[Any]) -> int:
    """A redelivered message is identical to the first, and a retry is not."""
    options = message.options
    return id_of(message.message_id, options.get("redis_message_id"), options.get("retries"))


_recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()


def _forget_parent() -> None:
    for recorder in _recorders:
        recorder.shipper = None
        recorder._starting = native("allocate_lock")()


os.register_at_fork(after_in_child=_forget_parent)

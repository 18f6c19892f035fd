"""Records the start and the end of runs. Nothing here touches the repository or the network."""

import os
import weakref
from contextlib import suppress
from typing import Any

from dramatiq import Broker, Message, Worker

from ..durations import now
from ..lifecycle.records import Details, Finished, Run, Started
from ..lifecycle.rows import FAILURES
from ..lifecycle.stamp import new_stamp, read_stamp, stand_in_stamp
from ..settings import Settings
from ..storage import Repository
from ..text import storable_name
from .actors import Actors
from .failures import describe_failure, locate
from .proxies import is_redelivered
from .runs import ActiveRun, current_run, current_worker
from .secrets import Secrets
from .shipper import Shipper
from .threads import native, under_gevent

_CATCH_UP_SECONDS = 30


class Recorder:
    def __init__(self, settings: Settings, repository: Repository) -> None:
        self.actors = Actors(settings)
        self._settings = settings
        self._repository = repository
        self.has_time_limits = under_gevent()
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
                # No thread can start during shutdown. The journal then waits to be adopted.
                with suppress(RuntimeError):
                    shipper.start()
                self.shipper = shipper
            return self.shipper

    def catch_up(self) -> None:
        """Store what this process has recorded, if it has begun to."""
        if (shipper := self.shipper) is not None:
            shipper.flush(_CATCH_UP_SECONDS)

    def stop(self) -> None:
        shipper, self.shipper = self.shipper, None
        if shipper is not None:
            shipper.stop()

    def begin(self, broker: Broker, proxy: Any, *, in_time: bool = True) -> ActiveRun:
        """`in_time` is false for a run that is noticed at its end. Its arguments wait for `finish`."""
        shipper = self.shipper or self.start()
        message = proxy._message
        job_id = storable_name(message.message_id)
        stamp = read_stamp(message.options, job_id) or stand_in_stamp(message.options, job_id)
        broker_id = shipper.announcer.brokers.id_of(broker)
        shipper.announcer.notice(stamp, broker_id)
        delivery = self.actors.delivery(message, job_id, stamp, broker_id)
        active = ActiveRun(message, proxy, delivery, self._new_run(shipper))
        active.run.redelivered = is_redelivered(proxy)
        if self.has_time_limits:
            active.run.time_limit_us = self.actors.time_limit(
                broker, message.actor_name, message.options.get("time_limit")
            )
        # Known to later hooks from here on, so that an interrupt below cannot start a second run.
        current_run.set(active)
        proxy._qmon_run = active
        self._start(shipper, active, current_worker.get(), in_time=in_time)
        # After the start is in the journal, so a heartbeat that confirms a cancellation hides no start.
        active.cancelled = in_time and delivery.id in shipper.cancellations.delivery_ids
        return active

    def begin_inline(self, message: Message[Any]) -> ActiveRun:
        """It is no delivery of the broker's, whatever stamp the message has."""
        shipper = self.shipper or self.start()
        shipper.take_up_housekeeping()
        job_id = storable_name(message.message_id)
        stamp = new_stamp(job_id, next(shipper.ids), None, None)
        if (sender := current_run.get()) is not None and sender.delivery.job_id != job_id:
            stamp.parent_job_id = sender.delivery.job_id
        active = ActiveRun(
            message, None, self.actors.delivery(message, job_id, stamp, 0), self._new_run(shipper)
        )
        current_run.set(active)
        self._start(shipper, active, None, in_time=True)
        return active

    def finish(self, active: ActiveRun, *, rejected: bool, ran: bool = True) -> None:
        shipper = self.shipper or self.start()
        try:
            outcome = active.outcome(rejected=rejected, ran=ran)
            secrets = active.secrets or self._read_arguments(active)
            details = active.arguments
            if outcome.verdict == "completed" and self._keep_arguments != "always":
                details = None
            elif outcome.exception_class is not None and not active.delivery.hidden:
                self.actors.add_secrets_of_options(active.message, secrets)
                details = _with_failure(active, secrets)
            if active.exception is not None and outcome.verdict in FAILURES:
                outcome.raised_in = locate(
                    active.exception, self.actors.package_of(active.message.actor_name)
                )
            shipper.journal.append(Finished(active.delivery, active.run, outcome, details, active.retry))
        finally:
            active.settle()
            shipper.workload.runs.pop(active, None)

    def _new_run(self, shipper: Shipper) -> Run:
        return Run(next(shipper.ids), shipper.process_id, shipper.pulse.host, shipper.pulse.pid, now())

    def _start(self, shipper: Shipper, active: ActiveRun, worker: Worker | None, *, in_time: bool) -> None:
        shipper.workload.add(active, worker)
        if in_time:
            # Now, even if they are not kept: the actor may change them before its exception quotes one.
            self._read_arguments(active)
        if not in_time or active.delivery.id not in shipper.cancellations.delivery_ids:
            shipper.journal.append(Started(active.delivery, active.run, active.arguments))
        profile = self.actors.profiles.get(active.message.actor_name)
        active.start_clocks(own_thread=not (profile and profile.is_async) and not shipper.is_under_gevent)

    def _read_arguments(self, active: ActiveRun) -> Secrets:
        arguments, active.secrets = self.actors.arguments(active.message)
        if not active.delivery.hidden and self._keep_arguments != "never":
            active.arguments = arguments
        return active.secrets


def _with_failure(active: ActiveRun, secrets: Secrets) -> Details:
    assert active.exception is not None
    arguments = active.arguments or Details()
    try:
        message, traceback = describe_failure(active.exception, secrets)
    except Exception as error:
        message, traceback = f"[the exception could not be formatted: {type(error).__name__}]", None
    if active.skipped:
        # Where it was raised depends on the order of the middleware, and is no fault of the job's.
        traceback = None
    return Details(arguments.arguments, arguments.arguments_whole, message, traceback, arguments.options)


_recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()


def _forget_parent() -> None:
    for recorder in _recorders:
        recorder.shipper = None
        recorder._starting = native("allocate_lock")()


os.register_at_fork(after_in_child=_forget_parent)

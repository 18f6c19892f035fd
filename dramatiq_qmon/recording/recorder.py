"""Records the start and the end of runs. Nothing here touches the repository or the network.

A job's thread has just been woken, often on another core, and each function that it calls is out of the
processor's cache. So the usual path makes few calls.
"""

import os
import weakref
from contextlib import suppress
from resource import getrusage
from time import monotonic_ns, thread_time_ns
from typing import Any

from dramatiq import Broker, Message

from ..durations import now
from ..lifecycle.records import Delivery, Details, Finished, Outcome, Run, Started
from ..lifecycle.rows import FAILURES
from ..lifecycle.stamp import PASSING_OPTIONS, new_stamp, read_stamp, stand_in_stamp
from ..settings import Settings
from ..storage import Repository
from ..text import storable_name
from .actors import Actors
from .arguments import NO_ARGUMENTS
from .failures import describe_failure, locate
from .proxies import is_redelivered
from .runs import RSS_OF, ActiveRun, current_run
from .secrets import Secrets
from .shipper import Shipper
from .threads import native, under_gevent

_SAME_MOMENT_NS = 1_000_000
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

    def begin(self, broker: Broker, proxy: Any, in_time: bool = True) -> ActiveRun:
        """`in_time` is false for a run that is noticed at its end. Its arguments wait for `finish`."""
        shipper = self.shipper or self.start()
        message, announcer = proxy._message, shipper.announcer
        job_id = storable_name(message.message_id)
        stamp = read_stamp(message.options, job_id) or stand_in_stamp(message.options, job_id)
        broker_id = announcer.brokers[broker]
        if stamp.broker_id != broker_id or stamp.origin != announcer.origin:
            announcer.notice(stamp, broker_id)
        return self._start(
            shipper, message, proxy, self.actors.delivery(message, job_id, stamp, broker_id), in_time
        )

    def begin_inline(self, message: Message[Any]) -> ActiveRun:
        """It is no delivery of the broker's, whatever stamp the message has."""
        shipper = self.shipper or self.start()
        shipper.take_up_housekeeping()
        job_id = storable_name(message.message_id)
        stamp = new_stamp(job_id, next(shipper.ids), None, None)
        if (sender := current_run.get()) is not None and sender.delivery.job_id != job_id:
            stamp.parent_job_id = sender.delivery.job_id
        return self._start(shipper, message, None, self.actors.delivery(message, job_id, stamp, 0), True)

    def finish(self, active: ActiveRun, rejected: bool, ran: bool = True) -> None:
        shipper = self.shipper or self.start()
        try:
            if active.proxy is not None:
                current_run.set(None)
                active.exception = active.proxy._exception or active.exception
            outcome = active.outcome(rejected, ran)
            if outcome.verdict == "completed" and self._keep_arguments != "always":
                details = None
            else:
                details = self._details(active, outcome)
            shipper.journal.append(Finished(active.delivery, active.run, outcome, details, active.retry))
        finally:
            # They refer back to the proxy, whose message would then not be freed at once.
            active.proxy = active.exception = None
            shipper.workload.runs.pop(active, None)

    def _start(
        self, shipper: Shipper, message: Message[Any], proxy: Any, delivery: Delivery, in_time: bool
    ) -> ActiveRun:
        pulse, profile = shipper.pulse, self.actors.profiles.get(message.actor_name)
        began, started_at = monotonic_ns(), now()
        # The run's end is worked out from this pair, so a pause between the two would shift it.
        if monotonic_ns() - began > _SAME_MOMENT_NS:
            began, started_at = monotonic_ns(), now()
        run = Run(next(shipper.ids), shipper.process_id, pulse.host, pulse.pid, started_at)
        active = ActiveRun(message, proxy, delivery, run, began)
        if proxy is not None:
            run.redelivered = is_redelivered(proxy)
            if self.has_time_limits and profile is not None:
                run.time_limit_us = profile.time_limit(message.options.get("time_limit"))
        current_run.set(active)
        if proxy is not None:
            # Known to later hooks from here on, so that an interrupt below cannot start a second run.
            proxy._qmon_run = active
        shipper.workload.add(active)
        if in_time and (message.args or message.kwargs or not PASSING_OPTIONS.issuperset(message.options)):
            # Now, even if they are not kept: the actor may change them before its exception quotes one.
            self._read_arguments(active)
        elif in_time and self._keep_arguments != "never" and not delivery.hidden:
            active.arguments = NO_ARGUMENTS
        if not in_time or delivery.id not in shipper.cancellations.delivery_ids:
            shipper.journal.append(Started(delivery, run, active.arguments))
        # After the start is in the journal, so a heartbeat that confirms a cancellation hides no start.
        active.cancelled = in_time and delivery.id in shipper.cancellations.delivery_ids
        active.rss_at_start = getrusage(RSS_OF).ru_maxrss
        active.started = monotonic_ns()
        if not (shipper.is_under_gevent or (profile is not None and profile.is_async)):
            active.cpu_at_start = thread_time_ns()
        return active

    def _read_arguments(self, active: ActiveRun) -> Secrets:
        arguments, active.secrets = self.actors.arguments(active.message)
        if active.arguments is None and not active.delivery.hidden and self._keep_arguments != "never":
            active.arguments = arguments
        return active.secrets

    def _details(self, active: ActiveRun, outcome: Outcome) -> Details | None:
        """Also notes in the outcome where a failure was raised."""
        secrets = active.secrets or self._read_arguments(active)
        if active.exception is not None and outcome.verdict in FAILURES:
            outcome.raised_in = locate(active.exception, self.actors.package_of(active.message.actor_name))
        if outcome.exception_class is None or active.delivery.hidden:
            return active.arguments
        self.actors.add_secrets_of_options(active.message, secrets)
        return _with_failure(active, secrets)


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

"""The middleware that users add."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from os import PathLike
from time import monotonic_ns, thread_time_ns
from typing import TYPE_CHECKING, Any, Literal, cast

from dramatiq import Actor, ActorNotFound, Broker, Message, MessageProxy, Middleware, Worker
from dramatiq.middleware import SkipMessage

from ..errors import SettingsError
from ..lifecycle.attempt import Attempt
from ..operations import jobs
from ..operations.batches import BATCHES
from ..operations.probes import PROBE_ACTOR
from ..settings import load_settings
from ..storage import Repository
from .actors import OPTIONS
from .batches import send_batch
from .recorder import Recorder
from .runs import current_run, current_worker
from .sending import after_publishing, before_delaying, before_publishing

if TYPE_CHECKING:
    from ..admin import Admin


class QueueMonitor(Middleware):
    """Records one row per attempt. Add it in producers and workers, at any position.

    It only observes. Hooks append to a local journal, which a background thread stores, so a slow or
    absent database never delays or fails a job.

    Each argument falls back to its `QMON_*` variable, then to `qmon.toml`, then to its default.

    Parameters:
      database: A URL or a Peewee database. Defaults to `sqlite:///qmon.db`, which serves one host.
      repository: A repository, a function that returns one, or that function's `module:name`.
      pools: Changes to the pools, such as `{"interactive": {"threshold": "10s", "queues": ["mail*"]}}`.
      journal_dir: Where records wait until they are stored. Defaults to a private folder of this user.
      keep_arguments: `failures` (the default) keeps them while a job runs and if it does not succeed.
      enabled: When false, nothing is stamped or recorded.
      **settings: The rest of `docs/settings.md`.

    Raises:
      SettingsError: If a setting is unknown or its value cannot be used.
    """

    def __init__(
        self,
        *,
        database: object = None,
        repository: Repository | Callable[[], Repository] | str | None = None,
        pools: Mapping[str, Mapping[str, object]] | None = None,
        journal_dir: str | PathLike[str] | None = None,
        keep_arguments: Literal["failures", "always", "never"] | None = None,
        enabled: bool | None = None,
        **settings: object,
    ) -> None:
        settings.update(database=database, repository=repository, pools=pools, enabled=enabled)
        self.settings = load_settings(dict(settings, journal_dir=journal_dir, keep_arguments=keep_arguments))
        self.repository = self.settings.open_repository()
        self._recorder = Recorder(self.settings, self.repository)
        self._enabled = self.settings.enabled

    def flush(self, timeout: float = 30) -> None:
        """Wait until everything that this process has recorded is stored.

        Raises:
          FlushTimeout: After `timeout` seconds. The records stay in the journal.
        """
        if self._enabled:
            self._recorder.start().flush(timeout)

    def close(self) -> None:
        """Store what is left, for 5 s at most, and stop the background thread, as an exit does."""
        self._recorder.stop()
        self.repository.close()

    def get_retry_chain(self, job_id: str) -> list[Attempt]:
        """The stored attempts of a job, in the order they ran. `job_id` is the message's `message_id`."""
        return jobs.get_retry_chain(self._readable(), job_id) if self._enabled else []

    @cached_property
    def admin(self) -> "Admin":
        """Finds, explains and repairs jobs, on this monitor's repository and its actors' broker."""
        # Here, so that a worker loads none of it.
        from ..admin import Admin

        return Admin.on(self.settings, self.repository, self._recorder.actors.broker, self._recorder.catch_up)

    def run_inline(self, message: Message[Any]) -> Any:
        """Run a message on this thread and record it. Returns the actor's result, or raises its exception.

        No other middleware takes part, so there are no retries, callbacks or time limit.
        """
        if not self._enabled:
            return self._call(message)
        outer = current_run.get()
        active = self._recorder.begin_inline(message)
        try:
            return self._call(message)
        except BaseException as exception:
            active.exception = exception
            raise
        finally:
            current_run.set(outer)
            self._recorder.finish(active, rejected=False)

    def send_batch(
        self,
        actor: Actor[Any, Any],
        items: Iterable[Any],
        *,
        chunk_size: int = 100,
        kwargs: dict[str, Any] | None = None,
        name: str | None = None,
        on_complete: Actor[Any, Any] | None = None,
    ) -> str:
        """Send `actor(chunk, **kwargs)` for each list of up to `chunk_size` items, and return the batch's id.

        Items are read as they are sent. Once every job has ended, well or not, `on_complete` is sent with the
        batch's progress as a dictionary. It is not if sending raises.
        """
        if on_complete is not None and not self._enabled:
            raise SettingsError("a batch's completion needs the monitor, which is not enabled")
        record = self._recorder.start().journal.append if self._enabled else lambda record: None
        return send_batch(record, actor, items, chunk_size, kwargs or {}, name, on_complete)

    def get_batch(self, batch_id: str) -> dict[str, Any] | None:
        """Its stored progress, as `qmon batches --json` gives it."""
        batch = BATCHES.read(self._readable(), batch_id) if self._enabled else None
        return batch.to_json(self.repository.now()) if batch else None

    @property
    def actor_options(self) -> set[str]:
        return set(OPTIONS)

    def after_declare_actor(self, broker: Broker, actor: Actor[Any, Any] | str) -> None:
        # Dramatiq 1 passes only the names of actors that were declared before the middleware was added.
        actor = broker.get_actor(actor) if isinstance(actor, str) else actor
        if actor.actor_name != PROBE_ACTOR:
            self._recorder.actors.declare(actor, broker)

    def after_declare_queue(self, broker: Broker, queue_name: str) -> None:
        # The first hook that knows the broker. A monitor added twice would count each thread twice.
        monitors = [one for one in broker.middleware if isinstance(one, QueueMonitor) and one._enabled]
        if len(monitors) > 1:
            first = monitors[0]
            others = [one for one in broker.middleware if one not in monitors]
            position = broker.middleware.index(first)
            broker.middleware = [*others[:position], first, *others[position:]]
            for monitor in monitors:
                monitor.settings, monitor.repository, monitor._recorder = (
                    first.settings,
                    first.repository,
                    first._recorder,
                )

    def before_enqueue(self, broker: Broker, message: Message[Any], delay: int | None) -> None:
        if self._enabled:
            before_publishing(self._recorder.shipper or self._recorder.start(), broker, message, delay)

    def after_enqueue(self, broker: Broker, message: Message[Any], delay: int | None) -> None:
        if self._enabled:
            shipper = self._recorder.shipper or self._recorder.start()
            after_publishing(
                shipper, self._recorder.actors, broker, message, delay, self.settings.keep_arguments
            )

    def before_delay_message(self, broker: Broker, message: MessageProxy) -> None:
        if self._enabled:
            before_delaying(message._message)

    def before_process_message(self, broker: Broker, message: MessageProxy) -> None:
        if self._enabled and message._qmon_run is None and self._recorder.begin(broker, message).cancelled:
            raise SkipMessage("The job was cancelled.")

    def after_process_message(
        self,
        broker: Broker,
        message: MessageProxy,
        *,
        result: Any = None,
        exception: BaseException | None = None,
    ) -> None:
        # An interrupt that lands in this hook costs the job its retry, so all real work waits for the ack.
        if self._enabled:
            active = message._qmon_run or self._recorder.begin(broker, message, in_time=False)
            active.ended = active.ended or (thread_time_ns(), monotonic_ns())
            active.exception = exception

    def after_skip_message(self, broker: Broker, message: MessageProxy) -> None:
        if self._enabled:
            active = message._qmon_run or self._recorder.begin(broker, message, in_time=False)
            active.skipped = True

    def before_ack(self, broker: Broker, message: MessageProxy) -> None:
        # A delayed copy has no run, and Dramatiq fires this again for each try while the broker is away.
        if (active := message._qmon_run) is not None and active.proxy is not None:
            self._recorder.finish(active, rejected=False)

    def before_nack(self, broker: Broker, message: MessageProxy) -> None:
        if (active := message._qmon_run) is not None:
            if active.proxy is not None:
                self._recorder.finish(active, rejected=True)
        elif self._enabled:
            active = self._recorder.begin(broker, message, in_time=False)
            if message.actor_name not in broker.actors:
                active.exception = ActorNotFound(message.actor_name)
            self._recorder.finish(active, rejected=True, ran=False)

    def after_process_boot(self, broker: Broker) -> None:
        # Only this starts the thread that enforces them, so a `Worker` made in code has no time limits.
        self._recorder.has_time_limits = True

    def before_worker_boot(self, broker: Broker, worker: Worker) -> None:
        if self._enabled and worker not in (shipper := self._recorder.start()).workload.workers:
            shipper.workload.workers.append(worker)
            shipper.sign_on()
        # On a queue that exists, since declaring an actor declares its queue. Its messages name their own.
        if (
            self._enabled
            and PROBE_ACTOR not in broker.actors
            and (known := next(iter(broker.actors.values()), None))
        ):
            Actor(
                lambda: None,
                broker=broker,
                actor_name=PROBE_ACTOR,
                queue_name=known.queue_name,
                priority=0,
                options={},
            )

    def after_worker_thread_boot(self, broker: Broker, thread: Any) -> None:
        if (shipper := self._recorder.shipper) is not None:
            owners = (worker for worker in shipper.workload.workers if worker.work_queue is thread.work_queue)
            current_worker.set(next(owners, None))

    def after_worker_shutdown(self, broker: Broker, worker: Worker) -> None:
        if (shipper := self._recorder.shipper) is not None and worker in shipper.workload.workers:
            shipper.workload.workers.remove(worker)
            shipper.sign_off()

    def _readable(self) -> Repository:
        if self.settings.auto_migrate:
            self.repository.migrate()
        return self.repository

    def _call(self, message: Message[Any]) -> Any:
        if (profile := self._recorder.actors.profiles.get(message.actor_name)) is None:
            raise ActorNotFound(message.actor_name)
        return cast(Callable[..., Any], profile.actor)(*message.args, **message.kwargs)

"""The Python API for finding, understanding and repairing jobs. Commands and pages are views of it."""

import getpass
import math
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, Self

from dramatiq import Broker

from .brokers.depot import Depot
from .brokers.sending import broker_for_sending, open_depot
from .durations import parse_duration, parse_time
from .errors import BrokerUnavailable, InvalidInput, NotFound, RepositoryUnavailable, SettingsError, parsing
from .operations.actions import Action, list_actions, read_action
from .operations.ages import Snapshot
from .operations.ages.looks import Looks
from .operations.batches import list_batches
from .operations.declarations import read_pools
from .operations.jobs import with_reports
from .operations.probes import PROBE_ACTOR
from .operations.probing import Prober, ProbeReport, choose_queues, once_busy
from .operations.repairs.cancel import plan_cancel
from .operations.repairs.plan import Plan, Report
from .operations.repairs.prune import plan_delete, plan_prune
from .operations.repairs.recover import plan_recover
from .operations.repairs.replay import plan_replay
from .operations.repairs.selection import Selection
from .operations.repairs.stuck import plan_resolve
from .operations.reports.errors import ErrorGroup, group_errors
from .operations.reports.export import Chunk, export
from .operations.reports.filters import JobFilter, Span, Time, to_search
from .operations.reports.finding import Page, count, find
from .operations.reports.health import Health, check_health
from .operations.reports.periods import window_of
from .operations.reports.queues import Queue, describe_queue, find_queue
from .operations.reports.review import Advice, review
from .operations.reports.stats import Point, Scope, Stats, compute_series, compute_stats
from .operations.reports.story import Story, tell
from .operations.reports.threads import Occupancy, read_occupancy
from .operations.reports.why import Explanation, explain
from .operations.reports.workers import RunningJob, WorkerProcess, describe_run, list_workers, stuck_rows
from .settings import Settings, load_settings
from .storage import ReportRepository, Repository, Search


class Admin:
    """Takes the settings that `QueueMonitor` takes, and `broker_url` or a Dramatiq `broker` for repairs.

    It is safe to share between threads. `**filters` are the fields of `JobFilter`, and `**scope` is any of
    `queue`, `pool`, `actor` and `host`. Every error that it raises is a `QmonError`.
    """

    def __init__(self, *, broker: Broker | None = None, **settings: object) -> None:
        loaded = load_settings(settings)
        self._set_up(loaded, loaded.open_repository(), lambda: broker, lambda: None)

    @classmethod
    def on(
        cls,
        settings: Settings,
        repository: Repository,
        find_broker: Callable[[], Broker | None] = lambda: None,
        catch_up: Callable[[], None] = lambda: None,
    ) -> Self:
        """On parts that are already open. `catch_up` stores this process's own records before a repair."""
        admin = cls.__new__(cls)
        admin._set_up(settings, repository, find_broker, catch_up)
        return admin

    def acting_as(self, who: str) -> Self:
        """The same, with another name in the action log."""
        admin = copy(self)
        admin.who = who
        return admin

    @property
    def has_reports(self) -> bool:
        """Otherwise lists, statistics and filters raise `ReportsUnsupported`."""
        return isinstance(self.repository, ReportRepository)

    def close(self) -> None:
        """Release the connection to the broker. A later call opens it again."""
        self._looks.close()

    def jobs(
        self,
        *,
        sort: str = "time",
        reverse: bool = False,
        limit: int = 50,
        cursor: str | None = None,
        thorough: bool = False,
        **filters: Any,
    ) -> Page:
        """Attempts, the latest or largest first. `thorough` looks through all history."""
        search = replace(self._search(filters), ascending=reverse)
        return find(self._reports, search, sort, limit, cursor, thorough=thorough)

    def count(self, **filters: Any) -> tuple[int, bool]:
        """How many attempts match, and whether that is exact or only a lower bound."""
        return count(self._reports, self._search(filters))

    def job(self, job_id: str) -> Story:
        """The start of the id is enough, if no other job shares it. Repairs take whole ids."""
        return tell(self.repository, job_id)

    def export(self, format: str = "csv", *job_ids: str, **filters: Any) -> Iterator[Chunk]:
        """Every match, oldest first, as `csv` or `jsonl`. Write each chunk's `text` as it comes."""
        return export(self._reports, self._search(filters), format, job_ids)

    def snapshot(self, *, reuse_seconds: float = 0) -> Snapshot:
        """It does not raise for a source that is down, but says so in `sources`."""
        return self._looks.take(reuse_seconds)

    def queues(self) -> list[Queue]:
        return list(map(describe_queue, self._sighted().queues))

    def why(self, queue: str, *, at: Time = None, snapshot: Snapshot | None = None) -> Explanation:
        with parsing("at"):
            moment = parse_time(at, now := self._reports.now()) if at else None
            if moment is not None and moment > now:
                raise ValueError(f"{at} is in the future; for an earlier day, give its date")
        return explain(self._reports, self.settings, find_queue(snapshot or self._sighted(), queue), moment)

    def threads(self, queue: str) -> Occupancy:
        """What the threads that take a queue have run lately, from any queue."""
        return read_occupancy(self._reports, self.settings, queue)

    def review(self) -> list[Advice]:
        return review(self._reports, self.settings)

    def stats(
        self, by: str = "queue", *, since: Time = "1h", until: Time = None, **scope: str | None
    ) -> Stats:
        now = self._reports.now()
        return compute_stats(
            self._reports, self.settings, by, Scope(**scope), window_of(since, until, now), now
        )

    def series(self, *, since: Time = "1h", until: Time = None, **scope: str | None) -> list[Point]:
        now = self._reports.now()
        return compute_series(self._reports, self.settings, Scope(**scope), window_of(since, until, now), now)

    def errors(
        self,
        *,
        since: Time = "24h",
        until: Time = None,
        limit: int = 50,
        latest_first: bool = False,
        **scope: str | None,
    ) -> list[ErrorGroup]:
        window = window_of(since, until, self._reports.now())
        return group_errors(
            self._reports, self.settings, Scope(**scope), window, limit, latest_first=latest_first
        )

    def workers(self) -> list[WorkerProcess]:
        return list_workers(self.repository, self.settings)

    def stuck(self) -> list[RunningJob]:
        now = self.repository.now()
        return [
            describe_run(row, self.settings, now) for row in stuck_rows(self.repository, self.settings, now)
        ]

    def batches(self, start_of_id: str = "", *, limit: int = 20) -> list[dict[str, Any]]:
        now, found = self.repository.now(), list_batches(self.repository)
        return [batch.to_json(now) for batch in found if batch.id.startswith(start_of_id)][:limit]

    def health(self, snapshot: Snapshot | None = None) -> Health:
        return check_health(self.repository, self.settings, snapshot or self.snapshot())

    def actions(self, *, limit: int = 50, before: int | None = None) -> list[Action]:
        """The log of repairs, the newest first. `before` is an action's id."""
        return list_actions(self.repository, limit, before)

    def action(self, action_id: int) -> Action:
        if (action := read_action(self.repository, action_id)) is None:
            raise NotFound(f"no action has the id {action_id}")
        return action

    def replay(
        self, *job_ids: str, rate: float | None = None, dry_run: bool = False, **filters: Any
    ) -> Report:
        """Send finished jobs again. A filter without a status means the jobs that failed or timed out."""
        return self.run(self.plan("replay", *job_ids, **filters), rate=rate, dry_run=dry_run)

    def cancel(
        self, *job_ids: str, rate: float | None = None, dry_run: bool = False, **filters: Any
    ) -> Report:
        """Stop jobs that have not started. Each is `cancelled`, `requested` or `too late`."""
        return self.run(self.plan("cancel", *job_ids, **filters), rate=rate, dry_run=dry_run)

    def resolve(self, *job_ids: str, retry: bool = False, dry_run: bool = False) -> Report:
        """Give up on these stuck jobs, or on all. With `retry` each is sent again, and so may run twice."""
        return self.run(self.plan("retry" if retry else "resolve", *job_ids), dry_run=dry_run)

    def recover(self, *, dry_run: bool = False) -> Report:
        """Hand back the jobs that dead Redis workers hold."""
        return self.run(self.plan("recover"), dry_run=dry_run)

    def delete(
        self, *job_ids: str, rate: float | None = None, dry_run: bool = False, **filters: Any
    ) -> Report:
        """Remove the history of finished jobs."""
        return self.run(self.plan("delete", *job_ids, **filters), rate=rate, dry_run=dry_run)

    def prune(self, *, older_than: Span = None, rate: float | None = None, dry_run: bool = False) -> Report:
        """Remove expired history now, by the settings or by `older_than`."""
        return self.run(self.plan("prune", older_than=older_than), rate=rate, dry_run=dry_run)

    def probe(
        self,
        *queues: str,
        actor: str = PROBE_ACTOR,
        timeout: Span = None,
        every: Span = None,
        when_busy: str | None = None,
    ) -> Iterator[ProbeReport]:
        """Send a real job through these queues, or through all, and yield each result as it comes."""
        with parsing("every"):
            interval = None if every is None else parse_duration(every)
        with parsing("timeout"):
            patience = math.inf if timeout is None else parse_duration(timeout)
        broker, snapshot, may_send = self._broker(), self._sighted(), None
        if problem := snapshot.sources.get("broker") or (snapshot.misconfigured or {}).get("broker_mismatch"):
            raise BrokerUnavailable(problem)
        chosen = choose_queues(snapshot, queues)
        if when_busy is not None:
            pool = read_pools(self.repository, self.settings.pools).get(when_busy)
            may_send = once_busy(self.repository, self.settings, pool, math.inf if interval else patience)
        return Prober(self.repository, open_depot(broker), actor, patience, may_send).run(chosen, interval)

    def plan(
        self, action: str, *job_ids: str, limit: int | None = None, older_than: Span = None, **filters: Any
    ) -> Plan:
        """Select the jobs of a repair and change nothing, so that `count` can be confirmed before `run`."""
        self._catch_up()
        parts, selection = (self.repository, self.settings), Selection(job_ids, JobFilter(**filters), limit)
        match action:
            case "replay":
                return plan_replay(*parts, self._depot(), selection)
            case "cancel":
                return plan_cancel(*parts, selection)
            case "resolve" | "retry":
                return plan_resolve(*parts, job_ids, self._depot() if action == "retry" else None)
            case "recover":
                return plan_recover(*parts, self._depot())
            case "delete":
                return plan_delete(*parts, selection)
            case "prune":
                with parsing("older_than"):
                    seconds = None if older_than is None else parse_duration(older_than)
                return plan_prune(self._reports, self.settings, seconds)
        raise InvalidInput("action", f"{action!r} is no repair")

    def run(
        self,
        plan: Plan,
        *,
        rate: float | None = None,
        dry_run: bool = False,
        watch: Callable[[Action], None] = lambda entry: None,
    ) -> Report:
        """At most `rate` jobs a second. `watch` is called with the log's entry as its counts grow."""
        return plan.run(self.repository, self.who, rate=rate, dry_run=dry_run, watch=watch)

    def _set_up(
        self,
        settings: Settings,
        repository: Repository,
        find_broker: Callable[[], Broker | None],
        catch_up: Callable[[], None],
    ) -> None:
        self.settings, self.repository, self.who = settings, repository, _this_user()
        self._find_broker, self._catch_up = find_broker, catch_up
        self._looks = Looks(repository, settings)

    @property
    def _reports(self) -> ReportRepository:
        return with_reports(self.repository)

    def _search(self, filters: dict[str, Any]) -> Search:
        return to_search(self._reports, self.settings, JobFilter(**filters), self._reports.now())

    def _sighted(self) -> Snapshot:
        snapshot = self.snapshot()
        if problem := snapshot.sources["database"]:
            raise RepositoryUnavailable(problem)
        return snapshot

    def _depot(self) -> Depot:
        return open_depot(self._broker())

    def _broker(self) -> Broker:
        if (broker := self._find_broker()) is not None:
            return broker
        # Opening one is what checks the URL.
        if self.settings.open_inspector() is None:
            raise SettingsError(
                "this needs the broker: set QMON_BROKER_URL, or give a command --broker URL or --app MODULE"
            )
        return broker_for_sending(self.settings.broker_url or "", self.settings.redis_namespace)


def _this_user() -> str:
    user = "unknown"
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    return f"{user}@{socket.gethostname()}"

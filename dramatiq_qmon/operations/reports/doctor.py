"""Checks a set-up, and says what to change."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ...brokers.address import RABBITMQ
from ...durations import SECOND, format_duration
from ...settings import Settings
from ...storage import Repository
from ..ages import Snapshot
from ..declarations import read_broker
from ..heartbeats import HEARTBEATS, Heartbeat
from ..skew import NOTABLE_OFFSET, read_skews

_SAME_DATABASE = "Give every process the same QMON_DATABASE_URL"


@dataclass(frozen=True)
class Finding:
    check: str
    #: A warning may be as intended.
    level: Literal["ok", "warning", "problem"]
    found: str
    fix: str | None = None


def examine(
    repository: Repository, settings: Settings, snapshot: Snapshot, consumer_timeout: float
) -> Iterator[Finding]:
    """Everything that the database and the broker can show."""
    yield examine_database(repository, snapshot)
    yield examine_broker(snapshot)
    if snapshot.sources["database"]:
        return
    now = repository.now()
    beats = HEARTBEATS.read_all(repository).values()
    live = [beat for beat in beats if beat.is_alive(now, settings)]
    checks = {
        ("workers", "every queue with jobs has workers"): _workers(snapshot),
        ("producers", "no waiting job lacks a row"): _producers(snapshot),
        ("one database", "no process is seen to use another"): _one_database(repository, snapshot, live),
        ("clocks", "no host is over 2 s off the database's clock"): _clocks(repository, live, now),
        ("time limits", "none is seen to outlast the broker's patience"): _time_limits(
            repository, live, consumer_timeout
        ),
    }
    for (check, all_well), findings in checks.items():
        yield from [Finding(check, *finding) for finding in findings] or [Finding(check, "ok", all_well)]


_Found = Iterator[tuple[Literal["warning", "problem"], str, str]]


def examine_database(repository: Repository, snapshot: Snapshot) -> Finding:
    if problem := snapshot.sources["database"]:
        return Finding(
            "database", "problem", problem, "Check the address and the server. Jobs go on meanwhile."
        )
    name = repository.address or type(repository).__name__
    return Finding("database", "ok", f"{name} answers, with the current schema")


def examine_broker(snapshot: Snapshot) -> Finding:
    if "broker" not in snapshot.sources:
        return Finding(
            "broker",
            "warning",
            "no address is set, so purges and untracked jobs go unseen",
            "Set QMON_BROKER_URL.",
        )
    if problem := snapshot.sources["broker"]:
        return Finding("broker", "problem", problem, "Check the address, the password and the server.")
    if mismatch := (snapshot.misconfigured or {}).get("broker_mismatch"):
        return Finding("broker", "problem", mismatch, "Set QMON_BROKER_URL and QMON_REDIS_NAMESPACE.")
    return Finding("broker", "ok", "it answers")


def _workers(snapshot: Snapshot) -> _Found:
    for queue in snapshot.queues:
        if queue.busy_threads is None:
            yield (
                "problem",
                f"the workers of {queue.name} do not report",
                "Add QueueMonitor to them, on this database.",
            )
        elif not queue.busy_threads and not queue.idle_threads:
            fix = f"Start a worker that takes it: dramatiq MODULE --queues {queue.name}"
            if queue.waiting:
                yield "problem", f"{queue.name} has no worker, and {queue.waiting} waiting", fix
            else:
                yield "warning", f"{queue.name} has no worker", fix


def _producers(snapshot: Snapshot) -> _Found:
    for queue in snapshot.queues:
        if queue.untracked:
            yield (
                "problem",
                f"{queue.name} has {queue.untracked} waiting with no row",
                "Add QueueMonitor to every producer.",
            )


def _one_database(repository: Repository, snapshot: Snapshot, live: list[Heartbeat]) -> _Found:
    if split := (snapshot.misconfigured or {}).get("split_database"):
        yield (
            "problem",
            split.partition(";")[0],
            f"{_SAME_DATABASE}. The SQLite default serves one folder of one host.",
        )
    hosts = sorted({beat.host for beat in live})
    if len(hosts) > 1 and (repository.address or "").startswith("sqlite:"):
        fix = "Containers on one machine may share it. A network corrupts it: use PostgreSQL or MySQL."
        yield "warning", f"one SQLite file is used from {', '.join(hosts)}", fix


def _clocks(repository: Repository, live: list[Heartbeat], now: int) -> _Found:
    offsets = read_skews(repository, now) | {
        beat.host: beat.clock_offset for beat in live if beat.clock_offset
    }
    for host, offset in sorted(offsets.items()):
        if abs(offset) > NOTABLE_OFFSET:
            direction = "behind" if offset > 0 else "ahead of"
            found = f"{host} is {format_duration(abs(offset) / SECOND)} {direction} the database"
            yield (
                "problem",
                found,
                "Synchronise its clock. Rows are corrected, but Dramatiq's delays are not.",
            )


def _time_limits(repository: Repository, live: list[Heartbeat], consumer_timeout: float) -> _Found:
    """Redis never takes a job from a worker that is alive. RabbitMQ does, and does not say when."""
    loads = [load for beat in live for load in beat.queues.values()]
    brokers = {
        broker_id: read_broker(repository, broker_id) for broker_id in {load.broker_id for load in loads}
    }
    limits = {
        actor: limit
        for load in loads
        if (broker := brokers[load.broker_id]) and broker.address.kind == RABBITMQ
        for actor, limit in load.longest_limits
        if limit is None or limit > consumer_timeout * SECOND
    }
    patience = format_duration(consumer_timeout)
    for actor, limit in sorted(limits.items()):
        allowed = "has no time limit" if limit is None else f"may run for {format_duration(limit / SECOND)}"
        fix = "Lower its time_limit, or raise the server's consumer_timeout and pass --consumer-timeout."
        yield "problem", f"{actor} {allowed}, but RabbitMQ delivers it again after {patience}", fix

"""Hands back what dead Redis workers hold. A worker is dead once both Redis and the repository miss it."""

import time
from collections.abc import Generator
from typing import TYPE_CHECKING, cast

from ...brokers.address import REDIS
from ...brokers.depot import Depot
from ...durations import SECOND, format_duration
from ...errors import QmonError
from ...ids import id_of
from ...settings import Settings
from ...storage import Repository
from ..actions import Result
from ..heartbeats import HEARTBEATS, Heartbeat
from .plan import Pace, Plan
from .reach import Reach

if TYPE_CHECKING:
    from ...brokers.redis_depot import RedisDepot

#: An idle worker asks Redis about once a second. Watching for longer shows it alive whatever its clock says.
_WATCH_SECONDS = 2.5
_POLL_SECONDS = 0.1
_PAGE = 500
_TOO_LATE = "its worker has spoken again, or it was handed back meanwhile"


def plan_recover(repository: Repository, settings: Settings, any_depot: Depot) -> Plan:
    if any_depot.address.kind != REDIS:
        note = "Only Redis needs this: other brokers hand a dead worker's jobs back by themselves."
        return Plan(
            action="recover",
            what="nothing",
            count=0,
            steps=lambda *_: (one for one in list[Result]()),
            note=note,
        )
    depot = cast("RedisDepot", any_depot)
    if not (takers := depot.takers()):
        _refuse_another_broker(repository, depot)
    dead, recent = _find_dead(repository, settings, depot, {client for client, _ in takers})
    holdings = [depot.holding(client, queue) for client, queue in takers if client in dead]
    beats = _beats_by_client(repository)
    names = [
        f"{beats[one].host}, pid {beats[one].pid}" if one in beats else f"client {one}"
        for one in sorted(dead)
    ]

    def steps(pace: Pace, dry_run: bool) -> Generator[Result, None, None]:
        for holding in holdings:
            for page in pace.pages(holding.job_ids, _PAGE):
                moved = page if dry_run else depot.hand_back(holding, page, dead[holding.client_id])
                for message_id in page:
                    outcome = ("recovered", None) if message_id in moved else ("too late", _TOO_LATE)
                    yield Result(holding.job_ids[message_id], *outcome)

    notes = ["A worker that is only frozen would run these jobs too, when it thaws."] if holdings else []
    if recent:
        patience = format_duration(settings.silence_timeout)
        notes.append(f"A silent worker that the monitor does not know keeps its jobs for {patience}.")
    return Plan(
        action="recover",
        what="; ".join(names) or "no dead worker",
        count=sum(len(holding.job_ids) for holding in holdings),
        fingerprint=id_of(sorted(dead)),
        steps=steps,
        note=" ".join(notes) or None,
    )


def _find_dead(
    repository: Repository, settings: Settings, depot: "RedisDepot", clients: set[str]
) -> tuple[dict[str, int], bool]:
    """When each last spoke to Redis, and whether any other may be dead. A fresh death is waited out."""
    began, first_look = time.monotonic(), repository.now()
    silent = {client: depot.last_heard(client) for client in clients}
    while silent:
        time.sleep(_POLL_SECONDS)
        now, beats = repository.now(), _beats_by_client(repository)
        silent = {
            client: heard
            for client, heard in silent.items()
            if depot.last_heard(client) == heard
            and (client not in beats or beats[client].seen_at <= first_look)
        }
        alive_since = now - settings.heartbeat_timeout * SECOND
        known = [(beats[client], heard) for client, heard in silent.items() if client in beats]
        watched = time.monotonic() - began
        if watched >= _WATCH_SECONDS and (
            watched >= settings.heartbeat_timeout
            or all(max(beat.seen_at, heard + beat.clock_offset) < alive_since for beat, heard in known)
        ):
            # With one witness alone, it takes as long as Dramatiq itself would wait.
            long_ago = now - settings.silence_timeout * SECOND
            dead = {client: heard for client, heard in silent.items() if client in beats or heard < long_ago}
            return dead, len(dead) < len(silent)
    return {}, False


def _beats_by_client(repository: Repository) -> dict[str, Heartbeat]:
    beats = sorted(HEARTBEATS.read_all(repository).values(), key=lambda beat: beat.seen_at)
    return {load.witness: beat for beat in beats for load in beat.queues.values() if load.witness}


def _refuse_another_broker(repository: Repository, depot: Depot) -> None:
    """Or the wrong address would read as "nothing to recover"."""
    reach = Reach(repository, depot)
    in_use = {
        load.broker_id for beat in HEARTBEATS.read_all(repository).values() for load in beat.queues.values()
    }
    if in_use and all(doubts := [reach.doubt(broker_id) for broker_id in in_use]):
        raise QmonError(doubts[0])

"""Everything that is known about one queue on one broker, and what was concluded from it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

from ...brokers.inspector import QueueSample
from ...storage import Backlog, Queued, Repository, Row
from .crew import FRESH, Crew, Member
from .watch import Clients, Look, QueueWatch


@dataclass(frozen=True)
class Evidence:
    """What the queue's own broker shows."""

    watch: QueueWatch
    clients: Clients
    #: Those of the message ids that still exist; the flag chooses the delay queue.
    find: Callable[[Collection[str], bool], set[str]]

    @property
    def sample(self) -> QueueSample:
        return self.watch.latest.sample


@dataclass(kw_only=True)
class Case:
    queue_name: str
    now: int
    #: The heartbeat timeout and the vanish timeout.
    timeout: int
    vanish_timeout: int
    repository: Repository
    crew: Crew = field(default_factory=Crew)
    broker_ids: set[int] = field(default_factory=set)
    #: By place.
    backlogs: dict[int, Backlog] = field(default_factory=dict)
    running: list[Row] = field(default_factory=list)
    held_rows: dict[int, Row]
    #: When each process last reported, by id.
    last_seen: dict[int, int]
    evidence: Evidence | None = None
    #: With no broker to ask, idle workers are believed. With one that is down or wrong, they are not.
    trusts_idleness: bool = False

    def backlog(self, place: int) -> Backlog:
        return self.backlogs.get(place) or Backlog()

    def queued(self, place: int) -> Queued:
        return Queued(self.queue_name, place, self.broker_ids, except_ids=self.spared.keys())

    @cached_property
    def held_ids(self) -> set[int]:
        return {held.delivery_id for member in self.crew.live for held in member.load.held_since}

    @cached_property
    def spared(self) -> dict[int, Row]:
        """The queued rows that heartbeats account for. Without a broker to ask, a dead worker's do too."""
        spared = {one: row for one in self.held_ids if (row := self.held_rows.get(one))}
        for member in self.crew.silent if self.evidence is None else ():
            rows = (
                self.held_rows.get(held.delivery_id)
                for held in member.load.held_since
                if member not in self.crew.awaited
            )
            spared.update((row.id, row) for row in rows if row and row.missing_since is None)
        return spared

    @cached_property
    def settled(self) -> Look | None:
        return self.evidence.watch.settled(self.crew, self.now) if self.evidence else None

    @cached_property
    def unreported_clients(self) -> set[str]:
        """Redis clients that are alive and have taken messages, without a live heartbeat to say what for."""
        if self.evidence is None:
            return set()
        reporting = {member.load.witness for member in self.crew.live}
        silent = {member.load.witness: member for member in self.crew.silent}
        return {
            client_id
            for client_id, taken in self.evidence.sample.taken.items()
            if client_id not in reporting
            and (taken or client_id in silent)
            and self._is_alive(client_id, silent.get(client_id))
        }

    @cached_property
    def has_unreported_consumers(self) -> bool:
        consumers = self.evidence.sample.consumers if self.evidence else None
        return bool(self.unreported_clients) or (consumers or 0) > self.crew.total("consumers")

    @cached_property
    def lingering(self) -> list[Member]:
        """The silent workers that the broker still shows alive. RabbitMQ cannot say which they are."""
        if self.evidence and self.evidence.sample.has_identities:
            return [member for member in self.crew.silent if member.load.witness in self.unreported_clients]
        return self.crew.silent if self.has_unreported_consumers else []

    @cached_property
    def abandoned(self) -> int:
        """How many messages Redis clients that are gone still hold."""
        taken = self.evidence.sample.taken if self.evidence else {}
        present = self.unreported_clients | {member.load.witness for member in self.crew.live}
        return sum(len(ids) for client_id, ids in taken.items() if client_id not in present)

    def _is_alive(self, client_id: str, member: Member | None) -> bool:
        assert self.evidence is not None
        active_at = self.evidence.clients.active_at(client_id)
        # A killed worker's two heartbeats stop together, so it must have outlived ours.
        return active_at >= self.now - self.timeout and (
            member is None or active_at > member.beat.seen_at + FRESH
        )


@dataclass(frozen=True)
class Gone:
    """The rows of `queued` up to a time, by `published_at` or by `ready_at`."""

    queued: Queued
    by_ready_at: bool
    until: int


@dataclass
class Findings:
    """What housekeeping should write down."""

    ranges: list[Gone] = field(default_factory=list)
    missing: list[Row] = field(default_factory=list)
    found: list[Row] = field(default_factory=list)
    #: Pairs of ids of one broker.
    aliases: list[tuple[int, int]] = field(default_factory=list)


@dataclass
class Tally:
    oldest_ready_at: int | None = None
    waiting: int = 0
    delayed: int = 0
    untracked: int = 0
    exact: bool = True
    #: The broker has fewer messages than there are rows.
    has_surplus: bool = False
    #: Jobs may be waiting, for all that anyone can tell now.
    blind: bool = False

    def add(self, ready_at: int | None, count: int = 1) -> None:
        self.waiting += count
        if ready_at is not None:
            self.oldest_ready_at = min(ready_at, self.oldest_ready_at or ready_at)

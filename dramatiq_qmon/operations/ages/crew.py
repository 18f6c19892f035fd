"""The workers of one queue, sorted by how far their heartbeats can be believed."""

from dataclasses import dataclass, field

from ...durations import SECOND
from ..heartbeats import Heartbeat, QueueLoad, Receipt

#: Heartbeats come every second, so one that is older than this is overdue.
FRESH = 3 * SECOND


@dataclass(frozen=True)
class Member:
    process_id: int
    beat: Heartbeat
    load: QueueLoad

    @property
    def is_lagging(self) -> bool:
        """It is still storing old records, so rows do not yet show what it has started."""
        return self.beat.seen_at - self.beat.shipped_through > FRESH


@dataclass(frozen=True)
class Outage:
    """The last time that the reader found the database down, while workers may still be reconnecting."""

    began_at: int
    ended_at: int


@dataclass
class Crew:
    live: list[Member] = field(default_factory=list)
    silent: list[Member] = field(default_factory=list)
    #: Those of the silent that the outage may have silenced.
    awaited: list[Member] = field(default_factory=list)

    def add(self, member: Member, now: int, timeout: int, outage: Outage | None) -> None:
        seen_at = member.beat.seen_at
        if outage and outage.began_at - timeout <= seen_at < min(outage.ended_at, now - FRESH):
            self.awaited.append(member)
            self.silent.append(member)
        elif seen_at >= now - timeout:
            self.live.append(member)
        else:
            self.silent.append(member)

    @property
    def in_doubt(self) -> bool:
        """Rows that look queued may have run long ago."""
        return bool(self.awaited) or any(member.is_lagging for member in self.live)

    def receipts_since(self, time: int) -> list[Receipt]:
        return [one for member in self.live if (one := member.load.receipt) and one.after >= time]

    def total(self, name: str) -> int:
        return sum(getattr(member.load, name) for member in self.live)

"""What the broker has shown lately. One look proves little, since rows and heartbeats trail it."""

from collections import deque
from dataclasses import dataclass, field, replace

from ...brokers.inspector import QueueSample
from ...brokers.messages import Sighting
from ...durations import SECOND
from .crew import FRESH, Crew

#: Records reach the database within this time, so an older look can be compared with the rows.
SETTLING = SECOND
#: A message that left the broker is in its worker's hands within this time.
_IN_TRANSIT = SECOND // 4
_KEPT = 15 * SECOND
_MOST_COHORTS = 1000


@dataclass(frozen=True)
class Look:
    sample: QueueSample
    #: By process id, how many jobs each live worker had received.
    taken: dict[int, int] = field(default_factory=dict)
    #: Nothing published before this was left in the queue, going by the order in which workers received.
    front: int = -1
    #: The message that shows this was received after then.
    front_received_at: int = 0

    @property
    def at(self) -> int:
        return self.sample.at


class QueueWatch:
    def __init__(self) -> None:
        self._looks: deque[Look] = deque()
        #: When each group of ready messages was first counted, oldest first, and its size.
        self._cohorts: deque[list[int]] = deque()
        #: Since when no worker has come or gone.
        self._steady_since = 0
        self._all_sighted_at = 0
        self._not_before: dict[str, int] = {}
        #: Whether the last settled look had messages without rows. Before the first, it may have.
        self.had_untracked = True
        #: Delayed rows whose message was not found, and since when.
        self.absent: dict[int, int] = {}

    @property
    def latest(self) -> Look:
        return self._looks[-1]

    def add(self, look: Look, *, all_consumers_report: bool) -> None:
        if self._looks:
            last = self.latest
            if look.at <= last.at:
                return
            self._depart(last, look, all_consumers_report)
            # A worker that leaves hands its jobs back, which earlier looks do not show.
            if look.sample.consumers != last.sample.consumers or last.taken.keys() - look.taken.keys():
                self._looks.clear()
        if not self._looks:
            self._steady_since = look.at
        if look.front_received_at < self._steady_since + SETTLING:
            look = replace(look, front=-1)
        self._arrive(look)
        self._looks.append(look)
        while self._looks[0].at < look.at - _KEPT:
            self._looks.popleft()

        known = self._not_before
        self._not_before = {
            s.message_id: known.get(s.message_id, self._all_sighted_at) for s in look.sample.sightings
        }
        if look.sample.all_sighted:
            self._all_sighted_at = look.at

    def settled(self, crew: Crew, now: int) -> Look | None:
        """The latest look since which every live worker has reported, and none has left."""
        if self.latest.taken.keys() - {member.process_id for member in crew.live}:
            return None
        until = min([now - SETTLING, *(member.beat.seen_at - _IN_TRANSIT for member in crew.live)])
        return next((look for look in reversed(self._looks) if look.at <= until), None)

    def front_by(self, at: int) -> int:
        """The furthest front of the recent looks, since not every look has one."""
        return max(look.front for look in self._looks if look.at <= at)

    def standing_since(self) -> int | None:
        """Some message has been in the queue since then, since too few have left it."""
        return self._cohorts[0][0] if self._cohorts else None

    def forget_standing(self) -> None:
        self._cohorts.clear()

    def ready_at(self, sighting: Sighting) -> int | None:
        """A message's own time, unless the queue was seen without it after that."""
        if sighting.ready_at is None or sighting.delayed:
            return sighting.ready_at
        return max(sighting.ready_at, self._not_before.get(sighting.message_id, 0))

    def _depart(self, last: Look, look: Look, all_consumers_report: bool) -> None:
        received = sum(max(0, count - last.taken.get(process, 0)) for process, count in look.taken.items())
        left = max(received, last.sample.ready - look.sample.ready)
        # A purge takes all, though new messages may have hidden part of the fall.
        purged = left > received and (not last.taken or left - received > last.sample.ready / 2)
        unseen = look.at - last.at > FRESH or (not all_consumers_report and _moved(last.sample, look.sample))
        if purged or unseen:
            self.forget_standing()
        while left > 0 and self._cohorts:
            self._cohorts[0][1] -= left
            left = -self._cohorts.popleft()[1] if self._cohorts[0][1] <= 0 else 0

    def _arrive(self, look: Look) -> None:
        if (new := look.sample.ready - sum(size for _, size in self._cohorts)) <= 0:
            return
        if len(self._cohorts) == _MOST_COHORTS:
            new += self._cohorts.pop()[1]
        self._cohorts.append([look.at, new])


def _moved(before: QueueSample, after: QueueSample) -> bool:
    """Whether unreported consumers may have taken something."""
    if after.has_identities:
        return [s.message_id for s in before.sightings[:1]] != [s.message_id for s in after.sightings[:1]]
    return before.ready != after.ready


class Clients:
    """Which Redis clients are sending commands."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, int]] = {}

    def update(self, clients: dict[str, int], now: int) -> None:
        """A client's own clock is believed only at first sight. After that, what counts is that it moves."""
        before, self._seen = self._seen, {}
        for client_id, own_time in clients.items():
            last_own_time, active_at = before.get(client_id, (own_time, min(own_time, now)))
            self._seen[client_id] = own_time, active_at if own_time == last_own_time else now

    def active_at(self, client_id: str | None) -> int:
        return self._seen.get(client_id or "", (0, 0))[1]

    def active_since(self, time: int) -> set[str]:
        return {client_id for client_id, (_, active_at) in self._seen.items() if active_at >= time}

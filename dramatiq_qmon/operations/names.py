"""Bounds the names that totals are kept under. Rows always keep the real ones."""

from collections import defaultdict
from collections.abc import Collection
from weakref import WeakKeyDictionary

from ..lifecycle.rollups import Figures
from ..lifecycle.totals import QUEUED
from ..storage import Changes, Repository
from .notes import Notes

#: What the rest share.
OTHER = "__other__"
MOST_NAMES = 1000
#: Of queue and actor together.
MOST_PAIRS = 3000

Pair = tuple[str, str]

_ADMITTED = Notes("names", list[Pair])


class Names:
    """First come, first served, and the same in every process. It only grows, so a copy is never wrong."""

    def __init__(self, pairs: Collection[Pair] = ()) -> None:
        self.pairs = set(pairs)
        self.queues = {queue for queue, _ in pairs}
        self.actors = {actor for _, actor in pairs if actor != OTHER}

    def label(self, queue: str, actor: str) -> Pair:
        """The pair to count under. It may be one that `admit` has yet to add."""
        if (queue, actor) in self.pairs:
            return queue, actor
        if queue not in self.queues and len(self.queues) >= MOST_NAMES:
            queue = OTHER
        has_room = len(self.pairs) < MOST_PAIRS and (actor in self.actors or len(self.actors) < MOST_NAMES)
        return (queue, actor) if has_room or (queue, actor) in self.pairs else (queue, OTHER)

    def admit(self, queue: str, actor: str) -> None:
        queue, actor = self.label(queue, actor)
        self.pairs.add((queue, actor))
        self.queues.add(queue)
        if actor != OTHER:
            self.actors.add(actor)


_copies: WeakKeyDictionary[Repository, Names] = WeakKeyDictionary()


def admit_names(repository: Repository, pairs: Collection[Pair]) -> Names:
    """Call it outside a transaction. It starts one only for a pair that is new to this process."""
    names = _copies.get(repository)
    if names is None or any(names.label(*pair) not in names.pairs for pair in pairs):
        with repository.transaction([_ADMITTED.lock()]):
            names = Names(stored := _ADMITTED.read(repository) or [])
            for pair in sorted(pairs):
                names.admit(*pair)
            if len(names.pairs) > len(stored):
                changes = Changes()
                _ADMITTED.put(changes, sorted(names.pairs))
                repository.write(changes)
        _copies[repository] = names
    return names


def bound_names(changes: Changes, names: Names) -> None:
    """Move what was counted under names past the limit to the shared one."""
    if len(names.actors) < MOST_NAMES and len(names.queues) < MOST_NAMES and len(names.pairs) < MOST_PAIRS:
        return
    amounts, changes.amounts = changes.amounts, defaultdict(int)
    for series, amount in amounts.items():
        metric, queue, actor, label = series
        if metric == QUEUED and queue not in names.queues:
            # Ages need each queue's own count, but only while it has jobs.
            changes.fleeting.add(series)
        elif actor:
            series = metric, *names.label(queue, actor), label
        elif queue and queue not in names.queues:
            series = metric, OTHER, "", label
        changes.amounts[series] += amount
    additions, changes.additions = changes.additions, defaultdict(Figures)
    for (minute, queue, actor, host), figures in additions.items():
        changes.additions[minute, *names.label(queue, actor), host].add(figures)

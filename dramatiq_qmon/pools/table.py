"""The pools in force, and which of them a queue belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Pool:
    name: str
    #: How long a job may wait, in seconds.
    threshold: float
    #: `page` or `ticket`.
    severity: str = "ticket"
    #: Names or globs, beside the queue of the pool's own name.
    queues: tuple[str, ...] = ()


class Cell(NamedTuple):
    """One value that a user set for one pool."""

    pool: str
    field: str
    value: Any


DEFAULT_POOLS = {
    pool.name: pool for pool in (Pool("interactive", 30, "page"), Pool("standard", 600), Pool("bulk", 7200))
}
#: Takes every queue that is in no pool.
FALLBACK_POOL = "standard"


class PoolTable:
    """The default pools with `cells` laid over them. Later cells win."""

    def __init__(self, cells: Iterable[Cell] = ()) -> None:
        self.pools = dict(DEFAULT_POOLS)
        assigning: list[str] = []
        for name, field, value in cells:
            pool = self.pools.get(name) or replace(DEFAULT_POOLS[FALLBACK_POOL], name=name)
            # A field of a newer version is passed over.
            if hasattr(pool, field):
                self.pools[name] = replace(pool, **{field: value})
            if field == "queues":
                assigning.append(name)

        owners = {name: name for name in self.pools}
        owners.update((pattern, name) for name in assigning for pattern in self.pools[name].queues)
        #: The pool of each queue that is named outright.
        self.named = {pattern: name for pattern, name in owners.items() if not _is_glob(pattern)}
        globs = [(pattern, name) for pattern, name in reversed(owners.items()) if _is_glob(pattern)]
        self._globs = sorted(globs, key=lambda glob: -len(glob[0]))

    def pool_of(self, queue_name: str) -> Pool:
        """A name beats a glob, and a longer glob a shorter one."""
        matches = (name for pattern, name in self._globs if fnmatchcase(queue_name, pattern))
        return self.pools[self.named.get(queue_name) or next(matches, FALLBACK_POOL)]


def _is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")

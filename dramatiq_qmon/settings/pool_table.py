"""The pools in force, and which of them a queue belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ..errors import SettingsError, suggest


@dataclass(frozen=True)
class Pool:
    name: str
    #: How long a job may wait, in seconds.
    threshold: float
    #: `page` or `ticket`.
    severity: str = "ticket"
    #: Names or globs, beside the queue of the pool's own name.
    queues: tuple[str, ...] = ()
    time_limit: float = 120
    #: None leaves these three to Dramatiq.
    tries: int | None = None
    min_backoff: float | None = None
    max_backoff: float | None = None
    processes: int = 1
    threads: int = 8
    #: The pools whose jobs its idle threads take.
    helps: tuple[str, ...] = ()


class Cell(NamedTuple):
    """One value that a user set for one pool."""

    pool: str
    field: str
    value: Any


DEFAULT_POOLS = {
    "interactive": Pool(
        "interactive", 30, "page", time_limit=30, tries=3, min_backoff=1, max_backoff=5, processes=4
    ),
    "standard": Pool("standard", 600, processes=3, helps=("interactive",)),
    "bulk": Pool("bulk", 7200, time_limit=900, tries=1, processes=2, threads=1),
}
#: Takes every queue that is in no pool.
FALLBACK_POOL = "standard"


class PoolTable:
    """The default pools with `cells` laid over them. Later cells win."""

    def __init__(self, cells: Iterable[Cell] = ()) -> None:
        self.pools = dict(DEFAULT_POOLS)
        assigning: list[str] = []
        for name, field, value in cells:
            pool = self.pools.get(name) or Pool(name, DEFAULT_POOLS[FALLBACK_POOL].threshold)
            # A field of a newer version is passed over.
            if hasattr(pool, field):
                changes: Any = {field: tuple(value) if isinstance(value, list) else value}
                self.pools[name] = replace(pool, **changes)
            if field == "queues":
                assigning.append(name)

        owners = {name: name for name in self.pools}
        owners.update((pattern, name) for name in assigning for pattern in self.pools[name].queues)
        #: The pool of each queue that is named outright.
        self.named = {pattern: name for pattern, name in owners.items() if not _is_glob(pattern)}
        globs = [(pattern, name) for pattern, name in reversed(owners.items()) if _is_glob(pattern)]
        self._globs = sorted(globs, key=lambda glob: -len(glob[0]))

    @property
    def slowest(self) -> Pool:
        return max(self.pools.values(), key=lambda pool: pool.threshold)

    def get(self, name: str) -> Pool:
        if name not in self.pools:
            raise SettingsError(f"no pool is named {name!r}; {suggest(name, self.pools)}")
        return self.pools[name]

    def pool_of(self, queue_name: str) -> Pool:
        """A name beats a glob, and a longer glob a shorter one."""
        matches = (name for pattern, name in self._globs if fnmatchcase(queue_name, pattern))
        return self.pools[self.named.get(queue_name) or next(matches, FALLBACK_POOL)]


def _is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")

"""Requests to drop messages, which workers copy into memory so that no hook has to ask the repository."""

import time
from collections.abc import Collection

from msgspec import Struct

from ..storage import Changes, Repository, Row
from .notes import Notes

#: Each takes some 70 bytes in every worker.
MOST_PENDING = 250_000


class Index(Struct):
    """Small, since every worker reads it every second."""

    latest: int = 0
    #: By the number of each request that is in force, how many messages it names.
    sizes: dict[int, int] = {}


INDEX = Notes("cancellations", Index)
#: By number: pairs of a job id and a delivery id. Naming the delivery lets a later replay of the job run.
_REQUESTS = Notes("cancellation", list[tuple[str, int]])


def read_index(repository: Repository) -> Index:
    return INDEX.read(repository) or Index()


def add_request(repository: Repository, changes: Changes, rows: Collection[Row]) -> int:
    """Inside a transaction that holds the index's lock. Returns the request's number."""
    index = read_index(repository)
    index.latest += 1
    index.sizes[index.latest] = len(rows)
    INDEX.put(changes, index)
    _REQUESTS.put(changes, [(row.job_id, row.delivery_id) for row in rows], str(index.latest))
    return index.latest


def retract(repository: Repository, number: int, delivery_ids: Collection[int]) -> None:
    with repository.transaction([INDEX.lock()]):
        index, changes = read_index(repository), Changes()
        rest = [pair for pair in _REQUESTS.read(repository, str(number)) or () if pair[1] not in delivery_ids]
        index.sizes = {one: size for one, size in (index.sizes | {number: len(rest)}).items() if size}
        INDEX.put(changes, index)
        _REQUESTS.put(changes, rest or None, str(number))
        repository.write(changes)


def forget_requests(repository: Repository, before: int, seconds: float) -> None:
    """Those whose messages were all gone by `before`. Until then, one whose ack was lost may come again."""
    deadline = time.monotonic() + seconds
    for number in read_index(repository).sizes:
        named = _REQUESTS.read(repository, str(number)) or []
        deliveries = {delivery_id for _, delivery_id in named}
        rows = repository.read_rows({job_id for job_id, _ in named})
        if not any(
            row.delivery_id in deliveries and (row.is_open or row.changed_at >= before) for row in rows
        ):
            retract(repository, number, deliveries)
        if time.monotonic() > deadline:
            return


class Cancellations:
    """One process's copy."""

    def __init__(self) -> None:
        #: Replaced and never changed, so that hooks read it without a lock.
        self.delivery_ids: frozenset[int] = frozenset()
        self.latest = 0
        #: By number and size, since a request can shrink.
        self._requests: dict[tuple[int, int], list[int]] = {}

    def refresh(self, repository: Repository) -> None:
        index = read_index(repository)
        if set(index.sizes.items()) != self._requests.keys():
            self._requests = {
                (number, size): self._requests.get((number, size))
                or [delivery_id for _, delivery_id in _REQUESTS.read(repository, str(number)) or ()]
                for number, size in index.sizes.items()
            }
            self.delivery_ids = frozenset().union(*self._requests.values())
        self.latest = index.latest

"""Each batch's progress, kept beside its rows so that it outlives them."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from ..durations import SECOND, to_datetime
from ..lifecycle.records import BatchSent, Record
from ..storage import Changes, Repository
from .notes import Notes

#: A process that claimed a completion and has not sent it by then is taken to have died.
_CLAIM = 30 * SECOND
#: The rate is that of the last one or two of these.
_RATE_WINDOW = 30 * SECOND


class Batch(Struct):
    id: str
    name: str | None = None
    #: None until the sender's own record arrives.
    created_at: int | None = None
    on_complete: str | None = None
    #: Known once everything is sent.
    total: int | None = None
    interrupted: bool = False
    seen: int = 0
    done: int = 0
    failed: int = 0
    changed_at: int = 0
    finished_at: int | None = None
    #: Two recent times, with how many jobs had ended by each.
    marks: list[tuple[int, int]] = []

    @property
    def pending(self) -> int:
        return max(0, max(self.total or 0, self.seen) - self.done - self.failed)

    @property
    def state(self) -> str:
        if self.interrupted:
            return "interrupted"
        return "sending" if self.total is None else "running" if self.finished_at is None else "finished"

    def is_stalled(self, now: int) -> bool:
        return self.finished_at is None and now - self.changed_at > 2 * _RATE_WINDOW

    def rate(self, now: int) -> float | None:
        """Jobs ended per second: lately, or over the whole of a finished batch."""
        if self.finished_at is not None:
            since, before, now = self.created_at or now, 0, self.finished_at
        elif self.is_stalled(now):
            return 0
        else:
            since, before = self.marks[0] if self.marks else (now, 0)
        return (self.done + self.failed - before) * SECOND / (now - since) if now > since else None

    def to_json(self, now: int) -> dict[str, Any]:
        rate = self.rate(now)
        times = {"created_at": to_datetime(self.created_at), "finished_at": to_datetime(self.finished_at)}
        return {
            "id": self.id,
            "name": self.name,
            "state": self.state,
            "stalled": self.is_stalled(now),
            "total": self.total,
            "done": self.done,
            "failed": self.failed,
            "pending": self.pending,
            "rate_per_second": rate,
            "seconds_left": self.pending / rate if rate and self.state == "running" else None,
        } | {name: time and time.isoformat(timespec="microseconds") for name, time in times.items()}


class Completion(Struct):
    actor_name: str
    claimed_until: int = 0


BATCHES = Notes("batch", Batch)
_COMPLETIONS = Notes("completion", Completion)


def update_batches(
    repository: Repository, ids: set[str], records: Sequence[Record], changes: Changes, now: int
) -> None:
    """Inside the transaction that holds the batches' locks."""
    batches = {one: BATCHES.read(repository, one) or Batch(one, marks=[(now, 0)]) for one in ids}
    for sent in (record for record in records if isinstance(record, BatchSent)):
        batch = batches[sent.batch_id]
        batch.name, batch.created_at, batch.on_complete = sent.name, sent.created_at, sent.on_complete
        if sent.total is not None:
            batch.total, batch.interrupted = sent.total, sent.interrupted
    for batch in batches.values():
        if now - batch.marks[-1][0] >= _RATE_WINDOW:
            batch.marks = [batch.marks[-1], (now, batch.done + batch.failed)]
        batch.seen += changes.progress[batch.id, "seen"]
        batch.done += changes.progress[batch.id, "done"]
        batch.failed += changes.progress[batch.id, "failed"]
        batch.changed_at = now
        if batch.state == "running" and not batch.pending:
            batch.finished_at = now
            if batch.on_complete:
                _COMPLETIONS.put(changes, Completion(batch.on_complete), batch.id)
        BATCHES.put(changes, batch, batch.id)


def list_batches(repository: Repository) -> list[Batch]:
    """The newest first."""
    return sorted(
        BATCHES.read_all(repository).values(), key=lambda batch: -(batch.created_at or batch.changed_at)
    )


def claim_completions(repository: Repository, actor_names: Iterable[str], now: int) -> list[Batch]:
    """The finished batches whose completion actor this process is now to send."""
    claimed = []
    for batch_id, due in _COMPLETIONS.read_all(repository).items():
        if due.actor_name not in actor_names or due.claimed_until > now:
            continue
        with repository.transaction([BATCHES.lock(batch_id)]):
            if _COMPLETIONS.read(repository, batch_id) == due and (
                batch := BATCHES.read(repository, batch_id)
            ):
                changes = Changes()
                _COMPLETIONS.put(changes, Completion(due.actor_name, now + _CLAIM), batch_id)
                repository.write(changes)
                claimed.append(batch)
    return claimed


def confirm_completion(repository: Repository, batch_id: str) -> None:
    changes = Changes()
    _COMPLETIONS.put(changes, None, batch_id)
    with repository.transaction([BATCHES.lock(batch_id)]):
        repository.write(changes)


def prune_batches(repository: Repository, before: int) -> None:
    for batch in BATCHES.read_all(repository).values():
        if batch.changed_at < before:
            confirm_completion(repository, batch.id)
            BATCHES.write(repository, None, batch.id)

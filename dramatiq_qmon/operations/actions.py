"""The log of what operators did. Entries are numbered, so a page of it costs the same however long it is."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec import Struct

from ..durations import to_datetime
from ..storage import Changes, Repository
from .notes import Notes

_PRUNED_AT_ONCE = 200
#: A repair that runs writes its entry twice a second.
_SILENCE = timedelta(seconds=20)


@dataclass(kw_only=True)
class Action:
    id: int = 0
    at: datetime
    who: str
    #: `replay`, `cancel`, `resolve`, `retry`, `recover`, `prune` or `delete`.
    action: str
    #: The selection, in words.
    what: str
    #: How many jobs were selected.
    total: int
    #: When its process last wrote this.
    updated_at: datetime | None = None
    #: `running`, `finished` or `interrupted`.
    state: str = "running"
    #: Why it was interrupted.
    problem: str | None = None
    #: By outcome.
    counts: dict[str, int] = field(default_factory=dict)
    #: The first few, with those that were refused before the rest.
    results: list["Result"] = field(default_factory=list)

    @property
    def summary(self) -> str:
        return summarise(self.counts) + ("" if self.state == "finished" else f" ({self.state})")


@dataclass(frozen=True)
class Result:
    """What became of one job."""

    job_id: str
    #: `replayed`, `cancelled`, `requested`, `too late`, `resolved`, `recovered`, `deleted` or `refused`.
    outcome: str
    reason: str | None = None

    @property
    def is_refusal(self) -> bool:
        return self.outcome in ("refused", "too late")


class _Extent(Struct):
    first: int = 1
    last: int = 0


_ACTIONS = Notes("action", Action)
_EXTENT = Notes("actions", _Extent)


def summarise(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()) or "no jobs"


def log_action(repository: Repository, action: Action) -> None:
    """Gives a new entry its id, and replaces one that has an id."""
    with repository.transaction([_EXTENT.lock()]):
        changes, action.updated_at = Changes(), to_datetime(repository.now())
        if not action.id:
            extent = _EXTENT.read(repository) or _Extent()
            action.id = extent.last = extent.last + 1
            _EXTENT.put(changes, extent)
        _ACTIONS.put(changes, action, str(action.id))
        repository.write(changes)


def read_action(repository: Repository, action_id: int) -> Action | None:
    action = _ACTIONS.read(repository, str(action_id))
    if (
        action
        and action.state == "running"
        and to_datetime(repository.now()) - (action.updated_at or action.at) > _SILENCE
    ):
        action.state, action.problem = "interrupted", "its process has ended, or lost the database"
    return action


def list_actions(repository: Repository, limit: int, before: int | None) -> list[Action]:
    """The newest first. `before` is an id."""
    extent = _EXTENT.read(repository) or _Extent()
    last = extent.last if before is None else min(extent.last, before - 1)
    ids = range(last, extent.first - 1, -1)[:limit]
    return [action for action_id in ids if (action := read_action(repository, action_id))]


def prune_actions(repository: Repository, before: int) -> bool:
    """Remove one batch, and say whether there was any."""
    extent, changes = _EXTENT.read(repository) or _Extent(), Changes()
    for action_id in range(extent.first, extent.last + 1)[:_PRUNED_AT_ONCE]:
        if (action := read_action(repository, action_id)) and action.at >= to_datetime(max(0, before)):
            break
        _ACTIONS.put(changes, None, str(action_id))
    if pruned := len(changes.notes):
        with repository.transaction([_EXTENT.lock()]):
            last = (_EXTENT.read(repository) or extent).last
            _EXTENT.put(changes, _Extent(extent.first + pruned, last))
            repository.write(changes)
    return bool(pruned)

"""Failures, grouped by exception class and by where they were raised."""

from dataclasses import dataclass, field
from datetime import datetime

from ...durations import to_datetime
from ...lifecycle.attempt import Attempt
from ...lifecycle.rollups import DAY, OTHER_ERRORS, Errors
from ...settings import Settings
from ...storage import ReportRepository
from ..jobs import attempts_of
from .periods import Window
from .stats import Scope, reader


@dataclass(frozen=True, kw_only=True)
class ErrorGroup:
    id: str
    #: None where a middleware rejected the job without raising.
    exception_class: str | None
    raised_in: str | None
    #: Of failed attempts. This and both times are within the window that was asked for.
    count: int
    first_seen: datetime
    last_seen: datetime
    actor_names: list[str]
    queue_names: list[str]
    #: The latest, unless it was pruned or is not monitored.
    example: Attempt | None

    @property
    def label(self) -> str:
        return self.exception_class or ("Other errors" if self.id == OTHER_ERRORS else "Rejected")


@dataclass
class _Tally:
    errors: Errors
    actors: set[str] = field(default_factory=set)
    queues: set[str] = field(default_factory=set)


def group_errors(
    repository: ReportRepository,
    settings: Settings,
    scope: Scope,
    window: Window,
    limit: int,
    *,
    latest_first: bool,
) -> list[ErrorGroup]:
    """The most frequent first, unless `latest_first`."""
    tallies: dict[str, _Tally] = {}
    for _, subject, figures in reader(repository, settings, scope)(window, DAY):
        for group, errors in figures.errors.items():
            if tally := tallies.get(group):
                tally.errors = tally.errors.plus(errors)
            tally = tallies.setdefault(group, _Tally(errors))
            tally.actors.add(subject.actor_name)
            tally.queues.add(subject.queue_name)

    def weight(group: str) -> tuple[int, int]:
        return 0 if latest_first else tallies[group].errors.count, tallies[group].errors.last_at

    chosen = {group: tallies[group] for group in sorted(tallies, key=weight, reverse=True)[:limit]}
    rows = repository.read_rows({tally.errors.job_id for tally in chosen.values()})
    shown = sorted(
        (row for row in rows if row.is_shown and row.error_group in chosen), key=lambda row: row.changed_at
    )
    latest = {row.error_group: row for row in shown}
    examples = dict(zip(latest, attempts_of(repository, list(latest.values())), strict=True))
    return [
        ErrorGroup(
            id=group,
            exception_class=tally.errors.exception_class,
            raised_in=tally.errors.raised_in,
            count=tally.errors.count,
            first_seen=to_datetime(tally.errors.first_at),
            last_seen=to_datetime(tally.errors.last_at),
            actor_names=sorted(filter(None, tally.actors)),
            queue_names=sorted(tally.queues),
            example=examples.get(group),
        )
        for group, tally in chosen.items()
    ]

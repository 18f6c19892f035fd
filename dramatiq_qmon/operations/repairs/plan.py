"""What all repairs share: a count to confirm, a pace, and an entry in the action log."""

import heapq
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from ...durations import to_datetime
from ...errors import InvalidInput, QmonError
from ...storage import Repository
from ...text import counted, cut_middle, storable, storable_name
from ..actions import Action, Result, log_action
from .stopping import check_not_stopped, delaying_exit

T = TypeVar("T")

#: For one action. It bounds the memory of a plan.
MOST_JOBS = 100_000
_LOGGED_RESULTS = 100
_LOG_SECONDS = 0.5


class Pace:
    def __init__(self, rate: float | None) -> None:
        if rate is not None and not 0.001 <= rate < math.inf:
            raise InvalidInput("rate", "give a number of jobs a second, such as 50 or 0.5")
        self._rate, self.is_slow = rate, rate is not None
        self._due = 0.0

    def pages(
        self, items: Iterable[T], size: int, pause: Callable[[float], None] = time.sleep
    ) -> Iterator[list[T]]:
        remaining = iter(items)
        size = size if self._rate is None else max(1, min(size, int(self._rate / 5)))
        while page := list(islice(remaining, size)):
            check_not_stopped()
            while (early := self._due - time.monotonic()) > 0:
                pause(min(early, _LOG_SECONDS))
                check_not_stopped()
            if self._rate is not None:
                self._due = time.monotonic() + len(page) / self._rate
            yield page


#: Does the work, or with a true flag only says what would happen.
Steps = Callable[[Pace, bool], Generator[Result, None, None]]


@dataclass(frozen=True, kw_only=True)
class Report:
    action: str
    dry_run: bool
    #: By outcome. After a dry run, what would have happened.
    counts: dict[str, int]
    results: list[Result]
    #: The entry in the action log.
    action_id: int | None

    @property
    def refusals(self) -> list[Result]:
        return [result for result in self.results if result.is_refusal]


@dataclass(kw_only=True)
class Plan:
    action: str
    what: str
    #: The jobs that it will try. The broker, or a change in the meantime, may rule out more.
    count: int
    steps: Steps = field(repr=False)
    #: Those that are ruled out already.
    refused: list[Result] = field(default_factory=list)
    #: Anything else to know before confirming.
    note: str | None = None
    #: It changes something even if `count` is 0.
    does_more: bool = False
    #: For a selection that can come to mean other jobs: the same in two plans only if it has not.
    fingerprint: int = 0

    @property
    def has_work(self) -> bool:
        return self.count > 0 or self.does_more

    @property
    def question(self) -> str:
        """Without its question mark."""
        left = f", leaving {len(self.refused):,} as they are" if self.refused else ""
        return f"{self.action.capitalize()} {counted(self.count, 'job')} ({self.what}){left}"

    @delaying_exit()
    def run(
        self,
        repository: Repository,
        who: str,
        *,
        rate: float | None,
        dry_run: bool,
        watch: Callable[[Action], None] = lambda entry: None,
    ) -> Report:
        """`watch` sees the entry once it is logged, and after each job."""
        pace = Pace(rate)
        entry = Action(
            at=to_datetime(repository.now()),
            who=storable_name(who),
            action=self.action,
            what=cut_middle(storable(self.what), 1000),
            total=self.count + len(self.refused),
            counts=dict(Counter(result.outcome for result in self.refused)),
        )
        results = list(self.refused)

        def log() -> None:
            if not dry_run and (entry.total or self.does_more):
                entry.results = heapq.nsmallest(
                    _LOGGED_RESULTS, list(results), key=lambda one: not one.is_refusal
                )
                log_action(repository, entry)

        log()
        watch(entry)
        try:
            with _repeating(log), closing(self.steps(Pace(None) if dry_run else pace, dry_run)) as steps:
                for result in steps:
                    entry.counts = entry.counts | {result.outcome: entry.counts.get(result.outcome, 0) + 1}
                    if len(results) < MOST_JOBS:
                        results.append(result)
                    watch(entry)
        except BaseException as error:
            entry.state = "interrupted"
            entry.problem = storable(str(error)) if isinstance(error, QmonError) else type(error).__name__
            with suppress(QmonError):
                log()
            raise
        entry.state = "finished"
        log()
        return Report(
            action=self.action,
            dry_run=dry_run,
            counts=entry.counts,
            results=results,
            action_id=entry.id or None,
        )


@contextmanager
def _repeating(log: Callable[[], None]) -> Iterator[None]:
    """On a thread of its own, so that an entry which stops changing means a process that has died."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(_LOG_SECONDS):
            with suppress(QmonError):
                log()

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

"""The two contracts. `dramatiq_qmon.testing.contract` tests an implementation against them."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

from .. import durations
from ..durations import LATEST_TIME
from ..lifecycle.fold import Changes
from ..lifecycle.records import Details
from ..lifecycle.rollups import Rollup
from ..lifecycle.rows import Row
from ..lifecycle.totals import Series, Total
from .search import Condition, Search


class Lane(NamedTuple):
    """The queued rows that share a queue, a place and a broker."""

    queue_name: str
    place: int
    broker_id: int


@dataclass
class Backlog:
    """A lane's rows at a given time."""

    due: int = 0
    not_due: int = 0
    #: The earliest `ready_at` among the due.
    oldest_ready_at: int | None = None


@dataclass(frozen=True)
class Queued:
    """The rows of one queue and place that match every field. Both times are exclusive."""

    queue_name: str
    place: int
    broker_ids: Collection[int]
    _: KW_ONLY
    published_after: int = -1
    ready_after: int = -1
    except_ids: Collection[int] = ()

    def matches(self, row: Row) -> bool:
        return (
            (row.queue_name, row.place) == (self.queue_name, self.place)
            and row.broker_id in self.broker_ids
            and (row.published_at or 0) > self.published_after
            and (row.ready_at or 0) > self.ready_after
            and row.id not in self.except_ids
        )


class Repository(ABC):
    """All that recording, retry chains, ages and the exporter need.

    Methods are called from several threads, never from a job's hooks. After any exception the same
    records are offered again, except after `RecordsRejected`.
    """

    @property
    def address(self) -> str | None:
        """Names the store, without secrets. Processes adopt only journals written for the same address.

        None says that the store ends with the process, so no journal is kept on disk.
        """
        return None

    @abstractmethod
    def transaction(self, locks: Collection[str]) -> AbstractContextManager[object]:
        """Exclude every other transaction that names one of `locks`, in any process.

        Excluding more is fine. Reads inside it see all that was committed before it.
        """

    @abstractmethod
    def write(self, changes: Changes) -> None:
        """Apply all of `changes` or none. Called at most once in a transaction, as its last step."""

    @abstractmethod
    def read_rows(self, job_ids: Collection[str]) -> list[Row]:
        """Every row of these jobs, in any order."""

    @abstractmethod
    def read_open_rows(self) -> list[Row]:
        """Every row whose `is_open` is true."""

    @abstractmethod
    def read_details(self, row_ids: Collection[int]) -> dict[int, Details]:
        """The long texts of those of these rows that have any."""

    @abstractmethod
    def read_notes(self, kind: str) -> dict[str, str]:
        """All notes of one kind, by name."""

    @abstractmethod
    def read_totals(self) -> dict[Series, Total]:
        """Every series ever written."""

    # The rest have working defaults. Override them where the store can do better.

    def read_note(self, kind: str, name: str) -> str | None:
        return self.read_notes(kind).get(name)

    def read_total(self, series: Series) -> Total:
        return self.read_totals().get(series, Total())

    def read_running_rows(self) -> list[Row]:
        """The open rows that have started."""
        return [row for row in self.read_open_rows() if row.run_id is not None]

    def read_open_rows_by_id(self, row_ids: Collection[int]) -> list[Row]:
        wanted = set(row_ids)
        return [row for row in self.read_open_rows() if row.id in wanted]

    def read_backlogs(self, now: int) -> dict[Lane, Backlog]:
        """Each lane that has rows."""
        backlogs: dict[Lane, Backlog] = {}
        for row in self.read_open_rows():
            if not row.place or row.ready_at is None:
                continue
            backlog = backlogs.setdefault(Lane(row.queue_name, row.place, row.broker_id), Backlog())
            if row.ready_at > now:
                backlog.not_due += 1
            else:
                backlog.due += 1
                backlog.oldest_ready_at = min(row.ready_at, backlog.oldest_ready_at or row.ready_at)
        return backlogs

    def read_queued(
        self, queued: Queued, by: Literal["ready_at", "published_at"], limit: int, skip: int = 0
    ) -> list[Row]:
        """The earliest first."""
        rows = sorted(filter(queued.matches, self.read_open_rows()), key=lambda row: getattr(row, by))
        return rows[skip : skip + limit]

    def count_published(self, queue_name: str, place: int, broker_ids: Collection[int], until: int) -> int:
        """How many of these queued rows were published by a time in the last seconds."""
        rows = filter(Queued(queue_name, place, broker_ids).matches, self.read_open_rows())
        return sum((row.published_at or 0) <= until for row in rows)

    def now(self) -> int:
        """The store's clock, in microseconds since 1970. Every process corrects its times to it."""
        return durations.now()

    def migrate(self) -> None:  # noqa: B027
        """Create or upgrade the store. Processes that record call it before they write."""

    def close(self) -> None:  # noqa: B027
        """Release connections. A later call to any method opens them again."""


class Period(NamedTuple):
    """The roll-ups of one span that start in a range."""

    span: int
    since: int = 0
    before: int = LATEST_TIME


class ReportRepository(Repository):
    """Adds what lists of jobs, statistics and pruning need."""

    @abstractmethod
    def search(self, search: Search) -> list[Row]:
        """`Search.matches` and `Search.best` define the answer."""

    @abstractmethod
    def read_job_ids(self, prefix: str, limit: int) -> list[str]:
        """Some of the ids that start with `prefix`, each once, leaving out hidden jobs."""

    @abstractmethod
    def read_rollups(
        self, span: int, *, since: int = 0, before: int = LATEST_TIME, limit: int
    ) -> list[Rollup]:
        """Those of one span that start in this range, earliest first."""

    @abstractmethod
    def read_rollups_by_id(self, ids: Collection[int]) -> list[Rollup]: ...

    # The rest have working defaults.

    def reach(self, search: Search, rows: int) -> int | None:
        """The `changed_at` that a search in order of time gets to by looking at about so many rows.

        None if it gets to the end. Callers keep searches within this, so that none slows as history grows.
        """
        return None

    def read_periods(self, periods: Collection[Period], where: Collection[Condition] = ()) -> list[Rollup]:
        """Read them at one instant if the store can, since housekeeping moves figures between periods."""
        return [
            rollup
            for span, since, before in periods
            for rollup in self.read_rollups(span, since=since, before=before, limit=2**31)
            if all(condition.holds(rollup) for condition in where)
        ]

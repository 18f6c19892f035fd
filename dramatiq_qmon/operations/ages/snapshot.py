"""Every queue's state at one moment. The exporter and all commands show this."""

from dataclasses import dataclass, field

from ...lifecycle.totals import Series, Total
from ...settings.pool_table import Pool
from ..probes import ProbeResult

REASONS = ("broker_mismatch", "split_database")


@dataclass(frozen=True, kw_only=True)
class QueueState:
    """What is unknown is None."""

    name: str
    pool: Pool
    #: Seconds that the oldest job which could start now has waited.
    age: float | None = None
    #: False when the true age may be higher.
    age_exact: bool = False
    waiting: int | None = None
    delayed: int | None = None
    running: int | None = None
    dead: int | None = None
    #: Waiting jobs that have no row.
    untracked: int | None = None
    stuck: int | None = None
    busy_threads: int | None = None
    idle_threads: int | None = None

    @property
    def is_late(self) -> bool:
        return self.age is not None and self.age > self.pool.threshold

    @property
    def verdict(self) -> str:
        return "unknown" if self.age is None else "late" if self.is_late else "healthy"


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    queues: list[QueueState]
    #: By source, `database` and (if one is set) `broker`: why it is down, or None.
    sources: dict[str, str | None]
    #: What to change, for each of the `REASONS` that applies. None while the database is down.
    misconfigured: dict[str, str] | None = None
    totals: dict[Series, Total] = field(default_factory=dict)
    #: The latest result, by queue.
    probes: dict[str, ProbeResult] = field(default_factory=dict)
    #: Seconds by which the stored records of the slowest process that is alive trail its work.
    journal_lag: float | None = None

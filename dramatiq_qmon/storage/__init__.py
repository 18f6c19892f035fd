"""Repositories store and query. They decide nothing: the rules are in `lifecycle`."""

from ..lifecycle.fold import Changes
from ..lifecycle.records import Details
from ..lifecycle.rollups import Rollup
from ..lifecycle.rows import Row
from ..lifecycle.totals import Series, Total
from .contract import Backlog, Lane, Period, Queued, ReportRepository, Repository
from .memory import InMemoryRepository
from .search import Condition, Search
from .sql.repository import PeeweeRepository

__all__ = [
    "Backlog",
    "Changes",
    "Condition",
    "Details",
    "InMemoryRepository",
    "Lane",
    "PeeweeRepository",
    "Period",
    "Queued",
    "ReportRepository",
    "Repository",
    "Rollup",
    "Row",
    "Search",
    "Series",
    "Total",
]

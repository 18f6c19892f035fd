"""Repositories store and query. They decide nothing: the rules are in `lifecycle`."""

from ..lifecycle.fold import Changes
from ..lifecycle.records import Details
from ..lifecycle.rollups import Rollup
from ..lifecycle.rows import Row
from ..lifecycle.totals import Series, Total
from .contract import Backlog, Lane, Queued, ReportRepository, Repository, Search
from .memory import InMemoryRepository
from .sql.repository import PeeweeRepository

__all__ = [
    "Backlog",
    "Changes",
    "Details",
    "InMemoryRepository",
    "Lane",
    "PeeweeRepository",
    "Queued",
    "ReportRepository",
    "Repository",
    "Rollup",
    "Row",
    "Search",
    "Series",
    "Total",
]

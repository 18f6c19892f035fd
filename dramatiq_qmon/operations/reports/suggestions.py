"""The names that filters can take, for completion and for forms."""

from ...lifecycle.rows import STATUSES
from ...settings import Settings
from ...storage import Repository
from ..declarations import read_pools
from ..heartbeats import HEARTBEATS
from ..names import OTHER


def suggest_names(repository: Repository, settings: Settings) -> dict[str, list[str]]:
    """By filter."""
    series = repository.read_totals().keys()
    return {
        "status": list(STATUSES),
        "queue": sorted({queue for _, queue, _, _ in series} - {"", OTHER}),
        "pool": list(read_pools(repository, settings.pools).pools),
        "actor": sorted({actor for _, _, actor, _ in series} - {"", OTHER}),
        "host": sorted({beat.host for beat in HEARTBEATS.read_all(repository).values()}),
    }

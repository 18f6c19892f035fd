"""Keeps a snapshot bounded when queue names are not."""

from collections import defaultdict

from ...settings.pool_table import Pool
from ..names import MOST_NAMES
from .snapshot import QueueState

_COUNTS = ("waiting", "delayed", "running", "dead", "untracked", "stuck")


def bounded(queues: list[QueueState], counted: set[str]) -> list[QueueState]:
    """Past the limit, the queues that have no totals of their own are shown as one for each pool."""
    if len(queues) <= MOST_NAMES:
        return queues
    rest: defaultdict[Pool, list[QueueState]] = defaultdict(list)
    ordered = sorted(queues, key=lambda queue: (queue.name not in counted, queue.name))
    keep = max(MOST_NAMES, len(counted))
    for queue in ordered[keep:]:
        rest[queue.pool].append(queue)
    return ordered[:keep] + [_as_one(pool, members) for pool, members in rest.items()]


def _as_one(pool: Pool, queues: list[QueueState]) -> QueueState:
    ages = [queue.age for queue in queues if queue.age is not None]
    counts = {name: [getattr(queue, name) for queue in queues] for name in _COUNTS}
    return QueueState(
        name=f"__other_{pool.name}__",
        pool=pool,
        age=max(ages) if len(ages) == len(queues) or any(ages) else None,
        age_exact=all(queue.age_exact for queue in queues),
        **{name: None if None in values else sum(values) for name, values in counts.items()},
    )

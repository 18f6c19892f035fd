"""Merges the additions of batches into roll-ups, and removes old ones."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from ..ids import id_of
from ..lifecycle.rollups import (
    DAY,
    MINUTE,
    SPANS,
    UNMERGED,
    Figures,
    Rollup,
    Subject,
    decode_additions,
    decode_figures,
)
from ..storage import Changes, ReportRepository

_BATCH = 200
_LOCK = "rollups"
#: Minutes are many, and only recent windows need them.
KEEP_MINUTES = 2 * DAY


def merge_rollups(repository: ReportRepository) -> bool:
    """Merge one batch, and say whether more may be waiting."""
    if not repository.read_rollups(UNMERGED, limit=1):
        return False
    with repository.transaction([_LOCK]):
        unmerged = repository.read_rollups(UNMERGED, limit=_BATCH)
        merged: defaultdict[tuple[int, int, Subject], Figures] = defaultdict(Figures)
        for key, figures in (addition for rollup in unmerged for addition in additions_in(rollup)):
            for span in SPANS:
                merged[span, key[0] // span * span, key[1]].add(figures)
        by_id = {
            id_of(span, starts_at, *subject): (span, starts_at, subject)
            for span, starts_at, subject in merged
        }
        stored = repository.read_rollups_by_id(by_id.keys())
        for rollup in stored:
            merged[by_id[rollup.id]].add(decode_figures(rollup.body))
        new = [
            Rollup(one, *key[:2], *key[2], msgspec.json.encode(merged[key]).decode())
            for one, key in by_id.items()
        ]
        repository.write(Changes(old_rollups=[rollup.id for rollup in (*unmerged, *stored)], new_rollups=new))
    return len(unmerged) == _BATCH


def additions_in(unmerged: Rollup) -> Iterator[tuple[tuple[int, Subject], Figures]]:
    """Each counts once for its actor and once for its host, since their product would be far more rows."""
    for (minute, queue_name, actor_name, host), figures in decode_additions(unmerged.body):
        yield (minute * MINUTE, Subject(queue_name, actor_name, "")), figures
        yield (minute * MINUTE, Subject(queue_name, "", host)), figures


def prune_rollups(repository: ReportRepository, now: int, keep: int) -> bool:
    """Remove one batch, and say whether there was any."""
    expired = [
        rollup.id
        for span in SPANS
        for rollup in repository.read_rollups(
            span, before=now - span - (min(keep, KEEP_MINUTES) if span == MINUTE else keep), limit=_BATCH
        )
    ]
    if expired:
        with repository.transaction([_LOCK]):
            repository.write(Changes(old_rollups=expired))
    return bool(expired)

"""Removes the finished jobs that `monitor=False` keeps only for a while."""

from collections import defaultdict
from collections.abc import Sequence

from ..lifecycle.fold import removal
from ..lifecycle.records import Enqueued, Record
from ..storage import ReportRepository, Repository, Row, Search
from .notes import Notes

#: Small enough that other writers barely wait.
PRUNE_BATCH = 1000

_PRUNED_THROUGH = Notes("pruned", int)
_HIDDEN = "hidden"
_FINISHED = ("completed", "failed", "timeout", "skipped", "cancelled")


def prune_hidden(repository: ReportRepository, before: int) -> int:
    """Remove one batch of whole, finished chains. Returns how many rows went."""
    found = repository.search(
        Search(statuses=_FINISHED, hidden=True, changed_before=before, limit=PRUNE_BATCH)
    )
    if not found:
        return 0
    job_ids = {row.job_id for row in found}
    with repository.transaction({*job_ids, _PRUNED_THROUGH.lock(_HIDDEN)}):
        chains: defaultdict[str, list[Row]] = defaultdict(list)
        for row in repository.read_rows(job_ids):
            chains[row.job_id].append(row)
        expired = [
            row
            for chain in chains.values()
            if all(row.hidden and not row.is_open and row.changed_at < before for row in chain)
            for row in chain
        ]
        changes = removal(expired)
        through = max([_PRUNED_THROUGH.read(repository, _HIDDEN) or 0, *(row.changed_at for row in expired)])
        _PRUNED_THROUGH.put(changes, through, _HIDDEN)
        repository.write(changes)
    return len(expired)


def without_revivals(repository: Repository, rows: list[Row], records: Sequence[Record]) -> Sequence[Record]:
    """Leave out a producer's record that comes after its job may have been pruned: it would wait for ever."""
    if not any(isinstance(record, Enqueued) and record.delivery.hidden for record in records):
        return records
    through = _PRUNED_THROUGH.read(repository, _HIDDEN) or 0
    known = {row.job_id for row in rows}
    return [
        record
        for record in records
        if not isinstance(record, Enqueued)
        or not record.delivery.hidden
        or record.delivery.job_id in known
        or (record.delivery.ready_at or 0) > through
    ]

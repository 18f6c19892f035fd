"""The one way in which records reach a repository."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from ..durations import now
from ..errors import RecordsRejected
from ..ids import id_sequence
from ..lifecycle.fold import Changes, fold
from ..lifecycle.records import BatchSent, Record, Sought, deliveries_in, job_id_of
from ..lifecycle.rollups import UNMERGED, Rollup
from ..storage import Repository, Row
from .batches import BATCHES, update_batches
from .names import admit_names, bound_names
from .pruning import without_revivals

_NAME_A_BATCH = (BatchSent, Sought)


@contextmanager
def storing(
    repository: Repository,
    records: Sequence[Record],
    locks: Collection[str] = (),
    clock_offset: int = 0,
    approve: Callable[[list[Row]], Collection[str]] | None = None,
) -> Iterator[Changes]:
    """Lock, read and fold. The caller may add to the changes, or raise to write nothing.

    `approve` sees the jobs' rows under their locks, and names the jobs whose records still apply.
    """
    of_jobs = [record for record in records if not isinstance(record, BatchSent)]
    job_ids, deliveries, time = set(map(job_id_of, of_jobs)), deliveries_in(records), now() + clock_offset
    batch_ids = {one.batch_id for one in deliveries if one.batch_id}
    batch_ids.update(r.batch_id for r in records if isinstance(r, _NAME_A_BATCH) and r.batch_id)
    names = admit_names(repository, {(one.queue_name, one.actor_name) for one in deliveries if not one.probe})
    with repository.transaction(job_ids.union(locks, map(BATCHES.lock, batch_ids))):
        rows = repository.read_rows(job_ids)
        if approve is not None:
            approved = approve(rows)
            of_jobs = [record for record in of_jobs if job_id_of(record) in approved]
        of_jobs = without_revivals(repository, rows, of_jobs, time)
        try:
            changes = fold(rows, of_jobs)
        except Exception as error:
            # The rules are pure, so a second try would fail too and hold up every later record.
            raise RecordsRejected(repr(error)) from error
        bound_names(changes, names)
        if batch_ids:
            update_batches(repository, batch_ids, records, changes, time)
        if changes.additions:
            body = msgspec.json.encode(list(changes.additions.items())).decode()
            changes.new_rollups.append(Rollup(next(id_sequence()), UNMERGED, time, "", "", "", body))
        yield changes
        repository.write(changes)


def store(repository: Repository, records: Sequence[Record]) -> None:
    with storing(repository, records):
        pass

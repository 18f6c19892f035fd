"""The one way in which records reach a repository."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from ..durations import now
from ..errors import RecordsRejected
from ..ids import id_sequence
from ..lifecycle.fold import Changes, fold
from ..lifecycle.records import Record, job_id_of, names_in
from ..lifecycle.rollups import UNMERGED, Rollup
from ..storage import Repository
from .names import admit_names, bound_names
from .pruning import without_revivals


@contextmanager
def storing(
    repository: Repository, records: Sequence[Record], locks: Collection[str] = (), clock_offset: int = 0
) -> Iterator[Changes]:
    """Lock, read and fold. The caller may add to the changes, or raise to write nothing."""
    job_ids = {job_id_of(record) for record in records}
    names = admit_names(repository, names_in(records))
    with repository.transaction(job_ids.union(locks)):
        rows = repository.read_rows(job_ids)
        records = without_revivals(repository, rows, records, now() + clock_offset)
        try:
            changes = fold(rows, records)
        except Exception as error:
            # The rules are pure, so a second try would fail too and hold up every later record.
            raise RecordsRejected(repr(error)) from error
        bound_names(changes, names)
        if changes.additions:
            body = msgspec.json.encode(list(changes.additions.items())).decode()
            changes.new_rollups.append(
                Rollup(next(id_sequence()), UNMERGED, now() + clock_offset, "", "", "", body)
            )
        yield changes
        repository.write(changes)


def store(repository: Repository, records: Sequence[Record]) -> None:
    with storing(repository, records):
        pass

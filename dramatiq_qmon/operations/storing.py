"""The one way in which records reach a repository."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from ..errors import RecordsRejected
from ..lifecycle.fold import Changes, fold
from ..lifecycle.records import Record, job_id_of
from ..storage import Repository
from .pruning import without_revivals


@contextmanager
def storing(
    repository: Repository, records: Sequence[Record], locks: Collection[str] = ()
) -> Iterator[Changes]:
    """Lock, read and fold. The caller may add to the changes, or raise to write nothing."""
    job_ids = {job_id_of(record) for record in records}
    with repository.transaction(job_ids.union(locks)):
        rows = repository.read_rows(job_ids)
        records = without_revivals(repository, rows, records)
        try:
            changes = fold(rows, records)
        except Exception as error:
            # The rules are pure, so a second try would fail too and hold up every later record.
            raise RecordsRejected(repr(error)) from error
        yield changes
        repository.write(changes)


def store(repository: Repository, records: Sequence[Record]) -> None:
    with storing(repository, records):
        pass

"""Moves one journal's records into the repository, exactly once."""

import logging
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from ..errors import RecordsRejected
from ..lifecycle import totals
from ..lifecycle.records import Enqueued, Finished, Started
from ..operations.clock import Clock
from ..operations.notes import Notes
from ..operations.storing import storing
from ..storage import Changes, Repository
from .journal.reading import Batch, Source

#: Bounds how long one transaction holds its locks, and the memory that it takes.
BATCH_RECORDS = 2000

logger = logging.getLogger("dramatiq_qmon")


class Cursor(Struct, frozen=True):
    """How far a journal is stored. It is written with each batch, so a lost reply repeats nothing."""

    position: int = 0
    dropped: int = 0


_CURSORS = Notes("cursor", Cursor)

Extra = Callable[[Changes, bool], None]


class _AlreadyStored(Exception):
    pass


class Transfer:
    def __init__(self, source: Source, repository: Repository, clock: Clock, *, resume: bool) -> None:
        self.source = source
        self.cursor = Cursor()
        self._repository = repository
        self._clock = clock
        #: The repository may be further than `cursor` says.
        self._in_doubt = resume
        self._batch_size = BATCH_RECORDS
        self._has_logged_refusal = False

    def step(
        self, extra: Extra | None = None, extra_lock: str | None = None, *, even_if_idle: bool = False
    ) -> bool:
        """Store one batch, and say whether that was all. `extra` adds to its transaction, and is told too."""
        batch = self.source.read(self.cursor.position, self._batch_size)
        target = Cursor(batch.end, max(self.source.dropped, self.cursor.dropped))
        if target == self.cursor and not even_if_idle:
            return True
        self._clock.correct(batch.records)
        try:
            self._store(batch, target, extra, extra_lock)
        except _AlreadyStored:
            return False
        except RecordsRejected as error:
            if len(batch.records) > 1:
                self._batch_size = len(batch.records) // 2
                return False
            self._salvage(batch, target, error)
        self._batch_size = min(2 * self._batch_size, BATCH_RECORDS)
        return batch.is_last

    def forget(self) -> None:
        """Call once the journal's files are gone."""
        _CURSORS.write(self._repository, None, self.source.id)

    def _salvage(self, batch: Batch, target: Cursor, error: RecordsRejected) -> None:
        """A record is tried without its long texts, which are the likeliest cause, before it is given up."""
        for record in batch.records:
            if isinstance(record, Enqueued | Started | Finished):
                record.details = None
        with suppress(_AlreadyStored):
            try:
                self._store(batch, target, None, None)
            except RecordsRejected:
                if not self._has_logged_refusal:
                    logger.error("The database refuses a record. It and any like it are dropped: %s", error)
                self._has_logged_refusal = True
                self._store(Batch(batch.end, [], batch.damaged + len(batch.records)), target, None, None)

    def _store(self, batch: Batch, target: Cursor, extra: Extra | None, extra_lock: str | None) -> None:
        name = self.source.id
        in_doubt, self._in_doubt = self._in_doubt, True
        locks = [_CURSORS.lock(name), extra_lock or name]
        with storing(self._repository, batch.records, locks, self._clock.offset) as changes:
            stored = _CURSORS.read(self._repository, name) if in_doubt else None
            if stored and (stored.position > self.cursor.position or stored.dropped > self.cursor.dropped):
                self.cursor = stored
                raise _AlreadyStored
            if target != self.cursor:
                _CURSORS.put(changes, target, name)
            if lost := batch.damaged + target.dropped - self.cursor.dropped:
                changes.amounts[totals.DROPPED, "", "", ""] += lost
            if extra is not None:
                extra(changes, batch.is_last)
        self._in_doubt = False
        self.cursor = target
        self.source.discard_before(target.position)
        if batch.damaged:
            logger.warning("%d records of a journal could not be recovered.", batch.damaged)

"""Keeps this host's times in step with the repository's clock, so that skew never shows as a wait."""

import time

from ..durations import LATEST_TIME, SECOND, now
from ..lifecycle.records import BatchSent, Enqueued, Finished, Promoted, Record, Started
from ..storage import Repository

_CHECK_SECONDS = 10
#: Smaller differences are left alone, so that clocks which agree are never made to jitter.
_TOLERANCE = SECOND // 10


class Clock:
    def __init__(self) -> None:
        #: What to add to this host's time.
        self.offset = 0
        self.is_checked = False
        self._due = 0.0

    def now(self) -> int:
        return now() + self.offset

    def check_if_due(self, repository: Repository) -> None:
        if time.monotonic() < self._due:
            return
        before, theirs, after = now(), repository.now(), now()
        least, most = theirs - after - _TOLERANCE, theirs - before + _TOLERANCE
        if least <= 0 <= most and most - least < SECOND:
            self.offset = 0
        elif not least <= self.offset <= most:
            self.offset = (least + most) // 2
        self.is_checked = True
        self._due = time.monotonic() + _CHECK_SECONDS

    def correct(self, records: list[Record]) -> None:
        """Shift the times that this host took. Those from a stamp were shifted by their producer."""
        if not self.offset:
            return
        for record in records:
            if isinstance(record, Enqueued):
                self._correct_enqueue(record)
            elif isinstance(record, BatchSent):
                record.created_at += self.offset
            elif isinstance(record, Promoted):
                record.published_at += self.offset
            elif isinstance(record, Started | Finished):
                record.run.started_at += self.offset
            if isinstance(record, Finished):
                record.outcome.finished_at += self.offset
                if record.retry is not None:
                    self._correct_enqueue(record.retry)

    def _correct_enqueue(self, record: Enqueued) -> None:
        record.published_at += self.offset
        delivery = record.delivery
        if delivery.enqueued_at is not None and delivery.ready_at is not None:
            delivery.enqueued_at += self.offset
            delivery.ready_at = min(delivery.ready_at + self.offset, LATEST_TIME)

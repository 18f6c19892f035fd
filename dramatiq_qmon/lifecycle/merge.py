"""Copies each record's facts onto the one row they belong to. Order and repeats make no difference."""

from .records import Delivery, Details, Enqueued, Finished, Record, Run, Silenced, Started
from .rows import Row

#: New long texts by row id. None removes them.
DetailChanges = dict[int, Details | None]


def merge(rows: list[Row], record: Record, details: DetailChanges) -> None:
    """Change or extend one job's rows in place."""
    if isinstance(record, Enqueued):
        _merge_enqueue(rows, record, details)
    elif isinstance(record, Started):
        _merge_start(rows, record, details)
    elif isinstance(record, Finished):
        _merge_finish(rows, record, details)
    else:
        _merge_silence(rows, record)


def _merge_enqueue(rows: list[Row], record: Enqueued, details: DetailChanges) -> None:
    delivery = record.delivery
    known = False
    for row in rows:
        if row.delivery_id == delivery.id:
            known = True
            if not row.enqueue_seen:
                _take_producer_times(row, delivery)
    if not known:
        row = _new_row(delivery.id, delivery)
        row.enqueue_seen = True
        rows.append(row)
        set_details(row, record.details, details)


def _merge_start(rows: list[Row], record: Started, details: DetailChanges) -> None:
    row = _row_of_run(rows, record.delivery, record.run)
    if not row.start_seen:
        row.start_seen = True
        row.started_at = record.run.started_at
        if row.verdict is None:
            set_details(row, record.details, details)


def _merge_finish(rows: list[Row], record: Finished, details: DetailChanges) -> None:
    row = _row_of_run(rows, record.delivery, record.run)
    if row.verdict is not None:
        return
    outcome = record.outcome
    row.verdict = outcome.verdict
    row.rejected = outcome.rejected
    row.finished_at = outcome.finished_at
    row.duration_us = outcome.duration_us
    row.cpu_us = outcome.cpu_us
    row.peak_rss_bytes = outcome.peak_rss_bytes
    row.peak_rss_growth_bytes = outcome.peak_rss_growth_bytes
    row.exception_class = outcome.exception_class
    row.silent_since = None
    set_details(row, record.details, details)
    if record.retry is not None:
        _merge_enqueue(rows, record.retry, details)


def _merge_silence(rows: list[Row], record: Silenced) -> None:
    for row in rows:
        if row.run_id == record.run_id and row.verdict is None:
            row.silent_since = record.last_seen_at


def _row_of_run(rows: list[Row], delivery: Delivery, run: Run) -> Row:
    """The run's own row. Its first record takes over the queued row, or else adds one."""
    sibling = None
    for row in rows:
        if row.run_id == run.id:
            return row
        if row.delivery_id == delivery.id:
            sibling = row

    if sibling is None:
        row = _new_row(delivery.id, delivery)
    else:
        # The worker's description replaces the producer's, which may not know the actor's options.
        waiting = sibling.run_id is None
        row = _new_row(sibling.id if waiting else run.id, delivery)
        if sibling.enqueue_seen:
            _take_producer_times(row, sibling)
        if waiting:
            row.has_details = sibling.has_details
            rows.remove(sibling)
    row.run_id = run.id
    row.process_id = run.process_id
    row.host = run.host
    row.pid = run.pid
    row.started_at = run.started_at
    row.redelivered = run.redelivered
    rows.append(row)
    return row


def _new_row(row_id: int, delivery: Delivery) -> Row:
    return Row(
        row_id,
        delivery.job_id,
        delivery.id,
        delivery.actor_name,
        delivery.queue_name,
        delivery.enqueued_at,
        delivery.ready_at,
        delivery.follows,
        delivery.prior_runs,
        delivery.parent_job_id,
        delivery.hidden,
        delivery.display_name,
        delivery.tags,
    )


def _take_producer_times(row: Row, source: Delivery | Row) -> None:
    """They beat the times in the stamp, which may predate the producer's first clock correction."""
    row.enqueue_seen = True
    row.enqueued_at = source.enqueued_at
    row.ready_at = source.ready_at


def set_details(row: Row, new: Details | None, details: DetailChanges) -> None:
    if new is not None or row.has_details:
        details[row.id] = new
        row.has_details = new is not None

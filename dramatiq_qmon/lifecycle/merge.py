"""Copies each record's facts onto the one row they belong to. Order and repeats make no difference."""

from ..ids import format_id, id_of
from .records import (
    Delivery,
    Details,
    Enqueued,
    Finished,
    JobRecord,
    Promoted,
    Resolved,
    Run,
    Silenced,
    Sought,
    Started,
    Withdrawn,
)
from .rows import FAILURES, Row

#: New long texts by row id. None removes them.
DetailChanges = dict[int, Details | None]


def merge(rows: list[Row], record: JobRecord, details: DetailChanges) -> None:
    """Change or extend one job's rows in place."""
    if isinstance(record, Enqueued):
        _merge_enqueue(rows, record, details)
    elif isinstance(record, Started):
        _merge_start(rows, record, details)
    elif isinstance(record, Finished):
        _merge_finish(rows, record, details)
    elif isinstance(record, Promoted):
        _merge_promotion(rows, record)
    elif isinstance(record, Silenced):
        _merge_silence(rows, record)
    elif isinstance(record, Resolved):
        _merge_resolution(rows, record)
    elif isinstance(record, Withdrawn):
        _merge_withdrawal(rows, record)
    else:
        _merge_search(rows, record)


def _merge_enqueue(rows: list[Row], record: Enqueued, details: DetailChanges) -> None:
    delivery = record.delivery
    known = False
    for row in rows:
        if row.delivery_id == delivery.id:
            known = True
            if not row.enqueue_seen:
                _take_producer_times(row, delivery)
                if row.run_id is None:
                    set_details(row, record.details, details)
    if not known:
        row = _new_row(delivery.id, delivery)
        row.enqueue_seen = row.clock_checked = True
        row.published_at = record.published_at
        row.delayed = record.delayed
        rows.append(row)
        set_details(row, record.details, details)


def _merge_promotion(rows: list[Row], record: Promoted) -> None:
    delivery = record.delivery
    row = next((row for row in rows if row.delivery_id == delivery.id), None)
    if row is None:
        rows.append(row := _new_row(delivery.id, delivery))
    if row.run_id is None and (row.delayed or record.published_at > (row.published_at or 0)):
        row.published_at = record.published_at
        row.ready_at = max(row.ready_at or 0, delivery.ready_at or 0)
        row.broker_id = delivery.broker_id
        row.broker_message_id = delivery.broker_message_id
        row.delayed = row.vanished = False
        row.missing_since = None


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
    if outcome.verdict in FAILURES:
        row.raised_in = outcome.raised_in
        row.error_group = format_id(id_of(outcome.exception_class, outcome.raised_in))[-8:]
    if not outcome.rejected:
        # Only a dead letter is still there to be asked for.
        row.broker_message_id = None
    row.silent_since = row.missing_since = row.resolved_at = None
    row.vanished = False
    set_details(row, record.details, details)
    if record.retry is not None:
        _merge_enqueue(rows, record.retry, details)


def _merge_silence(rows: list[Row], record: Silenced) -> None:
    for row in rows:
        if row.run_id == record.run_id and row.verdict is None:
            row.silent_since = record.last_seen_at


def _merge_resolution(rows: list[Row], record: Resolved) -> None:
    for row in rows:
        if row.run_id == record.run_id and row.verdict is None:
            row.resolved_at = min(record.at, row.resolved_at or record.at)


def _merge_withdrawal(rows: list[Row], record: Withdrawn) -> None:
    for row in rows:
        if row.delivery_id == record.delivery_id and row.run_id is None:
            row.cancel_requested_at = min(record.at, row.cancel_requested_at or record.at)
            row.withdrawn |= record.confirmed


def _merge_search(rows: list[Row], record: Sought) -> None:
    for row in rows:
        judged = (row.id, row.run_id, row.published_at) == (record.row_id, record.run_id, record.published_at)
        # A row that was found in the meantime does not vanish.
        if judged and row.is_open and (row.missing_since is not None or not record.vanished):
            row.missing_since = record.missing_since and (row.missing_since or record.missing_since)
            row.vanished = record.vanished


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
    row.time_limit_us = run.time_limit_us
    rows.append(row)
    return row


def _new_row(row_id: int, delivery: Delivery) -> Row:
    row = Row(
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
        delivery.clock_checked,
        delivery.broker_id,
        delivery.broker_message_id,
        delivery.hidden,
        delivery.display_name,
        delivery.tags,
        delivery.batch_id,
        delivery.probe,
    )
    row.attempt_id, row.attempt = row_id, delivery.prior_runs + 1
    return row


def _take_producer_times(row: Row, source: Delivery | Row) -> None:
    """They beat the times in the stamp, which may predate the producer's first clock correction."""
    row.enqueue_seen = row.clock_checked = True
    row.enqueued_at = source.enqueued_at
    if source.ready_at == source.enqueued_at:
        row.ready_at = source.ready_at
    else:
        # A delay ends when the promoting worker's clock says so, which the stamp may know better.
        row.ready_at = max(row.ready_at or 0, source.ready_at or 0)


def set_details(row: Row, new: Details | None, details: DetailChanges) -> None:
    if new is not None or row.has_details:
        details[row.id] = new
        row.has_details = new is not None

"""Derives what no worker can know (order, attempt numbers, links, inferences) from all rows of a job."""

from itertools import count

from .rows import DELAYED, MISSING, READY, Row


def derive(rows: list[Row]) -> None:
    """Set every derived field, from the facts alone."""
    # Most jobs have one row, which is related to no other and so keeps the number that it was made with.
    is_alone = len(rows) == 1
    ordered = rows if is_alone else in_run_order(rows)
    redeliveries = {} if is_alone else _find_redeliveries(ordered)
    for row in ordered:
        row.status = _status(row, redeliveries.get(row.id))
        row.place = _place(row) if row.run_id is None and not row.vanished else 0
        row.changed_at = (
            row.finished_at
            or row.resolved_at
            or row.started_at
            or row.missing_since
            or row.cancel_requested_at
            or row.enqueued_at
            or row.ready_at
            or 0
        )
    if not is_alone:
        _number(ordered, redeliveries)
        _link(ordered)


def in_run_order(rows: list[Row]) -> list[Row]:
    """By start, but never before the run that sent the message: hosts' clocks differ. Queued rows last."""
    if len(rows) == 1:
        return rows
    starts: dict[int | None, int] = {}
    for row in sorted(rows, key=lambda row: row.prior_runs):
        if row.started_at is not None:
            starts[row.run_id] = max(row.started_at, starts.get(row.follows, -1) + 1)

    def position(row: Row) -> tuple[int, int, int]:
        if row.run_id is None:
            return (
                int(not row.vanished),
                max(row.ready_at or 0, starts.get(row.follows, -1) + 1),
                row.delivery_id,
            )
        return 0, starts[row.run_id], row.run_id

    return sorted(rows, key=position)


def _find_redeliveries(ordered: list[Row]) -> dict[int, Row]:
    """By the id of each superseded row, the run that superseded it."""
    redeliveries = {}
    latest: dict[int, Row] = {}
    for row in ordered:
        earlier = latest.get(row.delivery_id)
        latest[row.delivery_id] = row
        row.superseded = False
        row.repeated = earlier is not None
        if earlier is not None and not _is_dead_letter_put_back(earlier, row):
            earlier.superseded = True
            redeliveries[earlier.id] = row
    return redeliveries


def _is_dead_letter_put_back(earlier: Row, later: Row) -> bool:
    # A redelivery flag after a rejection means that the rejection never reached the broker.
    return earlier.rejected and _ended_before(earlier, later) and not later.redelivered


def _ended_before(earlier: Row, later: Row) -> bool:
    return earlier.finished_at is not None and earlier.finished_at <= (later.started_at or 0)


def _status(row: Row, redelivery: Row | None) -> str:
    if row.verdict is None:
        if row.run_id is None:
            return "cancelled" if row.vanished or row.withdrawn else "queued"
        return (
            "processing"
            if row.is_open and row.silent_since is None and row.resolved_at is None
            else "timeout"
        )
    if row.verdict == "released" and redelivery is not None and not _ended_before(row, redelivery):
        # A release is no outcome, so the inference that the redelivery caused still stands.
        return "timeout"
    return row.verdict


def _place(row: Row) -> int:
    return MISSING if row.missing_since is not None else DELAYED if row.delayed else READY


def _number(ordered: list[Row], redeliveries: dict[int, Row]) -> None:
    """Retries and redeliveries continue a count. A fresh send or a dead letter put back starts one."""
    by_run: dict[int | None, count[int]] = {}
    by_redelivery: dict[int, count[int]] = {}
    for row in ordered:
        if row.repeated:
            numbers = by_redelivery.get(row.id) or count(1)
        else:
            # Where the run it follows is pruned or yet to arrive, the stamp says how many came before.
            numbers = by_run.get(row.follows) or count(row.prior_runs + 1)
        row.attempt = next(numbers)
        if row.run_id is not None:
            by_run[row.run_id] = numbers
        if row.superseded:
            by_redelivery[redeliveries[row.id].id] = numbers


def _link(ordered: list[Row]) -> None:
    """Carry each released row's identity on to the message it sent, and link the rest in order."""
    parked: dict[int | None, Row] = {}
    previous_id = None
    for row in ordered:
        released = parked.pop(row.follows, None)
        row.attempt_id = row.id if released is None else released.attempt_id
        row.releases = 0 if released is None else released.releases + 1
        row.retried_from_id = previous_id
        if row.status == "released":
            parked[row.run_id] = row
        else:
            previous_id = row.attempt_id

"""Concludes that a run is over when its process has stopped reporting."""

from ..durations import SECOND
from ..ids import format_id
from ..lifecycle.records import Silenced
from ..storage import Repository, Row
from .heartbeats import HEARTBEATS, Heartbeat
from .storing import storing


def infer_from_silence(repository: Repository, silent_before: int, forget_before: int) -> None:
    """A silent process's last heartbeat is kept for longer, since it says which jobs that process held."""
    # Rows first: a run that ends between the two reads then has an outcome, which no inference replaces.
    running = repository.read_running_rows()
    heartbeats = HEARTBEATS.read_all(repository)
    records = []
    for row in running:
        heartbeat = heartbeats.get(format_id(row.process_id or 0))
        last_seen_at = max(row.started_at or 0, heartbeat.seen_at if heartbeat else 0)
        is_silent = last_seen_at < silent_before or (
            heartbeat is not None and _lost_its_outcome(row, heartbeat)
        )
        if row.run_id is not None and row.silent_since is None and is_silent:
            records.append(Silenced(row.job_id, row.run_id, last_seen_at))
    gone = [
        name
        for name, heartbeat in heartbeats.items()
        if heartbeat.seen_at < min(silent_before, forget_before)
    ]
    if records or gone:
        with storing(repository, records, [HEARTBEATS.lock(name) for name in gone]) as changes:
            for name in gone:
                if HEARTBEATS.read(repository, name) == heartbeats[name]:
                    HEARTBEATS.put(changes, None, name)


def _lost_its_outcome(row: Row, heartbeat: Heartbeat) -> bool:
    """Its process has stored all it has and no longer runs it, so the record of its end was dropped."""
    caught_up = heartbeat.shipped_through == heartbeat.seen_at
    return (
        caught_up
        and (row.started_at or 0) < heartbeat.seen_at - SECOND
        and row.run_id not in heartbeat.run_ids
    )

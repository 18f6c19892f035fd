"""What a job adds to its batch's progress. It counts jobs, however many rows each has."""

from collections import Counter
from collections.abc import Collection

from .rows import Row, by_job

#: By batch id and state: `seen`, `done` or `failed`.
Progress = Counter[tuple[str, str]]


def add_rows(progress: Progress, rows: Collection[Row], sign: int) -> None:
    """`rows` must hold every row of its jobs."""
    batch_ids = {row.job_id: row.batch_id for row in rows if row.batch_id}
    for job_id, its in by_job(row for row in rows if row.job_id in batch_ids).items() if batch_ids else ():
        batch_id = batch_ids[job_id]
        progress[batch_id, "seen"] += sign
        if any(row.verdict == "completed" for row in its):
            progress[batch_id, "done"] += sign
        elif not any(row.is_open for row in its):
            progress[batch_id, "failed"] += sign

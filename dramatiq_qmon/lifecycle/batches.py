"""What a job adds to its batch's progress. It counts jobs, however many rows each has."""

from collections import Counter

from .rows import Row

#: By batch id and state: `seen`, `done` or `failed`.
Progress = Counter[tuple[str, str]]


def add_job(progress: Progress, rows: list[Row], sign: int) -> None:
    for row in rows:
        if batch_id := row.batch_id:
            break
    else:
        return
    progress[batch_id, "seen"] += sign
    if any(row.verdict == "completed" for row in rows):
        progress[batch_id, "done"] += sign
    elif not any(row.is_open for row in rows):
        progress[batch_id, "failed"] += sign

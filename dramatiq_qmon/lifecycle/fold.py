"""Turns a batch of records and the stored rows of their jobs into the changes to write."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from . import batches, rollups, totals
from .chain import derive
from .merge import DetailChanges, merge, set_details
from .records import JobRecord, job_id_of
from .rows import Row, by_job


@dataclass
class Changes:
    """Everything that one transaction writes."""

    #: Stored rows to remove, as they were read. A changed row is in both lists.
    old_rows: list[Row] = field(default_factory=list)
    #: Rows to add afterwards.
    new_rows: list[Row] = field(default_factory=list)
    #: Long texts by row id. None removes them.
    details: DetailChanges = field(default_factory=dict)
    #: Amounts to add to totals. An amount of 0 still creates its series.
    amounts: totals.Amounts = field(default_factory=lambda: defaultdict(int))
    #: Small JSON documents by kind and name. None removes one.
    notes: dict[tuple[str, str], str | None] = field(default_factory=dict)
    #: Series to remove if they come to 0. A repository may keep them.
    fleeting: set[totals.Series] = field(default_factory=set)
    #: Only a `ReportRepository` stores roll-ups. It removes the old before it adds the new.
    old_rollups: list[int] = field(default_factory=list)
    new_rollups: list[rollups.Rollup] = field(default_factory=list)
    #: Not for repositories: what becomes a new roll-up.
    additions: rollups.Additions = field(default_factory=lambda: defaultdict(rollups.Figures))
    #: Likewise: what becomes the notes of batches.
    progress: batches.Progress = field(default_factory=Counter)


def fold(stored: Collection[Row], records: Iterable[JobRecord]) -> Changes:
    """`stored` must hold every row of the jobs that the records name. It is left untouched."""
    before, jobs = {row.id: row for row in stored}, by_job(map(replace, stored))
    changes, details = Changes(), DetailChanges()
    for record in records:
        merge(jobs[job_id_of(record)], record, details)

    for rows in filter(None, jobs.values()):
        derive(rows)
        for row in rows:
            if row.status == "released":
                set_details(row, None, details)
            old = before.get(row.id)
            if row.id in details and (row.has_details or (old and old.has_details)):
                changes.details[row.id] = details[row.id]
            if row == old:
                continue
            changes.new_rows.append(row)
            if old is not None:
                changes.old_rows.append(old)
            if row.status == "timeout":
                totals.add_inference(changes.amounts, old, row)
    for changed, sign in (changes.old_rows, -1), (changes.new_rows, +1):
        totals.add_rows(changes.amounts, changed, sign)
        rollups.add_rows(changes.additions, changed, sign)
    batches.add_rows(changes.progress, stored, -1)
    batches.add_rows(changes.progress, [row for rows in jobs.values() for row in rows], +1)
    _count_rows(changes)
    return changes


def removal(rows: list[Row]) -> Changes:
    """Delete rows. Counters keep what those rows added."""
    changes = Changes(old_rows=rows, details={row.id: None for row in rows if row.has_details})
    totals.add_rows(changes.amounts, (row for row in rows if row.run_id is None), -1)
    _count_rows(changes)
    return changes


def _count_rows(changes: Changes) -> None:
    if growth := len(changes.new_rows) - len(changes.old_rows):
        changes.amounts[totals.ROWS, "", "", ""] += growth

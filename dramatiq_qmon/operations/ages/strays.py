"""Tells a purge from workers that take a queue's jobs and write their rows elsewhere, or nowhere."""

from dataclasses import replace

from ...lifecycle.rows import MISSING
from .case import Case
from .crew import FRESH

#: Someone may well purge twice.
_TELLING_LOSSES = 3


def loses_jobs_to_strays(case: Case, witnesses: set[str | None], *, was_ever_worked: bool) -> bool:
    """`witnesses` are the Redis clients of all workers that report."""
    if case.evidence is None or not case.backlogs.get(MISSING) or case.lingering:
        return False
    if case.has_unreported_consumers:
        return True
    # Redis shows a worker only while it holds a job. Otherwise it looks like any producer.
    others = case.evidence.clients.active_since(case.now - FRESH) - witnesses
    return bool(others) and (not was_ever_worked or _keeps_losing_jobs(case))


def _keeps_losing_jobs(case: Case) -> bool:
    """Each loss counts only if its job was sent after the one before had been noticed."""
    noticed_at = case.now - case.vanish_timeout
    for _ in range(_TELLING_LOSSES):
        later = replace(case.queued(MISSING), published_after=noticed_at)
        if not (rows := case.repository.read_queued(later, "published_at", 1)):
            return False
        noticed_at = rows[0].missing_since or case.now
    return True

"""Removes history now: what has expired, or given jobs. Counters and statistics keep what it added."""

from collections.abc import Generator, Iterator
from dataclasses import replace

from ...durations import format_duration
from ...lifecycle.fold import removal
from ...lifecycle.rows import STATUSES, Row
from ...settings import Settings
from ...storage import ReportRepository, Repository
from ...text import counted
from ..actions import Result
from ..pruning import PRUNE_BATCH, Pruner, finished_chains, is_expired, prune_expired, rows_over_limit, sweeps
from ..reports.finding import each_page
from .plan import Pace, Plan
from .selection import Selection

_UNFINISHED = "it has not finished; cancel or resolve it, and let its worker drop it"


def plan_delete(repository: Repository, settings: Settings, selection: Selection) -> Plan:
    rows = selection.rows(repository, settings, STATUSES)
    job_ids = [row.job_id for row in rows if not row.is_open]

    def steps(pace: Pace, dry_run: bool) -> Generator[Result, None, None]:
        for page in pace.pages(job_ids, PRUNE_BATCH):
            with repository.transaction([] if dry_run else page):
                chains = list(finished_chains(repository.read_rows(page)))
                if not dry_run:
                    repository.write(removal([row for chain in chains for row in chain]))
            gone = {chain[0].job_id for chain in chains}
            yield from (
                Result(one, "deleted") if one in gone else Result(one, "refused", _UNFINISHED) for one in page
            )

    return Plan(
        action="delete",
        what=str(selection),
        count=len(job_ids),
        refused=[Result(row.job_id, "refused", _UNFINISHED) for row in rows if row.is_open],
        steps=steps,
    )


def plan_prune(repository: ReportRepository, settings: Settings, older_than: float | None) -> Plan:
    """By the settings, or else every finished job whose last change is older than so many seconds."""
    if older_than is not None:
        settings = replace(settings, keep_successes=older_than, keep_failures=older_than)
    now, count, rows = repository.now(), 0, 0
    for chain in _expired(repository, settings, now):
        count, rows = count + 1, rows + len(chain)
    excess = rows_over_limit(repository, settings) - rows

    def steps(pace: Pace, dry_run: bool) -> Generator[Result, None, None]:
        for page in pace.pages((chain[-1] for chain in _expired(repository, settings, now)), PRUNE_BATCH):
            for hidden in {row.hidden for row in page}:
                some = [row for row in page if row.hidden == hidden]
                gone = [r.job_id for r in some] if dry_run else prune_expired(repository, settings, now, some)
                yield from (Result(job_id, "deleted") for job_id in gone)
        pruner = Pruner(repository, settings)
        while excess > 0 and not dry_run and pruner.step(now):
            pass

    successes, others = format_duration(settings.keep_successes), format_duration(settings.keep_failures)
    return Plan(
        action="prune",
        what=f"older than {others}"
        if successes == others
        else f"successes older than {successes}, others {others}",
        count=count,
        steps=steps,
        does_more=excess > 0,
        note=f"The oldest {counted(excess, 'row')} of the rest go too, to meet max_rows."
        if excess > 0
        else None,
    )


def _expired(repository: ReportRepository, settings: Settings, now: int) -> Iterator[list[Row]]:
    """Each chain once: where a sweep meets its last row."""
    for search in sweeps(settings, now).values():
        for page in each_page(repository, search):
            met = {row.id for row in page}
            chains = finished_chains(repository.read_rows({row.job_id for row in page}))
            yield from (
                chain for chain in chains if chain[-1].id in met and is_expired(settings, now, chain[-1])
            )

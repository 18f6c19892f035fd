"""Looks through recent history for what will break a pool's promise."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ...durations import SECOND, format_duration
from ...lifecycle.rollups import DAY, MINUTE, Figures, Subject, percentile
from ...settings import Settings
from ...settings.pool_table import PoolTable
from ...storage import ReportRepository
from ..declarations import read_pools
from ..heartbeats import HEARTBEATS
from .periods import read_figures

REVIEWED_DAYS = 7
#: A longer job holds up deploys, and loses all its work when it is interrupted.
_WORTH_SPLITTING = 300


@dataclass(frozen=True)
class Advice:
    #: `too_slow`, `split` or `mixed_pools`.
    kind: str
    subject: str
    sentence: str


def review(repository: ReportRepository, settings: Settings) -> list[Advice]:
    pools, now = read_pools(repository, settings.pools), repository.now()
    since = (now // DAY - REVIEWED_DAYS) * DAY
    by_actor: defaultdict[Subject, Figures] = defaultdict(Figures)
    for _, subject, figures in read_figures(repository, since, now + MINUTE):
        by_actor[subject].add(figures)
    advice = [
        one
        for subject in sorted(by_actor)
        if subject.actor_name
        for one in _of_actor(subject, by_actor[subject], pools)
    ]

    for beat in HEARTBEATS.read_all(repository).values():
        taken = sorted({pools.pool_of(name).name for name, load in beat.queues.items() if load.consumers})
        if len(taken) > 1 and beat.is_alive(now, settings):
            sentence = f"Workers on {beat.host} mix {', '.join(taken)}, so long jobs can block quick ones."
            sentence += " Run each pool with `qmon work`."
            advice.append(Advice("mixed_pools", beat.host, sentence))
    return list(dict.fromkeys(advice))


def _of_actor(subject: Subject, figures: Figures, pools: PoolTable) -> Iterator[Advice]:
    if (slow := percentile(figures.durations, 0.95)) is None:
        return
    seconds, pool, actor = slow / SECOND, pools.pool_of(subject.queue_name), subject.actor_name
    takes = f"{actor} takes up to {format_duration(float(f'{seconds:.2g}'))} (95th percentile)"
    # Half, since a job at the limit either times out or uses up the wait of the one behind it.
    fits = [one for one in pools.pools.values() if seconds <= min(one.time_limit, one.threshold) / 2]
    better = min(
        (one for one in fits if one.threshold > pool.threshold), key=lambda one: one.threshold, default=None
    )
    if pool not in fits and better is not None:
        yield Advice(
            "too_slow", actor, f"{takes}, which is too slow for {pool.name}; move it to {better.name}."
        )
    if seconds > _WORTH_SPLITTING or (pool not in fits and better is None):
        yield Advice("split", actor, f"{takes}; split it into a batch of short jobs.")

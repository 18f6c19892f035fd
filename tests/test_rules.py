"""The lifecycle rules on their own, over many seeded histories."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from dramatiq_qmon.lifecycle.records import Finished
from dramatiq_qmon.operations.jobs import get_retry_chain
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.testing import InMemoryRepository
from dramatiq_qmon.testing.contract import chain_without_ids
from dramatiq_qmon.testing.histories import at, enqueue, finish, random_history, start


def stored(*batches):
    repository = InMemoryRepository()
    for batch in batches:
        store(repository, batch)
    return repository


def summary(repository):
    return [(row.attempt, row.status, row.dead) for row in get_retry_chain(repository, "job")]


def values(repository):
    return {series: total.value for series, total in repository.read_totals().items() if total.value}


def test_any_order_of_arrival_gives_the_same_chain_and_totals():
    for seed in range(1500):
        random = Random(seed)
        records = random_history("job", random)
        jumbled = random.sample(records * 2, len(records) * 2)
        whole, piecemeal = stored(records), stored(*([record] for record in jumbled))
        assert chain_without_ids(piecemeal, "job") == chain_without_ids(whole, "job"), seed
        differing = values(piecemeal).items() ^ values(whole).items()
        assert {series[0] for series, _ in differing} <= {"inferred_timeouts"}, seed


def test_every_outcome_is_shown_once_and_the_totals_equal_the_rows():
    for seed in range(1500):
        records = random_history("job", Random(seed))
        repository = stored(records)
        chain, totals = get_retry_chain(repository, "job"), Counter()
        for (metric, _, _, label), value in values(repository).items():
            totals[label if metric == "attempts" else metric] += value
        reported = Counter(r.outcome.verdict for r in records if isinstance(r, Finished))
        shown = Counter(row.status for row in chain if not row.inferred)

        for status in "completed", "failed", "timeout", "skipped":
            assert reported[status] == shown[status] == totals[status], seed
        assert (totals["queued"], totals["dead_letters"]) == (
            shown["queued"],
            sum(row.dead for row in chain),
        ), seed
        assert [row.retried_from_id for row in chain] == [None, *(row.id for row in chain)][:-1], seed
        assert len({row.id for row in chain}) == len(chain), seed
        assert all(row.attempt > row.releases and (row.wait_ms or 0) >= 0 for row in chain), seed


def test_a_retry_follows_its_failure_even_if_its_hosts_clock_is_behind():
    failed = finish(start(enqueue("job", 0), 10), 11, "failed", retry=True)
    repository = stored([finish(start(failed.retry, 5), 6), failed])
    assert summary(repository) == [(1, "failed", False), (2, "completed", False)]


def test_a_retry_has_its_true_number_before_the_earlier_records_arrive():
    failed = finish(start(enqueue("job", 0), 1), 2, "failed", retry=True)
    assert summary(stored([start(failed.retry, 3)])) == [(2, "processing", False)]


def test_a_rejection_that_never_reached_the_broker_is_not_dead_and_no_counter_falls():
    sent = enqueue("job", 0)
    repository = stored(
        [finish(start(sent, 1), 2, "failed", rejected=True)], [start(sent, 3, redelivered=True)]
    )
    assert summary(repository) == [(1, "failed", False), (2, "processing", False)]
    assert repository.read_totals()["dead_letters", "default", "work", ""] == (0, 1)


def test_a_release_whose_acknowledgement_was_lost_stays_parked_beside_the_duplicate():
    sent = enqueue("job", 0)
    repository = stored([finish(start(sent, 1), 2, "released"), finish(start(sent, 3), 4)])
    assert [(row.status, row.releases) for row in get_retry_chain(repository, "job")] == [
        ("completed", 0),
        ("queued", 1),
    ]


@pytest.mark.parametrize(
    ("seconds", "label"), [(30, "30"), (30.000001, "60"), (600, "600"), (7200, "7200"), (1e6, "+Inf")]
)
def test_a_bucket_includes_its_upper_bound(seconds, label):
    assert values(stored([start(enqueue("job", 0), seconds)]))["wait", "default", "", label] == 1


def test_a_wait_from_an_unchecked_clock_is_never_published():
    corrected = enqueue("job", 3600)
    started = start(corrected, 3601)
    started.delivery = replace(corrected.delivery, enqueued_at=at(0), ready_at=at(0), clock_checked=False)
    for order in ([corrected], [started]), ([started], [corrected]):
        published = {
            series[3]: total.peak
            for series, total in stored(*order).read_totals().items()
            if series[0] == "wait"
        }
        assert published == {"1": 1, "sum": 1_000_000}

"""The tests that every repository must pass. Subclass one, and provide an empty repository:

class TestMine(RepositoryContract):
    @pytest.fixture
    def repository(self):
        return MyRepository(...)
"""

import dataclasses
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Barrier
from typing import Any

import pytest
from msgspec.structs import replace

from ..durations import SECOND, now
from ..lifecycle import totals
from ..lifecycle.fold import fold, removal
from ..lifecycle.records import Record, deliveries_in
from ..lifecycle.rollups import DAY, HOUR, MINUTE, UNMERGED, decode_figures
from ..lifecycle.rows import DELAYED, READY, STATUSES
from ..operations.jobs import get_retry_chain
from ..operations.rollups import merge_rollups
from ..operations.storing import store
from ..storage import (
    Backlog,
    Changes,
    Condition,
    Details,
    InMemoryRepository,
    Lane,
    Period,
    Queued,
    ReportRepository,
    Repository,
    Search,
    Total,
)
from .histories import BROKER_ID, at, enqueue, finish, random_history, start

ODD_TEXTS = [
    "Job",
    "job",
    "job ",
    "jöb",
    "job😀",
    "null",
    "1",
    "",
    "'; --",
    '%s %(x)s ? \\ "',
    "a\nb",
    "x" * 200,
]


class RepositoryContract:
    """The required contract."""

    @pytest.fixture
    def repository(self) -> Repository:
        raise NotImplementedError("override this fixture to return an empty repository")

    @pytest.fixture
    def peer(self, repository: Repository) -> Repository:
        """The same store as another process has it. Override this if it would be a different object."""
        return repository

    @pytest.fixture(autouse=True)
    def _migrated(self, repository: Repository, peer: Repository) -> Iterator[None]:
        repository.migrate()
        yield
        peer.close()
        repository.close()

    def test_it_starts_empty(self, repository: Repository) -> None:
        assert repository.read_rows(["job"]) == repository.read_rows([]) == repository.read_open_rows() == []
        assert repository.read_details([1]) == repository.read_details([]) == {}
        assert repository.read_notes("kind") == {}
        assert repository.read_totals() == {}
        assert repository.read_backlogs(at(0)) == {}
        assert repository.read_note("kind", "name") is None

    def test_its_clock_is_in_microseconds(self, repository: Repository) -> None:
        assert abs(repository.now() - now()) < 600 * SECOND

    def test_a_row_comes_back_as_it_was_written(self, repository: Repository, peer: Repository) -> None:
        failed = finish(start(enqueue("job", 0), 1, redelivered=True), 2, "failed", retry=True)
        failed.outcome.peak_rss_bytes = failed.run.process_id = 2**63 - 1
        changes = fold([], [failed])
        _write(repository, changes)
        assert sorted(peer.read_rows(["job"]), key=lambda row: row.attempt) == changes.new_rows

    def test_text_stays_exactly_as_it_is(self, repository: Repository) -> None:
        for text in ODD_TEXTS:
            done = finish(start(enqueue(text, 0), 1), 2, "failed")
            done.delivery = replace(done.delivery, actor_name=text, display_name=text, parent_job_id=text)
            done.details = Details(None, False, text, text * 160)
            store(repository, [done])
        for text in ODD_TEXTS:
            [attempt] = get_retry_chain(repository, text)
            assert (
                attempt.job_id == attempt.actor_name == attempt.display_name == attempt.parent_job_id == text
            )
            assert (attempt.exception_message, attempt.traceback) == (text, text * 160)
            assert repository.read_totals()[totals.ATTEMPTS, "default", text, "failed"].value == 1

    def test_a_row_keeps_its_id_from_queued_to_completed(self, repository: Repository) -> None:
        sent = enqueue("job", 0)
        started = start(sent, 1)
        seen = []
        for record in sent, started, finish(started, 3):
            store(repository, [record])
            seen += get_retry_chain(repository, "job")
        assert [attempt.status for attempt in seen] == ["queued", "processing", "completed"]
        assert len({attempt.id for attempt in seen}) == 1
        assert (seen[-1].wait_ms, seen[-1].duration_ms) == (1000, 2000)
        assert repository.read_open_rows() == []

    def test_long_texts_are_replaced_and_removed(self, repository: Repository) -> None:
        for details in Details("[1]", True), Details("😀" * 65536, False, "message", "traceback"), None:
            _write(repository, Changes(details={7: details}))
            assert repository.read_details([7, 8]) == ({7: details} if details else {})

    def test_notes_are_replaced_and_removed(self, repository: Repository) -> None:
        _write(repository, Changes(notes={("a", "x"): "1", ("a", "X"): "2", ("a", ""): "3", ("b", "x"): "4"}))
        _write(repository, Changes(notes={("a", "x"): "5", ("a", ""): None, ("a", "absent"): None}))
        assert repository.read_notes("a") == {"x": "5", "X": "2"}
        assert repository.read_note("b", "x") == "4"

    def test_totals_add_up_and_remember_their_peak(self, repository: Repository) -> None:
        series = ("metric", "queue", "actor", "label")
        for amount, expected in (
            (0, (0, 0)),
            (2**40, (2**40, 2**40)),
            (-3, (2**40 - 3, 2**40)),
            (4, (2**40 + 1,) * 2),
        ):
            changes = Changes()
            changes.amounts[series] += amount
            _write(repository, changes)
            assert repository.read_totals() == {series: Total(*expected)}
            assert repository.read_total(series) == Total(*expected)

    def test_backlogs_count_only_jobs_that_have_not_started(self, repository: Repository) -> None:
        running, done = start(enqueue("running", 0), 1), start(enqueue("done", 0, queue_name="empty"), 1)
        waiting = [enqueue("new", 8), enqueue("old", 3, delay=2), enqueue("due now", 0, delay=10)]
        later = [enqueue("later", 0, delay=60), enqueue("elsewhere", 0, delay=60, queue_name="Default")]
        store(repository, [running, finish(done, 2), *waiting, *later])
        assert repository.read_backlogs(at(10)) == {
            Lane("default", READY, BROKER_ID): Backlog(1, 0, at(8)),
            Lane("default", DELAYED, BROKER_ID): Backlog(2, 1, at(5)),
            Lane("Default", DELAYED, BROKER_ID): Backlog(0, 1, None),
        }
        assert [row.job_id for row in repository.read_running_rows()] == ["running"]

    def test_queued_rows_are_read_and_counted_in_either_order(self, repository: Repository) -> None:
        sent = [enqueue(f"job {second}", second, delay=100 - 2 * second) for second in range(6)]
        sent[1].delivery.broker_id, sent[2].delivery.broker_id = 7, 8
        store(repository, [*sent, enqueue("ready", 0), enqueue("elsewhere", 0, delay=1, queue_name="other")])

        def seconds(by: Any, limit: int, skip: int = 0, **fields: Any) -> list[int]:
            rows = repository.read_queued(
                Queued("default", DELAYED, [BROKER_ID, 7], **fields), by, limit, skip
            )
            return [int(row.job_id[-1]) for row in rows]

        assert (seconds("published_at", 9), seconds("published_at", 2, 1)) == ([0, 1, 3, 4, 5], [1, 3])
        assert (seconds("ready_at", 9), seconds("ready_at", 2, 2)) == ([5, 4, 3, 1, 0], [3, 1])
        assert seconds(
            "ready_at", 9, published_after=at(0), ready_after=at(95), except_ids=[sent[3].delivery.id]
        ) == [4, 1]
        assert [
            repository.count_published("default", DELAYED, [BROKER_ID, 7], at(n)) for n in (-1, 3, 9)
        ] == [0, 3, 5]
        assert repository.count_published("empty", READY, [BROKER_ID], at(9)) == 0
        assert [row.job_id for row in repository.read_open_rows_by_id([sent[2].delivery.id, 1])] == ["job 2"]

    def test_a_transaction_that_fails_frees_its_locks(self, repository: Repository, peer: Repository) -> None:
        with pytest.raises(KeyError), repository.transaction(["job"]):
            raise KeyError
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(store, peer, [enqueue("job", 0)]).result(timeout=60)
        assert len(repository.read_rows(["job"])) == 1

    @pytest.mark.parametrize("slow_ends_first", [True, False])
    def test_a_slow_attempt_reports_to_its_own_row(
        self, repository: Repository, slow_ends_first: bool
    ) -> None:
        sent = enqueue("job", 0)
        slow, again = start(sent, 1), start(sent, 70)
        store(repository, [sent, slow, again])
        first, second = get_retry_chain(repository, "job")
        assert (first.status, first.inferred, first.duration_ms) == ("timeout", True, None)
        assert (second.status, second.attempt, second.retried_from_id) == ("processing", 2, first.id)

        outcomes = [finish(slow, 80, "failed", rejected=True), finish(again, 90 if slow_ends_first else 75)]
        for outcome in outcomes if slow_ends_first else reversed(outcomes):
            store(repository, [outcome])
        late, newer = get_retry_chain(repository, "job")
        assert (late.id, late.status, late.inferred, late.dead) == (first.id, "failed", False, False)
        assert (late.duration_ms, late.exception_message) == (79_000, "failed at 80")
        assert (newer.id, newer.status, newer.exception_class) == (second.id, "completed", None)
        assert _values(repository)[totals.DUPLICATE_RUNS, "default", "work", ""] == 1
        assert (totals.DEAD_LETTERS, "default", "work", "") not in _values(repository)

    def test_an_outcome_restores_its_own_pruned_row(self, repository: Repository) -> None:
        failed = finish(start(enqueue("job", 0), 1), 2, "failed", retry=True)
        assert failed.retry is not None
        slow, again = start(failed.retry, 3), start(failed.retry, 70)
        store(repository, [failed, slow, again, finish(again, 71)])
        waits = {series: value for series, value in _values(repository).items() if series[0] == totals.WAIT}
        _write(
            repository, removal([row for row in repository.read_rows(["job"]) if row.run_id != again.run.id])
        )

        store(repository, [finish(slow, 100, "timeout")])
        restored, other = get_retry_chain(repository, "job")
        assert (restored.attempt, restored.status, restored.duration_ms) == (2, "timeout", 97_000)
        assert (other.attempt, other.status, other.duration_ms) == (3, "completed", 1000)
        assert waits.items() <= _values(repository).items()

    @pytest.mark.parametrize("seed", range(5))
    def test_order_repeats_and_batching_of_records_make_no_difference(
        self, repository: Repository, peer: Repository, seed: int
    ) -> None:
        random = Random(seed)
        jobs = [f"job {number}" for number in range(40)]
        records = [record for job in jobs for record in random_history(job, random)]
        reference = InMemoryRepository()
        store(reference, records)

        jumbled = records + random.sample(records, len(records) // 3)
        random.shuffle(jumbled)

        def store_in_batches(writer: Repository, share: list[Record], size: int) -> None:
            for first in range(0, len(share), size):
                store(writer, share[first : first + size])

        sizes = [random.randint(3, 30) for _ in range(4)]
        with ThreadPoolExecutor(4) as threads:
            list(
                threads.map(
                    store_in_batches, [repository, peer] * 2, [jumbled[n::4] for n in range(4)], sizes
                )
            )

        for job in jobs:
            assert chain_without_ids(repository, job) == chain_without_ids(reference, job)
        assert _values(repository) == _values(reference)
        assert repository.read_backlogs(at(30)) == reference.read_backlogs(at(30))

    def test_a_producer_and_a_worker_can_race_to_create_a_row(
        self, repository: Repository, peer: Repository
    ) -> None:
        sent = [enqueue(f"job {number}", 0) for number in range(30)]
        together = Barrier(2, timeout=60)

        def race(writer: Repository, records: Sequence[Record]) -> None:
            for record in records:
                together.wait()
                store(writer, [record])

        with ThreadPoolExecutor(2) as threads:
            list(threads.map(race, [repository, peer], [sent, [finish(start(one, 1), 2) for one in sent]]))
        rows = repository.read_rows([one.delivery.job_id for one in sent])
        assert [(row.status, row.enqueue_seen) for row in rows] == [("completed", True)] * len(sent)

    def test_it_takes_a_large_batch(self, repository: Repository) -> None:
        jobs = [f"job {number}" for number in range(4000)]
        sent = [enqueue(job, 0) for job in jobs]
        store(repository, sent)
        store(repository, [finish(start(one, 1), 2, "failed") for one in sent])
        rows = repository.read_rows(jobs)
        assert [row.status for row in rows] == ["failed"] * len(jobs)
        assert len(repository.read_details([row.id for row in rows])) == len(jobs)

    def test_it_works_again_after_close_and_another_migrate(self, repository: Repository) -> None:
        store(repository, [enqueue("job", 0)])
        repository.close()
        repository.migrate()
        assert len(repository.read_rows(["job"])) == 1


class ReportRepositoryContract(RepositoryContract):
    """Both contracts."""

    def test_attempts_are_listed_latest_change_first(self, repository: ReportRepository) -> None:
        released = finish(start(enqueue("released", 0), 1), 7, "released")
        hidden = enqueue("hidden", 8)
        hidden.delivery.hidden = True
        ended = [finish(start(enqueue("done", 0), 1), 9), finish(start(enqueue("failed", 1), 2), 3, "failed")]
        store(repository, [*ended, enqueue("queued", 4), start(enqueue("running", 0), 5), released, hidden])

        def listed(limit: int, statuses: Sequence[str] = STATUSES) -> list[str]:
            return [row.job_id for row in repository.search(Search(statuses=statuses, limit=limit))]

        assert listed(limit=10) == ["done", "released", "running", "queued", "failed"]
        assert listed(limit=2) == ["done", "released"]
        assert listed(limit=10, statuses=["queued", "failed"]) == ["released", "queued", "failed"]
        assert listed(limit=10, statuses=["skipped"]) == listed(limit=10, statuses=[]) == []

    @pytest.mark.parametrize("seed", range(2))
    def test_every_search_gives_what_its_definition_gives(
        self, repository: ReportRepository, seed: int
    ) -> None:
        random, jobs = Random(seed), [f"job {number}" for number in range(60)]
        records = [record for job in jobs for record in random_history(job, random)]
        for delivery in deliveries_in(records):
            kind = Random(delivery.job_id).randrange(4)
            delivery.actor_name, delivery.tags = (
                f"actor {kind % 2}",
                [None, "red", "Red\nred%", "b\nred"][kind],
            )
            delivery.parent_job_id = delivery.batch_id = [None, None, "one", "two"][kind]
        store(repository, records)
        rows = repository.read_rows(jobs)
        details = repository.read_details([row.id for row in rows])
        conditions = [
            Condition("actor_name", "among", ["actor 0", "absent"]),
            Condition("queue_name", "among", ["a"]),
            Condition("queue_name", "among", []),
            Condition("parent_job_id", "among", ["one"]),
            Condition("batch_id", "among", ["one", "two"]),
            Condition("error_group", "among", [row.error_group for row in rows if row.error_group][:1]),
            Condition("rejected", "among", [True]),
            Condition("tags", "has_line", ["red"]),
            Condition("tags", "has_line", ["re_", "red%"]),
            Condition("duration_us", "at_least", 3 * SECOND),
            Condition("attempt", "at_most", 2),
        ]
        found = 0
        for _ in range(80):
            search = Search(
                statuses=random.choice([STATUSES, random.sample(STATUSES, 3)]),
                limit=random.choice([3, 500]),
                changed_since=random.choice([0, at(10)]),
                where=random.sample(conditions, random.randrange(3)),
                text=random.choice(["", "", "", "JOB 1", "failed AT 1", "%"]),
                order_by=random.choice(["changed_at", "changed_at", "duration_us", "wait_us"]),
                ascending=random.random() < 0.5,
            )
            if random.random() < 0.5:
                search = dataclasses.replace(search, after=search.position(random.choice(rows)))
            expected = search.best(row for row in rows if search.matches(row, details.get(row.id)))
            assert repository.search(search) == expected, search
            found += len(expected)
        assert found > 100

    def test_job_ids_are_found_by_their_start(self, repository: ReportRepository) -> None:
        hidden = enqueue("job hidden", 0)
        hidden.delivery.hidden = True
        done = [finish(start(enqueue(text, 0), 1), 2, "failed", retry=True) for text in ODD_TEXTS]
        store(repository, [*done, hidden])
        for prefix in "job", "j", "J", "%", "x", "_", "job😀", "absent":
            expected = sorted(text for text in ODD_TEXTS if text.startswith(prefix))
            # MySQL takes a trailing space for none.
            assert {one.strip() for one in repository.read_job_ids(prefix, 9)} == set(
                map(str.strip, expected)
            )
        assert len(repository.read_job_ids("j", 2)) == 2

    def test_hidden_rows_are_found_by_age(self, repository: ReportRepository) -> None:
        ended = [finish(start(enqueue(f"job {second}", 0), 1), second) for second in (2, 3, 4, 5)]
        for record in ended[1:]:
            record.delivery.hidden = True
        store(repository, ended)
        found = repository.search(Search(statuses=["completed"], hidden=True, changed_before=at(5), limit=10))
        assert [row.job_id for row in found] == ["job 4", "job 3"]
        oldest = Search(statuses=["completed"], hidden=True, changed_since=at(4), ascending=True, limit=1)
        assert [row.job_id for row in repository.search(oldest)] == ["job 4"]

    def test_rollups_add_up_however_they_are_batched(self, repository: ReportRepository) -> None:
        for second in 0, 1, 70, 4000:
            store(repository, [finish(start(enqueue(f"job {second}", second), second), second + 2)])
            if second:
                merge_rollups(repository)
        assert repository.read_rollups(UNMERGED, limit=9) == []
        for span, counts in (MINUTE, [2, 1, 1]), (HOUR, [3, 1]), (DAY, [4]):
            found = [
                rollup for rollup in repository.read_rollups(span, limit=9) if rollup.actor_name == "work"
            ]
            assert [decode_figures(rollup.body).outcomes["completed"] for rollup in found] == counts
        hours = repository.read_periods(
            [Period(HOUR, before=at(3600)), Period(MINUTE, since=at(3600))],
            [Condition("host", "among", ["host"])],
        )
        assert sorted(decode_figures(rollup.body).outcomes["completed"] for rollup in hours) == [1, 3]
        [first] = repository.read_rollups(MINUTE, limit=1)
        assert repository.read_rollups_by_id([first.id, 1]) == [first]
        assert (
            len(
                repository.read_rollups(
                    MINUTE, since=first.starts_at + 1, before=at(4000) // MINUTE * MINUTE, limit=9
                )
            )
            == 2
        )


def chain_without_ids(repository: Repository, job_id: str) -> list[dict[str, Any]]:
    """Ids depend on which record came first, so each is replaced by its place in the chain."""
    chain = [attempt.to_json() for attempt in get_retry_chain(repository, job_id)]
    places = {attempt["id"]: place for place, attempt in enumerate(chain)} | {None: None}
    return [a | {"id": places[a["id"]], "retried_from_id": places[a["retried_from_id"]]} for a in chain]


def _write(repository: Repository, changes: Changes) -> None:
    with repository.transaction(["everything"]):
        repository.write(changes)


def _values(repository: Repository) -> dict[totals.Series, int]:
    """Inferred timeouts are left out: they count what was believed on the way."""
    stored = repository.read_totals().items()
    return {
        series: total.value
        for series, total in stored
        if total.value and series[0] != totals.INFERRED_TIMEOUTS
    }

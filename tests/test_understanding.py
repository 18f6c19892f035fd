"""Statistics, error groups, workers and health."""

import json
import math
import re
from random import Random

import pytest

from dramatiq_qmon import Admin
from dramatiq_qmon.operations.rollups import merge_rollups, prune_rollups
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.testing.histories import enqueue

from .support.history import ago, ran
from .support.marks import on_every_database, on_redis
from .support.processes import ROOT
from .support.waiting import wait_for

ERROR = "ValueError", "a.py:1 in f", "no"


def exact(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]


@on_every_database
def test_statistics_over_any_window_agree_with_the_rows(repository):
    random, admin = Random(1), Admin(repository=repository)
    for batch in range(6):
        records = []
        for number in range(300):
            records += ran(
                f"{batch} {number}",
                random.choice([600, 20_000, 5 * 86400]) * random.random(),
                wait=random.lognormvariate(1, 3),
                duration=random.lognormvariate(-3, 1),
                host=random.choice(["web1", "web2"]),
                error=ERROR if random.random() < 0.2 else None,
                actor_name=random.choice(["pay", "mail"]),
                queue_name=random.choice(["interactive", "default", "reports"]),
            )
        store(repository, records)
        # The last batch stays unmerged.
        while batch < 5 and (merge_rollups(repository) | prune_rollups(repository, repository.now(), 10**13)):
            pass
    attempts = admin.jobs(limit=9999).attempts
    names = {
        "queue": lambda one: one.queue_name,
        "pool": lambda one: "interactive" if one.queue_name == "interactive" else "standard",
        "actor": lambda one: one.actor_name,
        "host": lambda one: one.host,
    }
    windows = [("7m", None), ("5h", "70m"), ("4d", "1h"), ("30d", None)]
    for (by, name_of), (since, until) in zip(list(names.items()) * 2, windows + windows[::-1], strict=True):
        stats = admin.stats(by, since=since, until=until)
        assert {line.name for line in stats.groups} == set(map(name_of, attempts))
        for line in [*stats.groups, stats.total]:
            own = [one for one in attempts if line.name in (name_of(one), "all")]
            ended = [one for one in own if stats.since <= one.finished_at < stats.until]
            started = [one for one in own if stats.since <= one.started_at < stats.until]
            assert (line.attempts, line.failures) == (
                len(ended),
                sum(one.status == "failed" for one in ended),
            )
            assert line.per_second == pytest.approx(len(ended) / (stats.until - stats.since).total_seconds())
            assert line.cpu_seconds == pytest.approx(sum(one.cpu_ms for one in ended) / 1000)
            for rank in 50, 95, 99:
                for kind, chosen in ("wait", started), ("duration", ended):
                    truth = exact([getattr(one, f"{kind}_ms") for one in chosen], rank / 100)
                    assert getattr(line, f"{kind}_p{rank}_ms") == pytest.approx(truth, rel=0.05)
            allowed = [
                (one.wait_ms / 1000) / (30 if one.queue_name == "interactive" else 600) for one in started
            ]
            least, most = (sum(share <= bound for share in allowed) / len(allowed) for bound in (0.96, 1.04))
            assert least <= line.within_threshold <= most
    for since in "1h", "1d", "30d":
        points = admin.series(since=since, queue="reports")
        ended = [
            one for one in attempts if one.queue_name == "reports" and one.finished_at >= points[0].start
        ]
        assert (sum(point.attempts for point in points), 20 < len(points) <= 122) == (len(ended), True)


def test_stats_compare_with_the_window_before(repository, qmon):
    store(repository, [record for n in range(10) for record in ran(f"then {n}", 5000, error=ERROR)])
    store(
        repository,
        [record for n in range(30) for record in ran(f"now {n}", 90, error=ERROR if n < 3 else None)],
    )
    [line] = json.loads(qmon("stats", "--json").stdout)["groups"]
    assert (line["failure_rate"], line["previous"]["failure_rate"]) == (0.1, 1)
    assert line["throughput_change"] == pytest.approx(2, abs=0.06)
    assert re.search(r"default +30 +\d+/h +\+20\d% +10% +100% +100%", qmon("stats").stdout)
    assert "Nothing ran" in qmon("stats", "--since", "9d", "--until", "8d").stdout


def test_errors_are_grouped_by_class_and_by_the_applications_own_line(local, qmon):
    app = local()

    def parse(kind, value):
        if kind == "json":
            json.loads(value)
        if kind == "other json":
            json.loads(value)
        raise KeyError(value)

    actor = app.actor(parse, max_retries=0)
    for kind, value in (
        ("json", "{"),
        ("json", "["),
        ("json", "]"),
        ("other json", "{"),
        ("key", 1),
        ("key", 2),
    ):
        last = actor.send(kind, value)
        app.run(last)
    groups = json.loads(qmon("errors", "--json").stdout)
    line = parse.__code__.co_firstlineno
    assert [(group["exception_class"], group["raised_in"], group["count"]) for group in groups] == [
        ("JSONDecodeError", f"tests/test_understanding.py:{line + 2} in parse", 3),
        ("KeyError", f"tests/test_understanding.py:{line + 5} in parse", 2),
        ("JSONDecodeError", f"tests/test_understanding.py:{line + 4} in parse", 1),
    ]
    failures = app.monitor.admin.jobs(error=groups[1]["id"]).attempts
    assert [groups[1][name] for name in ("last_seen", "first_seen")] == [
        one.to_json()["finished_at"] for one in failures
    ]
    assert groups[1]["example"] == failures[0].to_json()
    assert re.search(rf"{groups[1]['id']} +2 +KeyError: 2 *\n.*in parse", qmon("errors").stdout)

    app.monitor.admin.delete(status="failed")
    assert [(group.count, group.example) for group in app.monitor.admin.errors()] == [
        (3, None),
        (2, None),
        (1, None),
    ]


@on_redis
def test_workers_are_shown_with_their_threads_memory_and_jobs(cluster):
    worker = cluster.worker(threads=3)
    job = cluster.send("wait:end")
    cluster.wait_for_chain(job, "processing")
    wait_for(lambda: cluster.monitor.admin.workers()[0].busy_threads)
    [shown] = json.loads(cluster.qmon("workers", "--json").stdout)
    assert (shown["pid"], shown["state"], shown["threads"], shown["busy_threads"]) == (
        worker.pid,
        "alive",
        3,
        1,
    )
    assert (shown["queues"], 20 * 2**20 < shown["rss_bytes"] < 2**30) == (
        ["bulk", "default", "interactive"],
        True,
    )
    assert [one["job_id"] for one in shown["running"]] == [job.message_id]
    assert re.search(r"alive .* 1 of 3 .* MB +scripted \(", cluster.qmon("workers").stdout)
    worker.kill()
    wait_for(lambda: "silent since" in cluster.qmon("workers", env={"QMON_HEARTBEAT_TIMEOUT": "1s"}).stdout)


def test_health_fails_for_each_kind_of_trouble(repository, qmon):
    def troubles(*flags, **env):
        result = qmon("health", "--json", *flags, **env)
        report = json.loads(result.stdout)
        assert result.returncode == (not report["healthy"])
        return {check["check"] for check in report["checks"] if check["level"] == "problem"}

    store(repository, [record for n in range(4) for record in ran(f"job {n}", 5, error=ERROR)])
    assert troubles() == set()
    assert troubles("--broker", "redis://127.0.0.1:1") == {"broker"}
    assert troubles("--database", "sqlite:///absent.db") == {"database"}
    assert troubles("--repository", "examples.file_repository:create", PYTHONPATH=str(ROOT)) == set()
    store(repository, [*ran("fifth", 5, error=ERROR), ran("hangs", 4000)[0], enqueue("late", ago(700))])
    assert troubles(QMON_MAX_ROWS="2") == {"failures", "stuck", "ages", "storage"}
    assert "Run: qmon why default" in qmon("health").stdout

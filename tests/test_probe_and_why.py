"""`qmon probe` and `qmon why`."""

import json
import re
import time
from datetime import datetime

from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.testing.histories import START, enqueue, finish, start

from .support.ages import QUICK, repeating
from .support.marks import on_rabbitmq, on_redis
from .support.processes import BIN
from .support.waiting import wait_for, wait_until_equal

SHORT = {"interactive": {"threshold": 4}}


def probe(cluster, *flags):
    result = cluster.qmon("probe", "--json", "--broker", cluster.server.url, *flags)
    return result.returncode, {one["queue_name"]: one["verdict"] for one in json.loads(result.stdout)}


def why(cluster, *arguments):
    report = json.loads(cluster.qmon("why", "--json", "--broker", cluster.server.url, *arguments).stdout)
    return report["cause"], " ".join(report["sentences"])


def start_worker(cluster, *flags, **options):
    worker = cluster.worker(*flags, **options)
    cluster.wait_until_working()
    return worker


def test_a_probe_passes_through_each_queue_and_stays_out_of_statistics(cluster):
    start_worker(cluster, "--queues", "default", "interactive")
    assert probe(cluster, "--timeout", "3s") == (
        1,
        {"default": "passed", "interactive": "passed", "bulk": "never ran"},
    )
    assert probe(cluster, "default", "--actor", "noop") == (0, {"default": "passed"})
    assert probe(cluster, "interactive", "--actor", "absent") == (1, {"interactive": "never ran"})

    metrics = cluster.inspecting_exporter().scrape()
    # The probe of bulk was given up on long before its threshold, which is no failure of that queue.
    assert [
        metrics("qmon_probe_success", queue_name=name) for name in ("default", "interactive", "bulk")
    ] == [1, 0, None]
    assert 0 <= metrics("qmon_probe_wait_seconds", queue_name="default") < 3
    assert time.time() - 60 < metrics("qmon_probe_timestamp_seconds", queue_name="default") < time.time()
    counted = ["attempts_total", "starts_total", "attempt_wait_seconds_count", "dead_letters_total"]
    assert [metrics(f"qmon_{name}") for name in counted] == [0, 0, 0, 0]
    assert (cluster.listed(), 'actor_name="qmon_probe"' in metrics.text) == ([], False)


def test_a_probe_can_wait_for_a_busy_pool_and_then_shows_whether_pools_are_apart(cluster):
    start_worker(cluster, threads=1, pools=SHORT)
    flags = ["interactive", "--when-busy", "bulk", "--broker", cluster.server.url]
    assert "did not become busy" in cluster.qmon("probe", *flags, "--timeout", "1s").stderr
    waiting = cluster.start(BIN / "qmon", "probe", *flags)
    cluster.wait_for_chain(cluster.send("sleep:2"), "completed")
    assert (waiting.popen.poll(), cluster.repository.read_notes("probe")) == (None, {})
    cluster.send("wait:never", actor=cluster.app.export)
    assert (waiting.popen.wait(40), "failed" in waiting.log) == (1, True)

    cluster.processes[0].kill()
    cluster.pool("interactive")
    cluster.pool("bulk", threads=1)
    cluster.send("wait:never", actor=cluster.app.export)
    assert cluster.qmon("probe", *flags).returncode == 0


@on_rabbitmq
def test_a_probe_repeats_on_a_schedule_also_on_a_priority_queue(cluster):
    start_worker(cluster, broker_options={"max_priority": 5})
    repeater = cluster.start(
        BIN / "qmon", "probe", "default", "--every", "1s", "--json", "--broker", cluster.server.url
    )
    wait_for(lambda: repeater.log.count('"passed"') >= 3, describe=lambda: repeater.log)


def test_why_names_what_holds_the_threads_now_and_afterwards(cluster):
    start_worker(cluster, threads=2, pools=SHORT)
    assert why(cluster, "interactive") == (None, "Nothing is waiting.")
    for job in [cluster.send("wait:gate", actor=cluster.app.urgent) for _ in range(2)]:
        cluster.wait_for_runs(job, 1)
    blocked = cluster.send("ok", actor=cluster.app.urgent)
    cause, words = wait_for(lambda: (found := why(cluster, "interactive"))[0] and found)
    assert cause == "long_jobs"
    assert re.fullmatch(
        r"1 waiting, .* allows 4 s\. 2 of 2 threads have run urgent for \d+ s( to \d+ s)?; move it to bulk\.",
        words,
    )

    then = datetime.now().isoformat()
    cluster.open("gate")
    cluster.wait_for_chain(blocked, "completed")
    cause, words = why(cluster, "interactive", "--at", then)
    assert (cause, "2 of 2 busy threads had run urgent" in words) == ("long_jobs", True)
    assert why(cluster, "interactive", "--at", "1h") == (None, "Nothing was waiting then.")


@on_redis
def test_why_names_a_missing_worker_and_then_a_dead_one(cluster):
    cluster.env |= QUICK
    job = cluster.send("wait:never")
    wait_until_equal(lambda: cluster.monitor.flush() or why(cluster, "default")[0], "no_workers")
    then = datetime.now().isoformat()
    worker = start_worker(cluster)
    cluster.wait_for_chain(job, "processing")
    assert why(cluster, "default", "--at", then)[0] == "no_workers"
    worker.kill()
    start_worker(cluster)
    wait_until_equal(lambda: why(cluster, "default")[0], "dead_worker")
    assert "qmon recover" in cluster.qmon("why", "default").stdout
    assert f"pid {worker.pid}" in why(cluster, "default")[1]


@on_rabbitmq
def test_why_does_not_give_a_lower_bound_as_the_age(cluster):
    cluster.monitor.flush()
    cluster.send("ok", actor=cluster.producer(position=None).scripted)
    report = json.loads(cluster.qmon("why", "default", "--json", "--broker", cluster.server.url).stdout)
    assert report["age_exact"] is False
    assert re.match(
        r"1 waiting, (the oldest for at least \d+ s;|for an unknown time)", report["sentences"][0]
    )


@on_redis
def test_why_names_arrivals_above_capacity(cluster):
    start_worker(cluster, threads=1)
    with repeating(lambda: cluster.send("sleep:0.2"), 0.05):
        cause, words = wait_for(lambda: (found := why(cluster, "default"))[0] and found)
    arrived, started = map(
        float, re.search(r"([\d.]+) a second arrived and ([\d.]+) started", words).groups()
    )
    assert (cause, started <= 5.5 < arrived <= 22) == ("capacity", True)


@on_redis
def test_the_review_names_slow_actors_long_jobs_and_mixed_workers(cluster):
    def ran(actor, queue, seconds):
        began = time.time() - START / 1e6 - 86400
        sent = enqueue(actor, began, queue_name=queue)
        sent.delivery.actor_name = actor
        return finish(start(sent, began), began + seconds)

    store(
        cluster.repository,
        [ran("mail", "interactive", 1), ran("invoice", "interactive", 25), ran("reindex", "bulk", 400)],
    )
    cluster.pool("standard")
    cluster.wait_until_working()
    advice = json.loads(cluster.qmon("why", "--json").stdout)
    assert [(one["kind"], one["subject"]) for one in advice] == [
        ("split", "reindex"),
        ("too_slow", "invoice"),
    ]
    assert advice[1]["sentence"].endswith("too slow for interactive; move it to standard.")
    cluster.worker()
    wait_for(lambda: "mix bulk, interactive, standard" in cluster.qmon("why").stdout)


@on_redis
def test_why_tells_a_shared_worker_from_a_pool_that_is_down(cluster):
    shared = start_worker(cluster, threads=1, pools=SHORT)
    cluster.wait_for_runs(cluster.send("wait:never", actor=cluster.app.export), 1)
    cluster.send("ok", actor=cluster.app.urgent)
    wait_for(lambda: "had run export" in why(cluster, "interactive", "--at", "1s")[1])
    shared.kill()

    cluster.env |= QUICK
    cluster.pool("standard", threads=1)
    wait_for(
        lambda: "no worker of its own. Start one: qmon work interactive" in why(cluster, "interactive")[1]
    )

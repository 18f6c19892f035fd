"""From real workers, through two exporters, Prometheus and Alertmanager, to a webhook."""

import json
import math
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from .support.ages import repeating
from .support.marks import on_postgres, on_redis, required_programs
from .support.monitoring import Alertmanager, Prometheus, Webhook, tool
from .support.processes import ROOT
from .support.waiting import wait_for, wait_until_equal

THRESHOLD = 12
LATE = "QmonQueueLate", "interactive"

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def stack(cluster):
    cluster.producer(pools={"interactive": {"threshold": THRESHOLD}}).monitor.flush()
    exporters = [cluster.inspecting_exporter() for _ in range(2)]
    with required_programs(), ExitStack() as running:
        webhook = running.enter_context(Webhook())
        prometheus = running.enter_context(
            Prometheus(running.enter_context(Alertmanager(webhook)), exporters)
        )
        wait_until_equal(lambda: prometheus.query("sum(qmon_source_up)"), [({}, 4)])
        yield SimpleNamespace(exporters=exporters, webhook=webhook, prometheus=prometheus)


def let_rules_run(stack, seconds):
    """Until rules have been evaluated on that much more time."""
    until = time.time() + seconds
    latest = "max(timestamp(queue:qmon_threshold_seconds:min))"
    wait_for(lambda: any(value > until for _, value in stack.prometheus.query(latest)), timeout=seconds + 40)


def restart(server, stack):
    server.stop()
    wait_until_equal(lambda: stack.prometheus.query('max(qmon_source_up{source="database"})'), [({}, 0)])
    let_rules_run(stack, 10)
    server.start()


@on_postgres
def test_only_a_broken_promise_pages_and_only_its_end_resolves(cluster, stack, postgres):
    def start_worker(number):
        return cluster.worker("--queues", "interactive", threads=1, journal_dir=f"journal{number}")

    def urgent(step, count=1):
        return [cluster.send(step, actor=cluster.app.urgent) for _ in range(count)]

    def block_every_worker(gate):
        # Each worker prefetches one more, so five leave no thread free.
        urgent(f"wait:{gate}", 5)
        wait_until_equal(
            lambda: stack.exporters[0].value("qmon_queue_threads", queue_name="interactive", state="busy"), 3
        )

    workers = [start_worker(number) for number in range(3)]
    cluster.worker("--queues", "bulk", threads=1)
    for _ in range(10):
        cluster.send("wait:never", actor=cluster.app.export)

    with repeating(lambda: urgent("sleep:0.1"), 0.2):
        for number in range(3):
            workers[number].stop()
            workers[number] = start_worker(number + 3)
        block_every_worker("purged")
        urgent("ok", 30)
        cluster.purge("interactive")
        cluster.open("purged")
        restart(postgres, stack)
        let_rules_run(stack, 20)
    assert stack.webhook.notifications == []
    assert stack.exporters[0].age("bulk") > THRESHOLD

    crossing = time.time() + THRESHOLD
    block_every_worker("incident")
    wait_for(lambda: stack.webhook.notifications, timeout=THRESHOLD + 40)
    [page] = stack.webhook.notifications
    print(f"paged {page['at'] - crossing:.1f} s after the crossing")
    assert 0 < page["at"] - crossing < 30
    [alert] = page["alerts"]
    assert alert["annotations"]["description"].endswith(f"Threshold: {THRESHOLD}s.")

    restart(postgres, stack)
    let_rules_run(stack, 15)
    assert stack.webhook.received() == [("firing", *LATE)]
    cluster.open("incident")
    wait_until_equal(stack.webhook.received, [("firing", *LATE), ("resolved", *LATE)])
    assert stack.webhook.received("/ticket") == []


@on_redis
def test_promtool_accepts_the_metrics_and_every_dashboard_query_has_data(cluster, stack):
    def load():
        cluster.send("sleep:0.02", actor=cluster.app.urgent)
        cluster.send("fail:once", "ok")

    def fill(expression):
        values = {
            "$job": "dramatiq-qmon",
            "$pool": ".+",
            "$queue": "(bulk|default|interactive)",
            "$actor": ".*",
        }
        for name, value in (values | {"$__rate_interval": "20s", "$__range": "1h"}).items():
            expression = expression.replace(name, value)
        return expression

    def without_data():
        answers = {key: stack.prometheus.query(expression) for key, expression in queries.items()}
        return [key for key, answer in answers.items() if all(math.isnan(value) for _, value in answer)]

    dashboard = json.loads((ROOT / "grafana/dramatiq-qmon.json").read_text())
    queries = {
        (panel["title"], target["legendFormat"]): fill(target["expr"])
        for panel in dashboard["panels"]
        for target in panel.get("targets", [])
    }
    cluster.worker("--queues", "default", "interactive")
    for _ in range(7):
        cluster.send("ok", actor=cluster.app.export)
    with repeating(load, 0.2):
        assert cluster.qmon("probe", "interactive", "--broker", cluster.server.url).returncode == 0
        wait_until_equal(without_data, [])
        # Two exporters report these seven, and no panel doubles them.
        by_state = queries["Jobs by state", "{{state}}"]
        wait_for(
            lambda: any(
                one == {"state": "waiting"} and 7 <= jobs < 14
                for one, jobs in stack.prometheus.query(by_state)
            )
        )
        in_time = stack.prometheus.query(queries["Started within threshold", "{{queue_name}}"])
        assert ({"queue_name": "interactive"}, pytest.approx(1)) in in_time

    for variable in dashboard["templating"]["list"][1:]:
        selector, label = (
            fill(variable["query"]).removeprefix("label_values(").removesuffix(")").rsplit(", ", 1)
        )
        assert stack.prometheus.api(f"label/{label}/values", **{"match[]": selector})
    assert {
        rule["health"] for group in stack.prometheus.api("rules")["groups"] for rule in group["rules"]
    } <= {"ok", "unknown"}
    result = tool("promtool", "check", "metrics", input=stack.exporters[0].scrape().text)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")

"""`qmon demo`, on a faster time scale than its default."""

import json
import re
import shlex
from functools import partial

import pytest

from dramatiq_qmon.durations import parse_duration

from .support.marks import on_redis
from .support.processes import BIN, Metrics, fetch, run
from .support.waiting import wait_for


def check_story(printed):
    assert re.search(r"interactive .* late .* 6 of 6", printed)
    assert re.search(r"1 +failed.*card \*\*\* *\n +2 +failed.*\n +3 +completed", printed)
    ending = re.findall(r"(?:One shared pool|Three pools) .* ([\d.]+ m?s) +(\d+) of 12", printed)
    (shared_worst, shared_late), (pooled_worst, pooled_late) = ending
    assert (int(shared_late) > 0, int(pooled_late)) == (True, 0)
    assert parse_duration(pooled_worst) < 1 < parse_duration(shared_worst)


def test_it_needs_no_server_and_ignores_the_shells_settings(tmp_path):
    result = run(
        BIN / "qmon",
        "demo",
        "--speed",
        "30",
        env={"QMON_DATABASE_URL": "sqlite:///real.db", "QMON_ENABLED": "no"},
    )
    assert (result.returncode, result.stderr) == (0, "")
    check_story(result.stdout)
    assert list(tmp_path.iterdir()) == []


def test_on_a_real_broker_it_stays_up_to_explore_and_leaves_other_queues_alone(cluster):
    cluster.send("ok", actor=cluster.app.urgent)
    demo = cluster.start(
        BIN / "qmon",
        "demo",
        "--speed",
        "30",
        "--keep-running",
        "--broker",
        cluster.server.url,
        env={"PYTHONUNBUFFERED": "1"},
    )
    command, address = demo.wait_for_log(r"(.+ jobs --config .+)\s+curl (\S+)").groups()
    check_story(demo.log)
    assert Metrics(fetch(address))("qmon_attempts_total", actor_name="reset_password") >= 24
    assert len(json.loads(run(*shlex.split(command), "--json").stdout)) >= 40

    link = re.search(r"Dashboard: (\S+)/\?token=([\w-]+)", demo.log)
    api = partial(fetch, Authorization=f"Bearer {link[2]}")
    wait_for(lambda: json.loads(api(f"{link[1]}/api/jobs?actor=send_receipt&status=completed"))["attempts"])
    assert "ConnectionError" in api(f"{link[1]}/errors")

    assert demo.stop() == 0
    assert cluster.server.depth("interactive") == 1
    with pytest.raises(OSError, match="refused"):
        fetch(address)


@on_redis
@pytest.mark.parametrize(
    "url", ["redis://:hunter2@127.0.0.1:1", "amqp://me:hunter2@127.0.0.1:1", "sqs://hunter2"]
)
def test_a_broker_that_cannot_be_used_gets_one_line(cluster, url):
    result = cluster.qmon("demo", "--broker", url)
    assert (result.returncode, result.stderr.count("\n"), "hunter2" in result.stderr) == (2, 1, False)

"""The REST API, on `qmon web`."""

import html
import json
import re
from datetime import UTC, datetime

import httpx
import pytest
from starlette.testclient import TestClient

from dramatiq_qmon import Admin
from dramatiq_qmon.durations import SECOND, now
from dramatiq_qmon.ids import format_id
from dramatiq_qmon.lifecycle.records import Silenced
from dramatiq_qmon.operations.actions import Action, log_action
from dramatiq_qmon.operations.heartbeats import HEARTBEATS, Heartbeat, QueueLoad
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.testing.histories import enqueue, start
from dramatiq_qmon.web import create_app

from .support.history import ago, ran
from .support.marks import on_postgres, on_redis
from .support.processes import BIN, run
from .support.waiting import wait_until_equal

ERROR = "ValueError", "a.py:1 in f", "no"


@pytest.fixture
def client(repository):
    store(
        repository,
        [record for n in range(5) for record in ran(f"a/{n}", 50 - n, error=ERROR if n % 2 else None)],
    )
    store(repository, [ran("hangs", 4000)[0], enqueue("late", ago(700))])
    return TestClient(
        create_app(Admin(repository=repository), token="t"), headers={"Authorization": "Bearer t"}
    )


def test_a_job_id_may_end_like_a_route(client, repository):
    store(repository, [*ran("import", 9), *ran("import/chain", 8)])
    assert client.get("/api/jobs/import%2Fchain").json()["job_id"] == "import/chain"
    assert [one["job_id"] for one in client.get("/api/jobs/import/chain").json()] == ["import"]


def test_a_past_moment_of_an_unused_queue_is_explained_beside_a_run_that_fell_silent(client, repository):
    started = start(enqueue("lost", ago(200), queue_name="bulk"), ago(190))
    seen_at = repository.now() - 180 * 10**6
    store(repository, [started, Silenced("lost", started.run.id, seen_at)])
    beat = Heartbeat("host", 1, seen_at, seen_at, 0, {"interactive": QueueLoad()}, [])
    HEARTBEATS.write(repository, beat, format_id(started.run.process_id))
    answer = client.get("/api/queues/interactive/why?at=100s").json()
    assert answer["sentences"] == ["Nothing was waiting then."]


def test_a_wait_too_short_to_explain_is_not_called_nothing(client, repository):
    store(repository, [sent := enqueue("fresh", ago(100), queue_name="mail")])
    at = datetime.fromtimestamp(sent.delivery.ready_at / 1e6 + 0.5).isoformat()
    answer = client.get("/api/queues/mail/why", params={"at": at}).json()
    assert answer["sentences"] == ["1 waiting, for under a second."]


def test_it_answers_as_the_commands_do(client, qmon):
    for path, command in ("jobs/a%2F1/chain", ["chain", "a/1"]), ("errors", ["errors"]), ("review", ["why"]):
        assert client.get(f"/api/{path}").json() == json.loads(qmon(*command, "--json").stdout)
    exported = client.get("/api/export?status=failed").text
    assert exported.splitlines() == qmon("export", "--status", "failed").stdout.splitlines()
    first = client.get("/api/jobs?status=failed&status=completed&limit=3").json()
    rest = client.get(
        "/api/jobs", params={"status": "failed,completed", "cursor": first["next_cursor"]}
    ).json()
    assert [one["job_id"] for one in first["attempts"] + rest["attempts"]] == [
        f"a/{n}" for n in (4, 3, 2, 1, 0)
    ]
    assert rest["next_cursor"] is None
    assert client.get("/api/stats?by=host").json()["groups"][0]["failure_rate"] == 0.4
    assert [job["job_id"] for job in client.get("/api/stuck").json()] == ["hangs"]
    assert (client.get("/api/queues").json()[0]["verdict"], client.get("/api/health").json()["healthy"]) == (
        "late",
        False,
    )


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("jobs?limit=1001", None, 422, "limit"),
        ("jobs?staus=failed", None, 422, "staus"),
        ("jobs?status=faild", None, 422, "status"),
        ("jobs?cursor=x", None, 422, "cursor"),
        ("stats?since=soon", None, 422, "since"),
        ("export?format=xls", None, 422, "format"),
        ("jobs/absent/chain", None, 404, None),
        ("delete", {"filter": {"actr": ["work"]}}, 422, "filter.actr"),
        ("delete", {"filter": {"actor": [], "status": ["failed"]}}, 422, "actor"),
        ("delete", {"filter": {"actor": ["work"]}, "at_most": 4}, 409, None),
        ("delete", {}, 409, None),
        ("delete", {"job_ids": ["han"]}, 404, None),
        ("delete?dry_run=true", {"job_ids": ["a/1"]}, 422, "dry_run"),
        ("stuck?queue=other", None, 422, "queue"),
        ("stuck/resolve", {"job_ids": []}, 422, "job_ids"),
        ("jobs/late/cancel", {"dry_run": "perhaps"}, 422, "dry_run"),
        ("delete", {"job_ids": ["x" * 3_000_000]}, 413, None),
    ],
)
def test_a_mistake_names_its_field_and_changes_nothing(client, path, body, status, field):
    answer = client.request("GET" if body is None else "POST", f"/api/{path}", json=body)
    assert (answer.status_code, answer.json()["field"]) == (status, field)
    assert client.get("/api/actions").json() == []


def test_a_confirmation_never_comes_to_mean_other_jobs(client, repository):
    def confirm(path):
        page = client.post(f"/repair/{path}").text
        form = page[page.index('<form class="card dialog"') :]
        target = html.unescape(re.search(r'action="([^"]+)"', form)[1])
        return lambda: client.post(target, data=dict(re.findall(r'name="(\w+)" value="([^"]*)"', form)))

    resolve, delete = confirm("resolve/confirm"), confirm("delete/confirm?status=failed&since=1h&until=10s")
    client.post("/api/stuck/resolve", json={})
    client.delete("/api/jobs/a%2F1")
    store(repository, [ran("also hangs", 4000)[0], *ran("too new", 9.9, error=ERROR)])
    wait_until_equal(lambda: len(client.get("/api/jobs?status=failed&until=10s").json()["attempts"]), 2)
    assert "no longer the jobs that you confirmed" in resolve().text
    delete()
    wait_until_equal(
        lambda: [one["job_id"] for one in client.get("/api/actions/3").json()["results"]], ["a/3"]
    )
    assert client.request("DELETE", "/api/jobs/too new", json={"dry_run": True}).json()["counts"] == {
        "deleted": 1
    }
    assert [client.get(f"/{path}").status_code for path in ("jobs/too new", "jobs?queeu=x")] == [200, 422]


def test_a_repair_whose_process_died_does_not_stay_running(client, repository, monkeypatch):
    log_action(repository, Action(at=datetime.now(UTC), who="ada", action="replay", what="all", total=9))
    assert client.get("/api/actions/1").json()["state"] == "running"
    monkeypatch.setattr(repository, "now", lambda: now() + 30 * SECOND)
    assert "so it can be run again" in client.get("/actions/1").text


@on_redis
def test_the_server_prints_ready_links_repairs_and_says_when_a_source_is_down(cluster):
    proxy = cluster.proxy()
    web = cluster.web("--broker", proxy.url)
    full, reading = re.findall(r"token=(\S+)", web.wait_for_log(r"(?s).*Read-only: \S+\n")[0])
    cluster.worker()
    broken, later = cluster.send("fail:no", "ok", max_retries=0), cluster.send("ok", delay=600_000)
    wait_until_equal(cluster.dead_letters, 1)
    cluster.wait_for_chain(broken, "failed")
    with httpx.Client(
        base_url=f"{web.url}/api", headers={"Authorization": f"Bearer {full}"}, timeout=60, trust_env=False
    ) as api:
        assert api.post("/replay", json={}, headers={"Authorization": f"Bearer {reading}"}).status_code == 403
        assert api.post("/replay", json={"filter": {"dead": True}}).json()["counts"] == {"replayed": 1}
        assert api.post(f"/jobs/{later.message_id}/cancel").json()["counts"] == {"cancelled": 1}
        assert api.post("/probe", json={"queues": ["default"]}).json()[0]["verdict"] == "passed"
        cluster.wait_for_chain(broken, "failed", "completed")
        proxy.close()
        assert api.post("/recover", json={}).status_code == 503
    assert web.stop() in (0, -15)
    assert web.log.count(full) == 1


def test_a_database_that_cannot_be_used_is_explained_and_never_reads_as_all_clear(tmp_path):
    page = TestClient(create_app(Admin(database="sqlite:///absent.db"), authorize=lambda request: True))
    assert "Cannot tell how long jobs wait" in page.get("/").text
    for path in "/jobs", "/errors", "/workers", "/api/jobs", "/queues/default":
        assert (page.get(path).status_code, "qmon migrate" in page.get(path).text) == (503, True), path
    assert "Something needs attention" in page.get("/health").text
    assert not (tmp_path / "absent.db").exists()


@on_redis
@on_postgres
def test_schemathesis_finds_no_server_error(cluster):
    store(cluster.repository, [*ran("a", 5, error=ERROR), *ran("b", 5)])
    web = cluster.web("--broker", cluster.server.url, env={"QMON_WEB_TOKEN": "chosen-token"})
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = [
        "--checks",
        checks,
        "--max-examples",
        12,
        "--seed",
        1,
        "--phases",
        "examples,fuzzing",
        "--generation-database",
        "none",
    ]
    # A probe waits for a worker, and there is none.
    options += [
        "--exclude-path",
        "/api/probe",
        "--suppress-health-check",
        "all",
        "--header",
        "Authorization: Bearer chosen-token",
    ]
    result = run(BIN / "schemathesis", "run", f"{web.url}/api/openapi.json", *options, timeout=170)
    assert result.returncode == 0, result.stdout + web.log
    assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 150
    assert ("chosen-token" in web.log, "Traceback" in web.log) == (False, False)

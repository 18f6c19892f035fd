"""The applications in `examples/`, started as their docstrings say."""

import sys

import httpx
import pytest

from .support.marks import on_redis
from .support.processes import BIN, ROOT
from .support.servers import free_port
from .support.waiting import wait_for

pytestmark = on_redis


@pytest.fixture
def site(cluster):
    """A client of a server that is yet to be started."""
    cluster.env["QMON_BROKER_URL"] = cluster.server.url
    with httpx.Client(base_url=f"http://127.0.0.1:{free_port()}", trust_env=False, timeout=40) as client:
        yield client


def reset_a_password(cluster, site):
    def sent():
        try:
            return site.post("/customers/7/reset")
        except httpx.ConnectError:
            return None

    job_id = wait_for(sent).json()["job_id"]
    cluster.wait_for_chain(job_id, "completed")
    return job_id


def test_the_plain_application(cluster, site):
    cluster.start(BIN / "dramatiq", "shop", "--processes", 1)
    cluster.start(sys.executable, "-m", "shop")
    cluster.monitor.flush()
    wait_for(lambda: cluster.monitor.admin.jobs(actor="reset_password", status="completed").attempts)
    wait_for(
        lambda: [group.exception_class for group in cluster.monitor.admin.errors()] == ["ConnectionError"]
    )


def test_the_fastapi_application(cluster, site):
    cluster.start(BIN / "dramatiq", "fastapi_app", "--processes", 1)
    cluster.start(
        BIN / "uvicorn", "fastapi_app:app", "--port", site.base_url.port, env={"QMON_WEB_TOKEN": "t"}
    )
    job_id = reset_a_password(cluster, site)
    assert site.get("/jobs/jobs").status_code == 401
    assert job_id in site.get("/jobs/jobs?token=t", follow_redirects=True).text


def test_the_django_project(cluster, site):
    cluster.env["PYTHONPATH"] = f"{ROOT}/examples/django_site:{cluster.env['PYTHONPATH']}"
    cluster.env |= {"DJANGO_SETTINGS_MODULE": "settings", "DJANGO_SUPERUSER_PASSWORD": "hunter2"}
    cluster.env["REDIS_URL"] = cluster.env.pop("QMON_BROKER_URL")
    django = sys.executable, "-m", "django"
    for command in (
        ["migrate"],
        ["createsuperuser", "--no-input", "--username", "root", "--email", "root@localhost"],
    ):
        assert (step := cluster.start(*django, *command)).popen.wait() == 0, step.log
    cluster.start(*django, "rundramatiq", "--processes", 1)
    cluster.start(*django, "runserver", "--noreload", site.base_url.port)
    job_id = reset_a_password(cluster, site)
    assert (cluster.chain(job_id)[0].tags, site.get("/jobs/").status_code) == (["mail"], 403)
    site.get("/admin/login/")
    site.post(
        "/admin/login/",
        data={"username": "root", "password": "hunter2", "csrfmiddlewaretoken": site.cookies["csrftoken"]},
    )
    assert job_id in site.get("/jobs/jobs").text
    assert site.get("/static/admin/css/base.css").status_code == 200
    assert site.post("/jobs/api/probe", json={}).status_code == 200
    assert site.delete(f"/jobs/api/jobs/{job_id}").json()["counts"] == {"deleted": 1}
    assert cluster.monitor.admin.actions()[0].who == "root"

"""The README's lines, on a wheel that is installed in a new environment outside the checkout."""

import json
import os
import re
import shutil
import sys
import time

import pytest

from .support.processes import ROOT, Exporter, run
from .support.servers import free_port
from .support.waiting import wait_for

README = (ROOT / "README.md").read_text()
MORE_ACTORS = """
import pathlib, time

@dramatiq.actor(min_backoff=50)
def flaky():
    with open("tries", "a") as tries:
        tries.write("x")
    if len(pathlib.Path("tries").read_text()) < 3:
        raise ConnectionError("not yet")

@dramatiq.actor
def export():
    time.sleep(600)
"""

pytestmark = pytest.mark.timeout(600)


def block(marker):
    return next(text for text in re.findall(r"```\w+\n(.*?)```", README, re.DOTALL) if marker in text)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, folder / "source", ignore=ignored)

    def succeed(*command):
        result = run(*command, cwd=folder, timeout=500)
        assert result.returncode == 0, result.stdout + result.stderr

    succeed(sys.executable, "-m", "build", "--outdir", "dist", "source")
    succeed(sys.executable, "-m", "venv", "venv")
    [wheel] = folder.glob("dist/*.whl")
    succeed("venv/bin/pip", "install", "--no-compile", f"{wheel}[redis,rabbitmq]")
    shutil.rmtree(folder / "source")
    return folder / "venv"


def test_the_wheel_holds_every_source_file(installed):
    [packages] = installed.glob("lib/*/site-packages")
    for source in ROOT / "dramatiq_qmon", ROOT / "exporter/qmon_exporter":
        expected = {path.relative_to(source.parent) for path in source.rglob("*.*") if path.suffix != ".pyc"}
        assert [path for path in expected if not (packages / path).exists()] == []


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [(["web"], "web"), (["top"], "tui"), (["age", "--database", "postgres://db/app"], "postgres")],
)
def test_a_missing_extra_gives_its_install_line(installed, arguments, extra):
    result = run(installed / "bin/qmon", *arguments, env={"PYTHONPATH": ""})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"pip install 'dramatiq-qmon[{extra}]'" in result.stderr


def test_the_readme_gives_three_linked_rows_and_the_age_of_prefetched_jobs(installed, cluster):
    tasks = block("# tasks.py").replace("redis://localhost:6379/0", cluster.server.url)
    if not cluster.on_redis:
        tasks = tasks.replace("brokers.redis", "brokers.rabbitmq").replace("RedisBroker", "RabbitmqBroker")
    (cluster.folder / "tasks.py").write_text(tasks + MORE_ACTORS)
    lines = block("dramatiq tasks").replace("redis://localhost:6379/0", cluster.server.url).splitlines()
    variable, work, export, send, jobs, age = (line.partition("&")[0] for line in lines)
    cluster.env = {"PATH": f"{installed}/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    cluster.env.update([variable.split()[1].split("=", 1)])

    def shell(line):
        result = run("sh", "-c", line, env=cluster.env)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    cluster.start("sh", "-c", f"{work} --processes 1 --threads 2")
    exporter = cluster.start("sh", "-c", f"{export} --listen 127.0.0.1:{free_port()}", kind=Exporter)
    shell(send)
    wait_for(lambda: re.search("reset_password +interactive +completed", shell(jobs)))
    assert re.search("interactive +0 s +30 s +healthy", shell(age))

    job_id = shell('python -c "import tasks; print(tasks.flaky.send().message_id)"')
    cluster.wait_for_chain(job_id, "failed", "failed", "completed")
    rows = json.loads(shell(f"qmon chain {job_id} --json"))
    assert [row["retried_from_id"] for row in rows] == [None, rows[0]["id"], rows[1]["id"]]

    shell('python -c "import tasks; tasks.export.send(); tasks.export.send()"')
    wait_for(lambda: exporter.value("qmon_queue_jobs", state="running") == 2)
    earliest = time.time()
    shell(send)
    latest = time.time()
    wait_for(lambda: exporter.age("interactive") > 3)
    assert cluster.server.depth("interactive") == 0
    assert time.time() - latest - 1 <= exporter.age("interactive") <= time.time() - earliest

"""`qmon age`, `jobs`, `chain` and `migrate`, run as users run them."""

import json
import re
import time
from dataclasses import fields
from datetime import datetime, timedelta
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from dramatiq_qmon import Attempt
from dramatiq_qmon.cli.main import app
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.testing.histories import START, enqueue

from .support.marks import on_every_database
from .support.processes import ROOT


def waiting_for(seconds, queue):
    return enqueue(f"{queue} job", time.time() - START / 1e6 - seconds, queue_name=queue)


def test_age_judges_each_queue_by_its_own_threshold(qmon, repository):
    store(repository, [waiting_for(360, "bulk")])
    healthy = qmon("age")
    assert healthy.returncode == 0
    assert re.search(r"bulk +bulk +6 min( \d+ s)? +2 h +healthy +1 +no workers", healthy.stdout)

    store(repository, [waiting_for(360, "interactive")])
    assert re.search(r"interactive +interactive +6 min( \d+ s)? +30 s +late", qmon("age").stdout)
    late = qmon("age", "--json")
    assert late.returncode == 1
    queues = json.loads(late.stdout)
    assert [(q["queue_name"], q["threshold_seconds"], q["verdict"]) for q in queues] == [
        ("interactive", 30, "late"),
        ("bulk", 7200, "healthy"),
    ]
    assert 360 <= queues[0]["age_seconds"] < 500


@on_every_database
def test_jobs_and_chain_print_the_same_attempts_as_python_gives(qmon, local):
    app = local()
    job = app.scripted.send("job", ["fail:one", "fail:two", "ok"])
    chain = app.run(job)
    printed = json.loads(qmon("chain", job.message_id, "--json").stdout)
    assert printed == [attempt.to_json() for attempt in chain]
    assert list(printed[0]) == [field.name for field in fields(Attempt)]
    assert datetime.fromisoformat(printed[0]["started_at"]).utcoffset() == timedelta(0)

    assert json.loads(qmon("jobs", "--json").stdout) == printed[::-1]
    assert json.loads(qmon("jobs", "--json", "--status", "failed", "--limit", "1").stdout) == [printed[1]]
    assert json.loads(qmon("jobs", "--json", "--status", "queued,timeout").stdout) == []
    assert [job.message_id in line for line in qmon("jobs").stdout.splitlines()] == [False, True, True, True]
    assert re.search(
        r"1 +failed.*one *\n +2 +failed.*two *\n +3 +completed", qmon("chain", job.message_id).stdout
    )


def test_text_from_jobs_cannot_drive_the_terminal(qmon, local):
    app = local()
    hostile = "\x1b[2J[red]:smile:\x07\u202e"
    message = app.scripted.message_with_options(
        args=("job", [f"fail:{hostile}"]), display_name=hostile, max_retries=0
    )
    app.run(app.broker.enqueue(message.copy(message_id=f"id{hostile}")))
    for arguments in ["jobs"], ["chain", f"id{hostile}"]:
        printed = qmon(*arguments).stdout
        assert r"\x1b[2J[red]:smile:\x07\u202e" in printed
        assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["jobs", "--status", "faild"], "did you mean 'failed'?"),
        (["jobs", "--limit", "0"], "--limit"),
        (["chain", "absent"], "no job has the id 'absent'"),
        (["chain"], "JOB_ID"),
        (["jobs", "--since", "yesterday"], "--since: write 20m"),
        (["jobs", "--since", "1h", "--until", "2h"], "--until: it must be later"),
        (["jobs", "--pool", "bulks"], "did you mean 'bulk'?"),
        (["jobs", "--min-duration", "long"], "--min-duration"),
        (["jobs", "--cursor", "next"], "--cursor"),
        (["stats", "--by", "actor", "--host", "web1"], "not by both"),
        (["export", "-o", "absent/jobs.csv"], "cannot write absent/jobs.csv"),
        (["cancel", "--yes"], "give job ids or a filter"),
        (["cancel", "--yes", "--actor", ""], "--actor: it is empty"),
        (["cancel", "--yes", "--actor", "a", "--rate", "0"], "--rate"),
        (["replay", "--dead"], "set QMON_BROKER_URL"),
        (["recover", "--broker", "redis://:hunter2@127.0.0.1:1"], "cannot use redis at"),
        (["replay", "--dead", "--app", "json"], "json sets no broker"),
        (["replay", "--dead", "--app", "tests.support.worker"], "KeyError('TEST_APPLICATION') at"),
        (["top"], "needs a terminal"),
        (
            ["errors", "--repository", "examples.file_repository:create"],
            "does not implement ReportRepository",
        ),
        (["agee"], "'age'"),
        (["age", "--broker", "reddis://:hunter2@127.0.0.1:1"], "did you mean 'redis'?"),
        (
            ["age", "--broker", "redis://:hunter2@127.0.0.1:x"],
            "broker_url (from a flag): the URL is malformed",
        ),
        (["age", "--broker", "amqp://me:hunter2@127.0.0.1:1/?bad=1"], "the URL is malformed"),
        (["age", "--database", "sqlite:///typo.db"], "typo.db: the file does not exist"),
        (["age", "--database", "postgresql://me:hunter2@127.0.0.1:1/app"], "postgresql://127.0.0.1:1/app"),
        (["age", "--database", "mysql://me:hunter2@127.0.0.1:1/app"], "mysql://127.0.0.1:1/app"),
        (["age", "--config", "absent.toml"], "cannot read the settings file absent.toml"),
        (["age", "--repository", "absent:create"], "cannot import absent:create"),
        (["jobs", "--repository", "examples.file_repository:create"], "does not implement ReportRepository"),
    ],
)
def test_a_mistake_gets_one_line_and_status_two(qmon, repository, tmp_path, arguments, expected):
    result = qmon(*arguments, PYTHONPATH=str(ROOT))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert expected in result.stderr
    assert "hunter2" not in result.stderr
    assert not (tmp_path / "typo.db").exists()


@on_every_database
def test_reports_create_nothing_and_migrate_does(qmon):
    assert [qmon("age").returncode, qmon("jobs").returncode] == [2, 2]
    assert "up to date" in qmon("migrate").stdout
    assert (qmon("age").stdout[:13], qmon("jobs", "--json").stdout) == ("No queues yet", "[]\n")


def test_it_tells_its_version(qmon):
    assert qmon("--version").stdout == f"{version('dramatiq-qmon')}\n"


def test_each_commands_help_has_an_example(qmon):
    commands = re.findall(r"^  (\w+)  ", qmon().stdout.partition("Commands:")[2], re.MULTILINE)
    assert {"age", "jobs", "chain", "demo"} <= set(commands)
    for command in commands:
        assert f"Example: qmon {command}" in " ".join(
            CliRunner().invoke(app, [command, "--help"]).stdout.split()
        )

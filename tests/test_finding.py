"""Filters, paging, a job's story, and exports."""

import csv
import io
import json
import re
import stat
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dramatiq_qmon import Admin, InvalidInput, NotFound
from dramatiq_qmon.durations import LATEST_TIME, SECOND, now, parse_time, to_datetime
from dramatiq_qmon.operations.reports import finding
from dramatiq_qmon.operations.storing import store

from .support.history import ran
from .support.marks import on_every_database
from .support.processes import BIN, in_terminal, run


@pytest.fixture
def admin(repository):
    return Admin(repository=repository)


def ids(page):
    return [attempt.job_id for attempt in page.attempts]


def test_each_filter_picks_its_own_jobs(repository, admin, qmon):
    boom = "KeyError", "shop.py:7 in pay", "no such Basket"
    jobs = [
        ran("old", 9000),
        ran("slow", 60, duration=30, queue_name="bulk", wait=2),
        ran("named", 50, display_name="Order 1", tags="eu\nvip", actor_name="charge"),
        ran("near", 40, display_name="Order 10", tags="vips", host="web2", wait=7),
        ran("broken", 30, error=boom, arguments='{"args":["sku-77"],"kwargs":{}}', prior_runs=2),
        ran("child", 20, duration=0.01, parent_job_id="named", batch_id="b1"),
    ]
    store(repository, [record for records in jobs for record in records])
    [group] = admin.errors()
    two_hours_ago = datetime.now(UTC) - timedelta(hours=2)
    for filters, expected in [
        ({"status": "failed,timeout"}, ["broken"]),
        ({"queue": "bulk"}, ["slow"]),
        ({"pool": "bulk"}, ["slow"]),
        ({"pool": "interactive"}, []),
        ({"actor": ["charge", "absent"]}, ["named"]),
        ({"display_name": "Order 1"}, ["named"]),
        ({"tag": "vip"}, ["named"]),
        ({"host": "web2"}, ["near"]),
        ({"exception": "KeyError"}, ["broken"]),
        ({"error": group.id}, ["broken"]),
        ({"batch": "b1"}, ["child"]),
        ({"parent": "named"}, ["child"]),
        ({"until": "2h"}, ["old"]),
        ({"until": two_hours_ago}, ["old"]),
        ({"since": two_hours_ago.isoformat(), "min_duration": "10s"}, ["slow"]),
        ({"max_duration": "100ms"}, ["child"]),
        ({"attempt": 3}, ["broken"]),
        ({"attempt": "2+"}, ["broken"]),
        ({"attempt": 2}, []),
        ({"dead": True}, ["broken"]),
        ({"text": "basket"}, ["broken"]),
        ({"text": "SKU-77"}, ["broken"]),
        ({"text": "order 1"}, ["near", "named"]),
        ({"sort": "wait", "limit": 2}, ["near", "slow"]),
        ({"sort": "duration", "reverse": True, "limit": 1}, ["child"]),
    ]:
        assert ids(admin.jobs(**filters)) == expected, filters

    flags = [
        "--tag",
        "vip",
        "--tag",
        "vips",
        "--since",
        "2h",
        "--max-duration",
        "1s",
        "--reverse",
        "--limit",
        "1",
    ]
    first = qmon("jobs", "--json", *flags)
    second = qmon("jobs", "--json", *flags, "--cursor", first.stderr.split()[-1])
    assert [json.loads(page.stdout)[0]["job_id"] for page in (first, second)] == ["named", "near"]
    assert second.stderr == ""


@on_every_database
def test_pages_hold_each_attempt_once_and_say_how_far_they_looked(repository, admin, monkeypatch):
    monkeypatch.setattr(finding, "LOOKED_AT", 40)
    monkeypatch.setattr(finding, "_FIRST_LOOK", 10)
    jobs = [
        ran(f"{n:03}", 1000 - n, duration=n * 37 % 200, host="rare" if n % 90 == 0 else "usual")
        for n in range(200)
    ]
    for _, finished in jobs[50:130]:
        # More rows at one instant than a page looks at.
        finished.outcome.finished_at = jobs[50][1].outcome.finished_at
    store(repository, [record for records in jobs for record in records])

    def everything(**options):
        pages = [admin.jobs(**options)]
        while pages[-1].next_cursor:
            pages.append(admin.jobs(**options, cursor=pages[-1].next_cursor))
        return [job_id for page in pages for job_id in ids(page)]

    in_order = [f"{n:03}" for n in range(200)]
    assert (everything(limit=17), everything(limit=17, reverse=True)) == (in_order[::-1], in_order)
    assert everything(host="rare") == everything(host="rare", reverse=True)[::-1] == ["180", "090", "000"]

    page = admin.jobs(host="rare", limit=5)
    assert ids(page) == ["180"]
    assert (
        to_datetime(jobs[130][1].outcome.finished_at) < page.looked_as_far_as < page.attempts[0].finished_at
    )
    whole = admin.jobs(host="rare", limit=5, thorough=True)
    assert (len(whole.attempts), whole.looked_as_far_as, whole.next_cursor) == (3, None, None)

    by_duration = sorted(in_order, key=lambda name: -(int(name) * 37 % 200))
    assert everything(sort="duration", limit=70, thorough=True) == by_duration
    assert everything(sort="duration", limit=15) == [name for name in by_duration if name >= "159"]
    assert admin.jobs(sort="duration").looked_as_far_as is not None
    with pytest.raises(InvalidInput, match="another order"):
        admin.jobs(sort="wait", cursor=page.next_cursor)


def test_a_job_is_told_with_its_timeline_tracebacks_and_relatives(local, qmon, tmp_path):
    app = local()
    job = app.scripted.send("job", ["fail:first", "sleep:0.05 fail:second", "send:child"])
    app.run(job)
    child_id, admin = (tmp_path / "child.id").read_text(), app.monitor.admin

    story = admin.job(job.message_id[:8])
    assert [one.kind for one in story.timeline] == ["wait", "run", *["backoff", "wait", "run"] * 2]
    assert [one.job_id for one in story.children] == [child_id]
    assert admin.job(child_id).parent == story.attempts[-1]
    printed = qmon("chain", job.message_id[:8]).stdout
    assert re.search(r"1  ░*█+ *\n +2 +·+░*█+ *\n +3 +·+░*█+", printed)
    assert re.search(r"(?s)Attempt 1 on .*ValueError: first.*Attempt 2 on .*ValueError: second", printed)
    assert re.search(rf"Sent *\n{child_id} +noop +completed", printed)


def test_the_start_of_an_id_must_be_unique_unless_it_is_a_whole_id(repository, admin):
    store(repository, [*ran("order-1", 5), *ran("order-10", 5), *ran("order-20", 5)])
    assert [admin.job(start).job_id for start in ("order-1", "order-2")] == ["order-1", "order-20"]
    for start, complaint in ("order", "several jobs"), ("x", "no job"), ("", "no job"):
        with pytest.raises(NotFound, match=complaint):
            admin.job(start)


def test_no_exported_cell_is_a_formula_and_json_lines_keep_the_text(repository, qmon, tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1", "a;=1", "a\n=1", 'ä,"b"', "\x1b[2J"]
    for number, text in enumerate(texts):
        store(
            repository, ran(text, 100 - number, error=(text, text, text), display_name=text, actor_name=text)
        )
    assert "Wrote 11 attempts" in qmon("export", "-o", "jobs.csv").stderr
    assert stat.S_IMODE((tmp_path / "jobs.csv").stat().st_mode) == 0o600

    written = (tmp_path / "jobs.csv").read_bytes().decode()
    for separator in ",;":
        cells = [
            cell for row in csv.reader(io.StringIO(written, newline=""), delimiter=separator) for cell in row
        ]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@\uff1d"))]
    rows = list(csv.DictReader(io.StringIO(written, newline="")))
    assert [rows[n]["exception_message"] for n in (0, 9, 10)] == ["'=1+1", 'ä,"b"', r"\x1b[2J"]
    assert (rows[0]["dead"], rows[0]["duration_ms"], rows[0]["batch_id"]) == ("true", "500.0", "")
    lines = qmon("export", "--json", "--status", "failed").stdout.splitlines()
    assert [json.loads(line)["exception_message"] for line in lines] == texts


def test_an_export_is_complete_in_bounded_memory_and_shows_progress(repository, admin, database):
    error = "ValueError", "a.py:1 in f", "x" * 1000
    store(repository, [record for n in range(6000) for record in ran(f"job {n}", 7000 - n, error=error)])
    tracemalloc.start()
    sizes = [(chunk.attempts, len(chunk.text)) for chunk in admin.export("jsonl")]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(attempts for attempts, _ in sizes) == 6000
    assert peak < sum(size for _, size in sizes) / 2
    shown = in_terminal(BIN / "qmon", "export", "-o", "jobs.jsonl", "--database", database)
    assert re.search(r"Exporting .*━.* 6,000 attempts", shown)


def test_colour_is_only_for_a_terminal_that_wants_it(repository, database, qmon):
    store(repository, ran("job", 5, error=("ValueError", "a.py:1 in f", "no")))
    command = BIN / "qmon", "jobs", "--database", database
    assert "\x1b[31m" in in_terminal(*command)
    assert "\x1b[31m" not in in_terminal(*command, env={"NO_COLOR": "1"})
    assert "\x1b" not in qmon("jobs").stdout


def test_the_shell_completes_statuses_names_and_ids(repository, database):
    store(repository, [*ran("job-17", 5, actor_name="charge"), *ran("$(x)", 5)])

    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "_QMON_COMPLETE": "complete_bash"}
        return run(BIN / "qmon", env=words | {"QMON_DATABASE_URL": database}).stdout.split()

    lines = "qmon rep", "qmon jobs --status f", "qmon replay --actor ch", "qmon chain "
    assert list(map(complete, lines)) == [["replay"], ["failed"], ["charge"], ["job-17"]]


@given(st.one_of(st.text(), st.from_regex(r"[0-9TZ:+ .smhd-]{1,25}", fullmatch=True), st.datetimes()))
def test_any_text_is_a_time_or_a_clear_error(written):
    try:
        assert 0 <= parse_time(written, now()) <= LATEST_TIME
    except ValueError as error:
        assert "2027-01-02T14:05" in str(error)  # noqa: PT017


def test_times_are_read_as_people_write_them():
    noon = round(datetime(2027, 1, 2, 12).timestamp()) * SECOND
    for written in "2h", "2h ago", "10:00", "2027-01-02 10:00", "2027-01-02T10:00", timedelta(hours=2):
        assert parse_time(written, noon) == noon - 7200 * SECOND
    assert parse_time("2027-01-02", noon) == noon - 12 * 3600 * SECOND
    assert parse_time("1970-01-01T01:00:01+01:00", noon) == SECOND

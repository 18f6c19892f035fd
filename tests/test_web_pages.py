"""The dashboard, in Chromium."""

import csv
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.testing.histories import enqueue, finish, start

from .support.history import ago, ran
from .support.marks import on_rabbitmq, on_redis, required_programs
from .support.servers import find_program
from .support.waiting import PATIENCE, wait_until_equal

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def page():
    """Not shared between tests, since Playwright keeps an event loop running on this thread."""
    with required_programs():
        chromium = find_program("chromium", "chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        complaints = []
        page.on("pageerror", complaints.append)
        page.on(
            "console", lambda said: "Content Security Policy" in said.text and complaints.append(said.text)
        )
        yield page
        assert complaints == []


@on_redis
def test_from_a_late_queue_to_the_job_that_blocks_it(cluster, page):
    (cluster.folder / "qmon.toml").write_text('[pools.interactive]\nthreshold = "2s"\n')
    cluster.worker(threads=2)
    page.goto(cluster.web("--broker", cluster.server.url).link)
    expect(page.get_by_role("heading", level=1)).to_have_text("Nobody is waiting too long")

    exports = [cluster.send("wait:end", actor=cluster.app.export) for _ in range(2)]
    for export in exports:
        cluster.wait_for_chain(export, "processing")
    cluster.send("ok", actor=cluster.app.urgent)
    expect(page.get_by_role("heading", level=1)).to_have_text("Waiting too long: interactive")
    expect(page.locator(".reason")).to_contain_text("2 of 2 threads have run export")

    page.get_by_role("link", name="interactive", exact=True).click()
    expect(page.locator("#threads .lane")).to_have_count(2)
    page.locator("#threads a", has_text="export on bulk: processing").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("export processing")
    assert page.url.rpartition("/")[2] in [export.message_id for export in exports]
    cluster.open("end")
    expect(page.get_by_role("heading", level=1)).to_have_text("export completed")


@on_rabbitmq
def test_from_an_error_group_to_a_bulk_replay_that_runs(cluster, page):
    cluster.worker()
    jobs = [cluster.send("fail:gateway", "ok", max_retries=0) for _ in range(3)]
    other = cluster.send("limit", max_retries=0)
    for job in *jobs, other:
        cluster.wait_for_chain(job, "failed")
    page.goto(cluster.web("--broker", cluster.server.url).link)
    page.get_by_role("link", name="Errors", exact=True).click()
    page.locator(".group", has_text="gateway").get_by_role("button", name="Replay").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Replay 3 jobs?")

    uncounted = cluster.send("fail:gateway", "ok", max_retries=0)
    cluster.wait_for_chain(uncounted, "failed")
    assert [cluster.runs(job) for job in jobs] == [1, 1, 1]
    page.get_by_role("button", name="Replay 3 jobs").click()
    expect(page.locator("#summary")).to_have_text("3 replayed")
    for job in jobs:
        cluster.wait_for_chain(job, "failed", "completed")
    wait_until_equal(cluster.dead_letters, 2)
    page.get_by_role("link", name="Action log").click()
    expect(page.locator("#actions")).to_contain_text("3 replayed, by the web token from 127.0.0.1")


@on_redis
def test_a_stuck_job_is_retried_and_a_dead_workers_job_recovered(cluster, page):
    cluster.env |= {"QMON_STUCK_GRACE": "100ms", "QMON_HEARTBEAT_TIMEOUT": "4s"}
    cluster.worker("--queues", "default")
    doomed = cluster.worker("--queues", "interactive")
    stuck = cluster.send("block:never", "ok", time_limit=200, max_retries=0)
    orphan = cluster.send("wait:never", "ok", actor=cluster.app.urgent)
    cluster.wait_for_chain(orphan, "processing")
    doomed.kill()
    page.goto(cluster.web("--broker", cluster.server.url).link)

    page.get_by_role("link", name="Health", exact=True).click()
    page.get_by_role("button", name="Retry…").click()
    page.get_by_role("button", name="Retry 1 job").click()
    expect(page.locator("#summary")).to_have_text("1 replayed")
    cluster.wait_for_chain(stuck, "timeout", "completed")

    page.get_by_role("link", name="Workers", exact=True).click()
    page.get_by_role("button", name="Recover its jobs").click()
    page.get_by_role("button", name="Recover 1 job").click()
    expect(page.locator("#summary")).to_have_text("1 recovered")
    cluster.worker("--queues", "interactive")
    cluster.wait_for_chain(orphan, "timeout", "completed")


@on_redis
def test_filters_selection_refresh_keys_themes_and_phones(cluster, page):
    sent = enqueue("overlap", ago(100))
    slow, again = start(sent, ago(90)), start(sent, ago(60))
    store(cluster.repository, [sent, slow, again, finish(slow, ago(40)), finish(again, ago(30))])
    store(cluster.repository, ran("wide", 20, display_name="W" * 200, error=("E", "a.py:1 in f", "x" * 500)))
    waiting = [cluster.send("ok") for _ in range(3)]
    web = cluster.web()
    page.clock.install()
    page.goto(web.link)

    page.keyboard.press("/")
    page.get_by_label("Status").fill("queued")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{web.url}/jobs?status=queued")
    rows = page.locator("tbody tr")
    for key in "jxjx":
        page.keyboard.press(key)
    expect(page.locator("#pulse")).to_have_text("Paused while rows are selected")
    asked = []
    page.on("request", lambda request: request.resource_type == "fetch" and asked.append(request))
    cluster.send("ok")
    cluster.monitor.flush()
    page.clock.run_for(10_000)
    assert (rows.count(), asked) == (3, [])

    page.get_by_role("button", name="Export selected").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    exported = csv.DictReader(download.value.path().read_text().splitlines())
    assert [row["job_id"] for row in exported] == [job.message_id for job in waiting[1:]]

    page.goto(f"{web.url}/jobs?status=queued")
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    page.clock.run_for(10_000)
    assert asked == []
    cluster.send("ok")
    page.evaluate("delete document.hidden")
    expect(rows).to_have_count(5)
    page.get_by_role("button", name="Cancel all that match").click()
    page.get_by_role("button", name="Cancel 5 jobs").click()
    expect(page.locator("#summary")).to_have_text("5 requested")

    page.goto(f"{web.url}/jobs/overlap")
    first, second = (run.bounding_box() for run in page.locator("#timeline [data-kind=run] rect").all())
    assert first["x"] < second["x"] < first["x"] + first["width"] < second["x"] + second["width"]
    expect(page.locator(".attempt").last).to_contain_text("Duplicate run")

    page.get_by_role("button", name="light and dark").click()
    page.set_viewport_size({"width": 375, "height": 700})
    for path in (
        "",
        "jobs",
        "jobs/wide",
        "queues/default",
        "actors/work",
        "hosts/host",
        "errors",
        "stats",
        "health",
    ):
        page.goto(f"{web.url}/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    expect(page.locator("body")).to_have_css("background-color", re.compile(r"rgb\(16, "))

    web.kill()
    expect(page.locator("#offline")).to_be_visible()

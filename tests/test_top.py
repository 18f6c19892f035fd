"""`qmon top`, through Textual's pilot."""

import asyncio
import time

import pytest
from textual.widgets import DataTable

from dramatiq_qmon import Admin
from dramatiq_qmon.cli.top.dashboard import Dashboard
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.testing.histories import enqueue

from .support.history import ago, ran
from .support.waiting import PATIENCE


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


def drive(admin, steps, size=(80, 24)):
    """Each step is keys to press, and then what must come to be on the screen."""

    async def play():
        app = Dashboard(admin, 0.2)
        async with app.run_test(size=size, notifications=True) as pilot:
            for keys, *expected in steps:
                if callable(keys):
                    await asyncio.to_thread(keys, app)
                else:
                    await pilot.press(*keys)
                deadline = time.monotonic() + PATIENCE
                while not all(words in screen_text(app) for words in expected):
                    assert time.monotonic() < deadline, f"{expected} is not in\n{screen_text(app)}"
                    await asyncio.sleep(0.05)
                assert "\x1b" not in screen_text(app)

    asyncio.run(play())


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
def test_the_keyboard_leads_from_a_late_queue_and_from_an_error_to_a_job(repository, size):
    hostile = "[red]\x1b[2J[/]"
    store(repository, [enqueue("waiting", ago(100), queue_name="interactive"), *ran("fine", 9, batch_id="b")])
    store(repository, ran("broken", 5, error=("KeyError", "shop.py:7 in pay", hostile), display_name=hostile))

    def lines(count):
        def check(app):
            assert app.query_one(DataTable).row_count == count

        return check

    steps = [
        ([], "Late: interactive", "30 s", "no worker of its own"),
        (["enter"], "Showing queue interactive", "queued"),
        (lines(1),),
        (["escape"], "completed", r"[red]\x1b[2J[/]"),
        (["slash", *"status:failed red", "enter"], "Showing status failed, text red", "failed, dead"),
        (lines(1),),
        (["slash", "ctrl+u", *"status:faild", "enter"], "did you mean 'failed'?"),
        (["tab"], "KeyError: [red]", "shop.py:7"),
        (["enter"], "Showing error", "broken"),
        (["enter"], "Traceback", "Attempt 1 on host"),
        (["escape", "4"], "No worker is running"),
        (["5"], "sending"),
    ]
    drive(Admin(repository=repository), steps, size)


def test_replay_and_cancel_ask_first_and_really_happen(cluster):
    cluster.worker()
    broken = cluster.send("fail:no", "ok", max_retries=0)
    cluster.wait_for_chain(broken, "failed")
    later = cluster.send("ok", delay=600_000)
    cluster.monitor.flush()

    def still_one_run(app):
        assert (cluster.runs(broken), cluster.monitor.admin.actions()) == (1, [])

    steps = [
        (["4"], "alive", "0 of 4"),
        (["2"], later.message_id[:8], "failed, dead"),
        (["r"], "it is still waiting"),
        (["down", "r"], f"Replay 1 job ({broken.message_id})"),
        (["n"], "failed, dead"),
        (still_one_run,),
        (["r"], "Replay 1 job"),
        (["y"], "1 replayed", "completed"),
        (["slash", *"status:queued", "enter"], "Showing status queued", later.message_id[:8]),
        (["enter"], later.message_id),
        (["c"], "Cancel 1 job"),
        (["y"], "Cancelled on request"),
    ]
    drive(Admin(database=cluster.database, broker_url=cluster.server.url), steps, (100, 30))
    assert [one.status for job in (broken, later) for one in cluster.chain(job)] == [
        "failed",
        "completed",
        "cancelled",
    ]

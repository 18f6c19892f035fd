"""The middleware's options and methods, and the odd orders in which Dramatiq can fire its hooks."""

import sys
import time
import uuid

import dramatiq
import pytest
from dramatiq.middleware import Retries, SkipMessage, TimeLimitExceeded

from dramatiq_qmon import FlushTimeout, QueueMonitor
from dramatiq_qmon.durations import now
from dramatiq_qmon.operations.ages import Observer
from dramatiq_qmon.recording import recorder
from dramatiq_qmon.testing import InMemoryRepository

from .support.marks import at_either_end, on_every_database, on_rabbitmq
from .support.processes import run
from .support.waiting import wait_for


def test_with_no_arguments_it_makes_a_private_sqlite_file_in_wal_mode_on_first_use(tmp_path):
    monitor = QueueMonitor()
    assert list(tmp_path.iterdir()) == []
    monitor.flush()
    monitor.close()
    assert (tmp_path / "qmon.db").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "qmon.db").read_bytes()[18:20] == b"\2\2"


def test_importing_it_loads_no_web_terminal_or_broker_library():
    loaded = run(sys.executable, "-c", "import sys, dramatiq_qmon; print(*sys.modules)").stdout.split()
    assert "dramatiq_qmon" in loaded
    assert not {"rich", "typer", "redis", "pika", "prometheus_client", "pytest", "qmon_exporter"} & set(
        loaded
    )


def test_the_in_memory_repository_writes_no_file(local, tmp_path):
    app = local(repository=InMemoryRepository())
    assert [row.status for row in app.run(app.noop.send())] == ["completed"]
    assert list(tmp_path.iterdir()) == []


def test_two_monitors_in_one_process_share_nothing(local, tmp_path):
    one, other = local(), local(database=f"sqlite:///{tmp_path}/other.db")
    job = one.noop.send()
    assert (len(one.run(job)), other.chain(job)) == (1, [])


def test_when_disabled_it_stamps_and_stores_nothing_but_still_takes_its_options(local, tmp_path):
    app = local(enabled=False)
    job = app.actor(lambda: None, actor_name="named", display_name="Name").send()
    assert (job.options, app.run(job), list(tmp_path.iterdir())) == ({}, [], [])
    assert app.monitor.run_inline(app.actor(lambda: 7, actor_name="seven").message()) == 7


def test_flush_says_why_it_could_not_finish(local, tmp_path):
    app = local(database=f"sqlite:///{tmp_path}/missing/qmon.db")
    job = app.noop.send()
    with pytest.raises(FlushTimeout, match=r"missing/qmon\.db.*No such file"):
        app.monitor.flush(timeout=1)
    (tmp_path / "missing").mkdir()
    assert [row.status for row in app.chain(job)] == ["queued"]


def test_an_inline_run_gets_a_row_under_its_real_actor_name(local):
    app = local()
    double = app.actor(lambda n: 2 // n, actor_name="divide", display_name=lambda n: f"Divide by {n}")
    good, bad, unknown = double.message(1), double.message(0), double.message().copy(actor_name="absent")
    assert app.monitor.run_inline(good) == 2
    with pytest.raises(ZeroDivisionError):
        app.monitor.run_inline(bad)
    with pytest.raises(dramatiq.ActorNotFound):
        app.monitor.run_inline(unknown)

    [row], [failed] = app.chain(good), app.chain(bad)
    assert (row.status, row.actor_name, row.display_name, row.wait_ms) == (
        "completed",
        "divide",
        "Divide by 1",
        None,
    )
    assert (failed.status, failed.dead, failed.exception_class) == ("failed", False, "ZeroDivisionError")
    assert app.chain(unknown)[0].exception_class == "ActorNotFound"


def test_an_inline_run_inside_a_job_is_its_child_and_leaves_it_the_parent_of_later_sends(local):
    app = local()
    inner, later = app.noop.message(), app.noop.message()

    def outer():
        app.monitor.run_inline(inner)
        app.broker.enqueue(later)

    [parent] = app.run(app.actor(outer).send())
    assert app.chain(inner)[0].parent_job_id == app.chain(later)[0].parent_job_id == parent.job_id


def test_display_names_and_tags_come_from_the_message_or_else_the_actor(local):
    app = local()
    mail = app.actor(
        lambda user, token: None, actor_name="mail", tags=lambda user, token: [f"user:{user}", token]
    )
    plain = mail.send(7, token="s3cr3t-value")
    named = mail.send_with_options(args=(7, "x"), display_name="Welcome\nmail", tags="vip")
    assert [(row.display_name, row.tags) for row in app.chain(plain)] == [(None, ["user:7", "***"])]
    assert [(row.display_name, row.tags) for row in app.run(named)] == [("Welcome\\nmail", ["vip"])]


def test_a_display_name_that_raises_costs_only_the_name(local, caplog):
    app = local()
    job = app.actor(lambda: None, actor_name="odd", display_name=lambda: 1 / 0, tags=["kept"]).send()
    assert [(row.status, row.display_name, row.tags) for row in app.run(job)] == [
        ("completed", None, ["kept"])
    ]
    assert caplog.messages == ["The display_name of odd raised ZeroDivisionError, and is left empty."]


@pytest.mark.parametrize(
    ("mode", "kept"), [("failures", [False, False, True]), ("always", [True] * 3), ("never", [False] * 3)]
)
def test_arguments_are_kept_as_the_setting_says(local, mode, kept):
    app = local(keep_arguments=mode)
    good = app.scripted.send("good", ["retry", "ok"])
    bad = app.scripted.send_with_options(args=("bad", ["fail:now"]), max_retries=0)
    rows = app.chain(good) + app.run(good) + app.chain(bad)
    assert [row.arguments is not None for row in rows] == kept
    stored = app.monitor.repository.read_rows([good.message_id])
    assert len(app.monitor.repository.read_details([row.id for row in stored])) == kept[1]


def test_what_a_later_middleware_injects_is_not_stored_as_an_argument(local):
    class Injecting(dramatiq.Middleware):
        def before_process_message(self, broker, message):
            message.kwargs["session"] = object()

    def save(session):
        raise ValueError

    app = local()
    app.broker.add_middleware(Injecting())
    [row] = app.run(app.actor(save, max_retries=0).send())
    assert row.arguments == {"args": [], "kwargs": {}}


@pytest.mark.parametrize("pauses_first", [True, False], ids=["before reading it", "after reading it"])
def test_a_thread_that_is_paused_at_the_clock_records_true_times(local, monkeypatch, pauses_first):
    def paused_once():
        monkeypatch.setattr(recorder, "now", now)
        before = now()
        time.sleep(0.5)
        return now() if pauses_first else before

    app = local()
    message = app.actor(lambda: time.time(), actor_name="clock").message()
    app.monitor.flush()
    monkeypatch.setattr(recorder, "now", paused_once)
    ran_at, returned_at = app.monitor.run_inline(message), time.time()
    [row] = app.chain(message)
    assert recorder.now is now
    assert row.started_at.timestamp() <= ran_at <= row.finished_at.timestamp() + 0.002 <= returned_at + 0.004


def test_an_unmonitored_job_counts_for_age_and_metrics_and_then_vanishes(local):
    app = local(keep_arguments="always", keep_hidden="1s", silence_timeout="3s")
    repository = app.monitor.repository
    job = app.actor(lambda text: 1 / 0, actor_name="quiet", monitor=False, max_retries=1).send("private")
    assert app.chain(job) == []
    queues = Observer(repository, app.monitor.settings).observe().queues
    assert [(queue.name, queue.age > 0) for queue in queues if queue.waiting] == [("default", True)]

    assert app.run(job) == []
    assert not any(row.has_details for row in repository.read_rows([job.message_id]))
    idle = dramatiq.Worker(app.broker, worker_timeout=10)
    idle.start()
    wait_for(lambda: not repository.read_rows([job.message_id]))
    idle.stop()
    assert app.totals()["attempts", "default", "quiet", "failed"] == 2


def test_of_two_finishing_events_the_first_gives_the_duration_and_the_last_the_status(local):
    class LateInterrupt(dramatiq.Middleware):
        def after_process_message(self, broker, message, *, result=None, exception=None):
            if exception is None:
                time.sleep(1)
                raise TimeLimitExceeded

    app = local()
    app.broker.add_middleware(LateInterrupt(), before=QueueMonitor)
    [row] = app.run(app.noop.send_with_options(max_retries=0))
    assert (row.status, row.inferred, row.duration_ms < 1000) == ("timeout", False, True)
    assert [series[3] for series in app.totals() if series[0] == "attempts"] == ["timeout"]


def test_a_job_that_a_middleware_fails_without_an_exception_is_a_dead_failure(local):
    class Refuse(dramatiq.Middleware):
        def before_process_message(self, broker, message):
            message.fail()

    app = local()
    app.broker.add_middleware(Refuse())
    assert [(row.status, row.dead) for row in app.run(app.noop.send())] == [("failed", True)]


def test_a_stamp_copied_to_another_job_is_ignored(local):
    app = local()
    original = app.noop.send()
    copy = original.copy(message_id="another")
    app.broker.queues["default"].put(copy.encode())
    [first], [second] = app.run(original), app.chain(copy)
    assert (first.status, second.status, second.ready_at) == ("completed", "completed", None)


@on_rabbitmq
def test_a_publish_that_is_repeated_after_a_reconnect_has_one_row(cluster):
    link = cluster.proxy()
    app = cluster.producer(url=link.url)
    app.noop.send()
    stamps = []

    class CutOnce(dramatiq.Middleware):
        def before_enqueue(self, broker, message, delay):
            stamps.append(message.options["qmon"])
            if len(stamps) == 1:
                link.cut()
                link.restore()

    app.broker.add_middleware(CutOnce())
    job = app.noop.send()
    assert len(stamps) == 2
    assert len({stamp.split(",")[2] for stamp in stamps}) == 1
    cluster.worker()
    app.monitor.flush()
    cluster.wait_for_chain(job, "completed")


@on_every_database
def test_any_string_can_be_a_job_id(local):
    app = local()
    ids = [
        "",
        "Job",
        "job",
        "job ",
        "a\0b",
        "\udc80",
        "😀" * 300,
        "x" * 5000 + "1",
        "x" * 5000 + "2",
        "%s'",
        7,
    ]
    jobs = [app.broker.enqueue(app.noop.message().copy(message_id=job_id)) for job_id in ids]
    app.work()
    assert [[row.status for row in app.chain(job)] for job in jobs] == [["completed"]] * len(ids)


def test_a_job_can_be_looked_up_by_a_uuid_object(local):
    app = local()
    [row] = app.run(app.noop.send())
    assert app.monitor.get_retry_chain(uuid.UUID(row.job_id)) == [row]


@on_every_database
def test_a_delay_beyond_the_calendar_is_still_one_queued_row(local):
    app = local()
    assert [row.ready_at.year for row in app.chain(app.noop.send_with_options(delay=10**30))] == [9999]


@at_either_end
def test_a_job_that_an_earlier_middleware_puts_back_and_skips_keeps_its_count_and_parent(local, position):
    class Throttle(dramatiq.Middleware):
        turns = 0

        def before_process_message(self, broker, message):
            if message.actor_name == "noop" and self.turns < 2:
                self.turns += 1
                broker.enqueue(message, delay=50)
                raise SkipMessage

    app = local(position=position)
    app.broker.add_middleware(Throttle(), before=Retries)
    child = app.noop.message()
    parent = app.actor(lambda: app.broker.enqueue(child) and None, actor_name="parent").send()
    assert [(row.attempt, row.status, row.parent_job_id) for row in app.run(child)] == [
        (1, "skipped", parent.message_id),
        (2, "skipped", parent.message_id),
        (3, "completed", parent.message_id),
    ]

"""Beside threads that compute, the monitor shortens Python's switch interval, and always puts it back."""

import os
import sys
import threading

import pytest

from dramatiq_qmon import haste
from dramatiq_qmon.storage import PeeweeRepository

from .support.marks import on_every_database
from .support.waiting import wait_for


@pytest.fixture(autouse=True, params=[0.005, 0.0123])
def usual(request, monkeypatch):
    before = sys.getswitchinterval()
    sys.setswitchinterval(request.param)
    monkeypatch.setattr(haste, "_is_crowded", True)
    monkeypatch.setattr(haste, "_original", None)
    yield sys.getswitchinterval()
    sys.setswitchinterval(before)


@on_every_database
def test_the_interval_is_short_while_locks_are_held_and_back_after_a_commit_or_an_error(repository, usual):
    with repository.transaction(["job"]):
        assert sys.getswitchinterval() < usual / 10
    assert sys.getswitchinterval() == usual
    with pytest.raises(KeyError), repository.transaction(["job"]):
        raise KeyError
    assert sys.getswitchinterval() == usual


def test_a_monitor_shortens_it_only_while_a_job_computes(local, database, usual):
    class Watching(PeeweeRepository):
        def write(self, changes):
            seen.append(sys.getswitchinterval())
            super().write(changes)

    def compute():
        while not done.is_set():
            sum(range(100))

    def shipped_with(condition):
        seen.clear()
        app.noop.send()
        return wait_for(lambda: seen) and condition(seen[-1])

    seen, done = [], threading.Event()
    app = local(repository=Watching(database), ship_interval="20ms")
    (job := threading.Thread(target=app.monitor.run_inline, args=[app.actor(compute).message()])).start()
    try:
        wait_for(lambda: shipped_with(lambda interval: interval < usual / 10))
    finally:
        done.set()
        job.join()
    wait_for(lambda: shipped_with(lambda interval: interval == usual))


@pytest.mark.parametrize("chosen", [0.5, 0.001, 0.0002])
def test_an_interval_that_the_application_sets_meanwhile_stays(repository, chosen):
    with haste.switching_every(haste.WHILE_SHIPPING), repository.transaction(["job"]):
        sys.setswitchinterval(chosen)
    assert sys.getswitchinterval() == pytest.approx(chosen)


def test_a_short_interval_that_a_job_saves_and_restores_later_does_not_stay(local, repository, usual):
    with repository.transaction(["job"]):
        saved = sys.getswitchinterval()
    assert saved < usual
    sys.setswitchinterval(saved)
    local().noop.send()
    wait_for(lambda: sys.getswitchinterval() == usual)


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_meanwhile_starts_with_the_applications_own(repository, usual):
    with repository.transaction(["job"]):
        if not (child := os.fork()):
            os._exit(sys.getswitchinterval() != usual)
    assert os.waitpid(child, 0)[1] == 0

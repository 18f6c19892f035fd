"""Beside threads that compute, the monitor shortens Python's switch interval, and always puts it back."""

import os
import sys

import pytest

from dramatiq_qmon.storage import PeeweeRepository

from .support.marks import on_every_database


@pytest.fixture(autouse=True, params=[0.005, 0.0123])
def usual(request):
    before = sys.getswitchinterval()
    sys.setswitchinterval(request.param)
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


def test_it_is_short_while_records_are_shipped_and_back_once_they_are(local, database, usual):
    class Watching(PeeweeRepository):
        def now(self):
            seen.append(sys.getswitchinterval())
            return super().now()

    seen = []
    app = local(repository=Watching(database))
    app.noop.send()
    app.monitor.close()
    assert seen
    assert max(seen) < usual / 2
    assert sys.getswitchinterval() == usual


def test_an_interval_that_the_application_sets_meanwhile_stays(repository):
    with repository.transaction(["job"]):
        sys.setswitchinterval(0.5)
    assert sys.getswitchinterval() == 0.5


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_meanwhile_starts_with_the_applications_own(repository, usual):
    with repository.transaction(["job"]):
        if not (child := os.fork()):
            os._exit(sys.getswitchinterval() != usual)
    assert os.waitpid(child, 0)[1] == 0

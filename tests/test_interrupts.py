"""A time limit or a shutdown can land at any call in any of our hooks."""

import itertools
import sys

import dramatiq
import pytest
from dramatiq.middleware import Shutdown, TimeLimitExceeded

import dramatiq_qmon
from dramatiq_qmon.recording.journal import writing

PACKAGE = dramatiq_qmon.__path__[0]


class Interrupter(dramatiq.Middleware):
    """Raises where Python delivers an asynchronous exception: as a call begins or a built-in returns."""

    def __init__(self, exception):
        self.exception, self.landed, self.received = exception, [], []

    def before_process_message(self, broker, message):
        if (target := message.options.get("interrupt_at")) is None or message.options.get("retries"):
            return
        events = itertools.count()

        def profile(frame, event, _):
            if (
                event in ("call", "c_return")
                and frame.f_code.co_filename.startswith(PACKAGE)
                and next(events) == target
            ):
                self.landed.append(message.message_id)
                raise self.exception

        sys.setprofile(profile)

    def after_process_message(self, broker, message, *, result=None, exception=None):
        sys.setprofile(None)
        if exception is not None:
            self.received.append(message.message_id)


@pytest.mark.parametrize("exception", [TimeLimitExceeded, Shutdown])
@pytest.mark.parametrize("new_segments", [False, True], ids=["appending", "starting a segment"])
def test_an_interrupt_reaches_dramatiq_and_tears_nothing(local, exception, new_segments):
    app, interrupter = local(ship_interval="1h"), Interrupter(exception)
    app.broker.middleware.insert(0, interrupter)

    def parent(user, password):
        if new_segments:
            journal = app.monitor._recorder.shipper.journal
            journal._map.seek(writing.SEGMENT_SIZE)
        app.noop.send()

    actor = app.actor(parent, min_backoff=1, max_backoff=2, display_name="Parent")
    jobs = []
    while len(interrupter.landed) == len(jobs):
        jobs += [actor.send_with_options(args=(7, "hunter2"), interrupt_at=len(jobs) + n) for n in range(50)]
        app.work()
    assert len(interrupter.landed) > 150
    assert sorted(interrupter.received) == sorted(interrupter.landed)

    endings = {TimeLimitExceeded: [(1, "timeout"), (2, "completed")], Shutdown: [(2, "completed")]}
    for job in jobs:
        chain = [(row.attempt, row.status) for row in app.chain(job)]
        assert chain == (endings[exception] if job.message_id in interrupter.landed else [(1, "completed")])
    assert ("dropped", "", "", "") not in app.totals()

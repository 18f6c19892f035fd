"""Made-up history that ends now."""

import time

from dramatiq_qmon.lifecycle.records import Details
from dramatiq_qmon.testing.histories import START, enqueue, finish, start


def ago(seconds):
    """As the times of `histories` are given."""
    return time.time() - START / 1e6 - seconds


def ran(job_id, seconds_ago, *, wait=0.1, duration=0.5, host="host", error=None, arguments=None, **delivery):
    """The records of one attempt. `error` is its exception's class, place and message."""
    ended = ago(seconds_ago)
    sent = enqueue(job_id, ended - duration - wait)
    for name, value in delivery.items():
        setattr(sent.delivery, name, value)
    started = start(sent, ended - duration)
    started.run.host = host
    finished = finish(started, ended, "failed" if error else "completed", rejected=bool(error))
    if error:
        finished.outcome.exception_class, finished.outcome.raised_in, message = error
        finished.details = Details(arguments, bool(arguments), message, f"Traceback\n{message}")
    return [started, finished]

"""Measures time to start end to end, by sending a real job."""

from collections.abc import Callable

from msgspec import Struct

from ..durations import SECOND
from ..storage import Repository
from .notes import Notes

#: Every worker with the middleware knows this actor. The option marks any message as a probe.
PROBE_ACTOR = PROBE_OPTION = "qmon_probe"
#: A worker's record of a start takes this long to arrive.
_REPORTING = 2 * SECOND


class ProbeResult(Struct):
    at: int
    #: None if it never ran.
    wait_seconds: float | None
    passed: bool
    #: It was given up on before its threshold, so it says nothing against the queue.
    cut_short: bool = False


#: The latest, by queue.
PROBES = Notes("probe", ProbeResult)


class Probe(Struct):
    queue_name: str
    job_id: str
    sent_at: int
    threshold: float
    #: How long to wait for it, in seconds.
    patience: float

    def result(self, repository: Repository, now: Callable[[], int]) -> ProbeResult | None:
        """None while it is too early to say."""
        asked_at = now()
        for row in repository.read_rows([self.job_id]):
            if row.started_at is None or (
                row.verdict is None and asked_at < row.started_at + _REPORTING // 2
            ):
                continue
            if row.verdict in ("failed", "skipped") and row.duration_us is None:
                # A worker took it, but did not know its actor or would not run it.
                return ProbeResult(asked_at, None, False)
            wait = max(0, row.started_at - self.sent_at) / SECOND
            return ProbeResult(asked_at, wait, wait <= self.threshold)
        if asked_at > self.sent_at + self.patience * SECOND + _REPORTING:
            return ProbeResult(asked_at, None, False, cut_short=self.patience < self.threshold)
        return None

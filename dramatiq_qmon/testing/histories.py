"""Made-up but possible lives of jobs, as the records that their processes would write."""

from random import Random

from msgspec.structs import replace

from ..durations import SECOND
from ..ids import id_sequence
from ..lifecycle.records import (
    Delivery,
    Details,
    Enqueued,
    Finished,
    Outcome,
    Promoted,
    Record,
    Run,
    Silenced,
    Started,
    Verdict,
)

#: When every story begins.
START = 1_700_006_400 * SECOND
BROKER_ID = 2**62 + 1

_ids = id_sequence()


def at(seconds: float) -> int:
    return START + round(seconds * SECOND)


def enqueue(job_id: str, seconds: float, *, delay: float = 0, queue_name: str = "default") -> Enqueued:
    delivery = Delivery(
        next(_ids), job_id, "work", queue_name, at(seconds), at(seconds + delay), broker_id=BROKER_ID
    )
    return Enqueued(delivery, at(seconds), delayed=delay > 0)


def start(sent: Enqueued, seconds: float, *, redelivered: bool = False) -> Started:
    return Started(sent.delivery, Run(next(_ids), 1, "host", 100, at(seconds), redelivered))


def finish(
    started: Started,
    seconds: float,
    verdict: Verdict = "completed",
    *,
    rejected: bool = False,
    retry: bool = False,
) -> Finished:
    """A release always publishes a retry. A retry is due at once."""
    delivery, run = started.delivery, started.run
    outcome = Outcome(verdict, rejected, at(seconds))
    record = Finished(delivery, run, outcome)
    if verdict not in ("released", "skipped"):
        outcome.duration_us = at(seconds) - run.started_at
        outcome.cpu_us = outcome.duration_us // 2
    if verdict in ("failed", "timeout"):
        outcome.exception_class = "ValueError"
        record.details = Details(None, False, f"failed at {seconds}", f"Traceback at {seconds}")
    if retry or verdict == "released":
        following = replace(delivery, id=next(_ids), follows=run.id, prior_runs=delivery.prior_runs + 1)
        record.retry = Enqueued(
            replace(following, enqueued_at=at(seconds), ready_at=at(seconds)), at(seconds), False
        )
    return record


def random_history(job_id: str, random: Random) -> list[Record]:
    """Failures, releases, kills, overlapping redeliveries, replays and silence, on clocks that disagree."""
    records: list[Record] = []
    pending: list[tuple[Enqueued, float]] = []

    def send(seconds: float) -> None:
        sent = enqueue(job_id, seconds, delay=random.choice([0, 0, 5]), queue_name=random.choice("ab"))
        pending.append((sent, seconds))
        if random.random() < 0.9:
            records.append(sent)
        if sent.delayed and random.random() < 0.7:
            records.append(Promoted(sent.delivery, at(seconds + 6)))

    send(0)
    for _ in range(random.randint(0, 8)):
        if not pending:
            break
        sent, available = pending.pop(0)
        began = available + random.uniform(-0.5, 20)
        ended = began + random.uniform(0, 10)
        started = start(sent, began, redelivered=random.random() < 0.2)
        records.append(started)
        fate = random.choice(["completed", "failed", "timeout", "skipped", "released", "released", "killed"])
        if fate == "killed" or random.random() < 0.3:
            pending.append((sent, began))
        if fate == "killed":
            continue
        retry = fate in ("failed", "timeout") and random.random() < 0.7
        rejected = fate in ("failed", "timeout", "skipped") and not retry
        finished = finish(started, ended, fate, rejected=rejected, retry=retry)  # type: ignore[arg-type]
        records.append(finished)
        if random.random() < 0.2:
            records.append(Silenced(job_id, started.run.id, at(began)))
        if finished.retry is not None:
            pending.append((finished.retry, ended))
        elif random.random() < 0.3:
            send(ended + 60)
    return records

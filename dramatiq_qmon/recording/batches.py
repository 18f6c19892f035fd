"""Sends a batch's jobs, and later its completion."""

import logging
import time
import uuid
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from dramatiq import Actor

from ..durations import now
from ..lifecycle.records import BatchSent, Record
from ..lifecycle.stamp import new_stamp, write_stamp
from ..operations.batches import Batch, claim_completions, confirm_completion
from ..storage import Repository
from ..text import storable_name
from .actors import Actors
from .threads import native

_LOOK_SECONDS = 1

logger = logging.getLogger("dramatiq_qmon")


def send_batch(
    record: Callable[[Record], None],
    actor: Actor[Any, Any],
    items: Iterable[Any],
    chunk_size: int,
    kwargs: dict[str, Any],
    name: str | None,
    on_complete: Actor[Any, Any] | None,
) -> str:
    if type(chunk_size) is not int or chunk_size < 1:
        raise ValueError(f"chunk_size must be a whole number above zero, not {chunk_size!r}")
    remaining, sent, interrupted = iter(items), 0, True
    batch_id, completion = str(uuid.uuid4()), on_complete.actor_name if on_complete else None
    about = batch_id, storable_name(name or actor.actor_name), now(), completion
    record(BatchSent(*about))
    try:
        while chunk := list(islice(remaining, chunk_size)):
            message = actor.message(chunk, **kwargs)
            # A job keeps the batch of its earlier stamp, which is also how its retries stay in it.
            stamp = new_stamp(message.message_id, 0, None, None)
            stamp.batch_id = batch_id
            write_stamp(message.options, stamp)
            actor.broker.enqueue(message)
            sent += 1
        interrupted = False
    finally:
        record(BatchSent(*about, total=sent, interrupted=interrupted))
    return batch_id


class Completer:
    """Claims, sends, then confirms: a crash in between sends a completion again, and never loses it."""

    def __init__(self, repository: Repository, actors: Actors) -> None:
        self._repository = repository
        self._actors = actors
        self._due = 0.0
        self._sent: list[str] = []
        self._sending = False

    def run_if_due(self, now: int, *, may_claim: bool) -> None:
        while self._sent:
            confirm_completion(self._repository, self._sent[0])
            self._sent.pop(0)
        if may_claim and not self._sending and time.monotonic() >= self._due:
            self._due = time.monotonic() + _LOOK_SECONDS
            if batches := claim_completions(self._repository, self._actors.profiles.keys(), now):
                self._sending = True
                # A broker that hangs must not stop this thread's heartbeats.
                native("start_new_thread")(self._send, (batches, now))

    def _send(self, batches: list[Batch], now: int) -> None:
        try:
            for batch in batches:
                actor = self._actors.profiles[batch.on_complete or ""].actor
                # The same id each time, so that a second send shows in the same chain.
                job_id = str(uuid.uuid5(uuid.UUID(batch.id), "complete"))
                actor.broker.enqueue(actor.message(batch.to_json(now)).copy(message_id=job_id))
                self._sent.append(batch.id)
                if hasattr(type(actor.broker), "connection"):
                    # RabbitMQ's belongs to this thread, which is about to end.
                    delattr(actor.broker, "connection")
        except Exception as error:
            logger.warning("A batch's completion could not be sent, and will be tried again: %r", error)
        finally:
            self._sending = False

"""Repairs on Dramatiq's keys. Each step is one script, so it happens whole or not at all."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..durations import from_milliseconds
from .depot import Depot, Letter, decode
from .messages import sight
from .redis import ACKS, as_text, key_pattern

_READ_AT_ONCE = 100

#: A message whose id is already there was sent by a replay that crashed before it could say so.
_SEND = """
for i = 1, #ARGV, 3 do
    if redis.call("hsetnx", KEYS[2], ARGV[i], ARGV[i + 1]) == 1 then
        redis.call("rpush", KEYS[1], ARGV[i])
    end
    redis.call("zrem", KEYS[3], ARGV[i + 2])
    redis.call("hdel", KEYS[4], ARGV[i + 2])
end
"""
#: Only if the client has still not spoken. Its jobs go to the head, since they were taken from there.
_HAND_BACK = """
if tonumber(redis.call("zscore", KEYS[1], ARGV[1]) or 0) > tonumber(ARGV[2]) then
    return {}
end
local moved = {}
for i = 3, #ARGV do
    local id = ARGV[i]
    if redis.call("srem", KEYS[2], id) == 1 and redis.call("hexists", KEYS[4], id) == 1 then
        redis.call("lpush", KEYS[3], id)
        table.insert(moved, id)
    end
end
return moved
"""


class Holding(NamedTuple):
    """What one client has taken from one queue or delay queue, and not acknowledged."""

    client_id: str
    queue_name: str
    #: By the broker's message id.
    job_ids: dict[str, str]


class RedisDepot(Depot):
    def __init__(self, broker: Any) -> None:
        super().__init__(broker)
        self._client, self._prefix = broker.client, f"{broker.namespace}:"
        self._heartbeats = f"{self._prefix}__heartbeats__"

    def knows(self, witness: str) -> bool:
        return self.last_heard(witness) > 0

    def holds(self, queue_name: str, message_id: str) -> bytes | None:
        with self.reaching():
            body: bytes | None = self._client.hget(f"{self._prefix}{queue_name}.msgs", message_id)
        return body

    def dead_letters(self, queue_name: str, wanted: Mapping[int, str | None]) -> Iterator[tuple[int, Letter]]:
        named = ((delivery_id, message_id) for delivery_id, message_id in wanted.items() if message_id)
        while some := dict(islice(named, _READ_AT_ONCE)):
            with self.reaching():
                bodies = self._client.hmget(f"{self._prefix}{queue_name}.XQ.msgs", list(some.values()))
            for (delivery_id, message_id), body in zip(some.items(), bodies, strict=True):
                if message := decode(body):
                    yield delivery_id, Letter(message, message_id)

    def send(self, queue_name: str, letters: Sequence[Letter]) -> None:
        keys = [f"{self._prefix}{queue_name}{suffix}" for suffix in ("", ".msgs", ".XQ", ".XQ.msgs")]
        values = [
            value
            for message, receipt in letters
            for value in (message.options["redis_message_id"], message.encode(), receipt or "")
        ]
        with self.reaching():
            self._client.eval(_SEND, len(keys), *keys, *values)

    def last_heard(self, client_id: str) -> int:
        """When it last sent a command, on its own clock. 0 if Redis has forgotten it."""
        with self.reaching():
            return from_milliseconds(self._client.zscore(self._heartbeats, client_id) or 0)

    def takers(self) -> list[tuple[str, str]]:
        """Each client that holds messages, with their queue."""
        with self.reaching():
            keys = set(self._client.scan_iter(key_pattern(f"{self._prefix}__acks__."), count=1000))
        found = (re.fullmatch(ACKS, as_text(key).removeprefix(self._prefix)) for key in keys)
        return sorted((match[1], match[2]) for match in found if match)

    def holding(self, client_id: str, queue_name: str) -> Holding:
        job_ids = {}
        with self.reaching():
            taken = map(as_text, self._client.smembers(self._acks(client_id, queue_name)))
            while some := list(islice(taken, _READ_AT_ONCE)):
                bodies = self._client.hmget(f"{self._prefix}{queue_name}.msgs", some)
                for message_id, body in zip(some, bodies, strict=True):
                    if body is not None:
                        job_ids[message_id] = sight(message_id, body, delayed=False).job_id or message_id
        return Holding(client_id, queue_name, job_ids)

    def hand_back(self, holding: Holding, message_ids: list[str], last_heard: int) -> set[str]:
        """Returns those that were still held, by a client that has said nothing since."""
        queue = self._prefix + holding.queue_name
        keys = self._heartbeats, self._acks(holding.client_id, holding.queue_name), queue, f"{queue}.msgs"
        with self.reaching():
            moved = self._client.eval(
                _HAND_BACK, len(keys), *keys, holding.client_id, last_heard // 1000, *message_ids
            )
        return set(map(as_text, moved))

    def _acks(self, client_id: str, queue_name: str) -> str:
        return f"{self._prefix}__acks__.{client_id}.{queue_name}"

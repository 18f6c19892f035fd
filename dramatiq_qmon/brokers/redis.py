"""Reads Dramatiq's keys with plain, bounded read commands.

Dramatiq's own commands would write a heartbeat and could start a recovery. There is no MULTI either, since a
user with only `+@read` may not send it.
"""

import re
import time
from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from typing import Any

from dramatiq.common import q_name

from ..durations import from_milliseconds
from ..text import storable_name
from .address import redis_address
from .inspector import BrokerSample, Inspector, QueueSample
from .messages import Sighting, sight
from .redis_client import redis_client

#: Messages read from the head of each list, and from what each client has taken.
_HEAD = 20
_MOST_TAKEN = 1000
_MOST_CLIENTS = 1000
_MOST_DISCOVERED = 1000
#: A larger body would keep Redis busy.
_LARGEST_BODY = 256 * 1024
#: Discovery walks the keys a few steps a sample, and rests between walks that took more than one.
_SCAN_STEPS, _SCAN_STEP_KEYS, _SCAN_REST_SECONDS = 5, 1000, 30

ACKS = re.compile(r"__acks__\.([^.]+)\.(.+)", re.DOTALL)


class RedisInspector(Inspector):
    def __init__(self, url: str, namespace: str) -> None:
        self._client = redis_client(url)
        self.address = redis_address(self._client, namespace)
        self._prefix = f"{namespace}:"
        self._cursor = 0
        self._scan_due = 0.0
        self._queues: set[str] = set()
        #: By queue, the clients that have been seen to take its messages.
        self._takers: defaultdict[str, set[str]] = defaultdict(set)
        self._sightings: dict[tuple[str, str], Sighting] = {}

    def sample(
        self, queue_names: Collection[str], active: Collection[str], witnesses: Collection[str]
    ) -> BrokerSample:
        self._discover()
        clients = self._read_clients(witnesses)
        queues = {name: QueueSample(has_identities=True) for name in self._queues.union(queue_names)}
        self._sight(queues, self._read_queues(queues, clients))
        return BrokerSample(queues, clients.keys() & witnesses, clients)

    def expect(self, queue_name: str, client_id: str) -> None:
        self._takers[queue_name].add(client_id)

    def find(self, queue_name: str, message_ids: Collection[str], *, delayed: bool) -> set[str]:
        pipeline = self._client.pipeline(transaction=False)
        for message_id in message_ids:
            pipeline.hexists(self._bodies(queue_name, delayed), message_id)
        return {
            message_id for message_id, exists in zip(message_ids, pipeline.execute(), strict=True) if exists
        }

    def close(self) -> None:
        self._client.close()

    def _discover(self) -> None:
        if time.monotonic() < self._scan_due:
            return
        pattern = key_pattern(self._prefix)
        resumed = self._cursor != 0
        for _ in range(_SCAN_STEPS):
            self._cursor, keys = self._client.scan(self._cursor, match=pattern, count=_SCAN_STEP_KEYS)
            for name in (as_text(key).removeprefix(self._prefix) for key in keys):
                if acks := ACKS.fullmatch(name):
                    self.expect(q_name(acks[2]), acks[1])
                # A colon means that the key is of another namespace, whose name starts with ours.
                elif name.endswith(".msgs") and ":" not in name and storable_name(name) == name:
                    self._queues.add(q_name(name.removesuffix(".msgs")))
                if len(self._queues) > _MOST_DISCOVERED:
                    self._queues.pop()
            if self._cursor == 0:
                self._scan_due = time.monotonic() + _SCAN_REST_SECONDS * resumed
                return

    def _read_clients(self, witnesses: Collection[str]) -> dict[str, int]:
        key = f"{self._prefix}__heartbeats__"
        clients = {
            as_text(name): seen
            for name, seen in self._client.zrange(key, -_MOST_CLIENTS, -1, withscores=True)
        }
        others = list(set(witnesses).union(*self._takers.values()) - clients.keys())
        pipeline = self._client.pipeline(transaction=False)
        for client_id in others:
            pipeline.zscore(key, client_id)
        clients.update(zip(others, pipeline.execute(), strict=True))
        return {client_id: from_milliseconds(seen) for client_id, seen in clients.items() if seen is not None}

    def _read_queues(
        self, queues: dict[str, QueueSample], clients: Collection[str]
    ) -> list[tuple[str, bool, str]]:
        """Fill in the counts, and return the queue, lane and id of each message worth reading."""
        pipeline = self._client.pipeline(transaction=False)
        for name in queues:
            key = self._prefix + name
            pipeline.llen(key).llen(f"{key}.DQ").zcard(f"{key}.XQ").hlen(f"{key}.msgs")
            pipeline.lrange(key, 0, _HEAD - 1).lrange(f"{key}.DQ", 0, _HEAD - 1)
            for client_id in self._takers.get(name, ()):
                acks = f"{self._prefix}__acks__.{client_id}.{name}"
                pipeline.scard(acks).scard(f"{acks}.DQ").srandmember(acks, _MOST_TAKEN)
        answers = iter(pipeline.execute())

        wanted = []
        for name, queue in queues.items():
            queue.ready, queue.delayed, queue.dead, bodies, head, delayed_head = islice(answers, 6)
            listed = queue.ready
            for client_id in list(self._takers.get(name, ())):
                count, delayed_count, ids = islice(answers, 3)
                listed += count
                queue.taken[client_id] = set(map(as_text, ids))
                queue.taken_delayed[client_id] = delayed_count
                if not count and not delayed_count and client_id not in clients:
                    self._takers[name].remove(client_id)
            some_taken = [message_id for ids in queue.taken.values() for message_id in sorted(ids)[:_HEAD]]
            queue.all_sighted = len(head) + len(some_taken) == listed
            queue.has_stray_bodies = bodies > listed
            wanted += [(name, False, message_id) for message_id in (*map(as_text, head), *some_taken)]
            wanted += [(name, True, as_text(message_id)) for message_id in delayed_head]
        return wanted

    def _sight(self, queues: dict[str, QueueSample], wanted: list[tuple[str, bool, str]]) -> None:
        """Each body is read once, however long it stays."""
        known, self._sightings = self._sightings, {}
        new = [
            (name, delayed, message_id)
            for name, delayed, message_id in wanted
            if (name, message_id) not in known
        ]
        sizes = dict(zip(new, self._each("hstrlen", new), strict=True))
        small = [message for message in new if 0 < sizes[message] <= _LARGEST_BODY]
        bodies = dict(zip(small, self._each("hget", small), strict=True))
        for message in wanted:
            name, delayed, message_id = message
            if sizes.get(message) != 0:
                sighting = known.get((name, message_id)) or sight(
                    message_id, bodies.get(message), delayed=delayed
                )
                self._sightings[name, message_id] = sighting
                queues[name].sightings.append(sighting)

    def _each(self, command: str, messages: list[tuple[str, bool, str]]) -> list[Any]:
        pipeline = self._client.pipeline(transaction=False)
        for name, delayed, message_id in messages:
            getattr(pipeline, command)(self._bodies(name, delayed), message_id)
        return list(pipeline.execute())

    def _bodies(self, queue_name: str, delayed: bool) -> str:
        return f"{self._prefix}{queue_name}{'.DQ' * delayed}.msgs"


def as_text(value: bytes | str) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")


def key_pattern(prefix: str) -> str:
    return re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*"

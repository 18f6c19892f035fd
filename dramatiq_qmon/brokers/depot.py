"""What repairs do to a broker. This one serves any broker, through Dramatiq's own interface."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from dramatiq import Broker, Message
from dramatiq.common import q_name

from ..errors import BrokerUnavailable
from ..lifecycle.stamp import delivery_id_of, keeps_its_stamp
from .address import address_of


class Letter(NamedTuple):
    message: Message[Any]
    #: What removes the dead letter that it is, or takes the place of.
    receipt: Any = None


class Depot:
    """For one thread, and one repair."""

    def __init__(self, broker: Broker) -> None:
        self.address = address_of(broker)
        self._broker = broker

    def knows(self, witness: str) -> bool:
        """See `witness_of`."""
        return False

    def holds(self, queue_name: str, message_id: str) -> bytes | None:
        """The body of a message that is waiting or taken, where the broker can be asked."""
        return None

    def sorting(self, queue_name: str) -> AbstractContextManager[object]:
        """Dead letters are read and sent inside this. Those that were passed over are all kept."""
        return nullcontext()

    def dead_letters(self, queue_name: str, wanted: Mapping[int, str | None]) -> Iterator[tuple[int, Letter]]:
        """`wanted` has the broker's message id by delivery id, which comes with each letter that is found."""
        for dead in list(self._stub_dead_letters(queue_name)):
            message = getattr(dead, "_message", dead)
            if (delivery_id := delivery_id_of(message)) in wanted:
                yield delivery_id, Letter(message, dead)

    def send(self, queue_name: str, letters: Sequence[Letter]) -> None:
        """A dead letter goes only once its replacement is safe."""
        token = keeps_its_stamp.set(True)
        try:
            for message, receipt in letters:
                with self.reaching():
                    self._broker.enqueue(message)
                dead = self._stub_dead_letters(queue_name)
                dead[:] = [one for one in dead if one is not receipt]
        finally:
            keeps_its_stamp.reset(token)

    def send_one(self, message: Message[Any]) -> None:
        self.send(message.queue_name, [Letter(message)])

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except BrokerUnavailable:
            raise
        except Exception as error:
            reason = next(iter(str(error).splitlines()), "") or type(error).__name__
            raise BrokerUnavailable(f"cannot use {self.address}: {reason}") from None

    def _stub_dead_letters(self, queue_name: str) -> list[Any]:
        by_queue: dict[str, list[Any]] = vars(self._broker).get("dead_letters_by_queue", {})
        return by_queue.get(q_name(queue_name), [])


def decode(body: bytes | None) -> Message[Any] | None:
    """With this process's encoder, which is JSON unless the application was loaded and chose another."""
    with suppress(Exception):
        if body and isinstance((message := Message.decode(body)).options, dict):
            return message
    return None

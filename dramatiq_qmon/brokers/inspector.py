"""What any broker can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from msgspec import Struct, field

from ..durations import now
from .address import BrokerAddress
from .messages import Sighting


class QueueSample(Struct):
    #: Just before it was counted, on this host's clock.
    at: int = field(default_factory=now)
    #: Messages that no worker has taken.
    ready: int = 0
    #: The same, on the delay queue.
    delayed: int = 0
    dead: int = 0

    #: RabbitMQ counts the consumers of the queue.
    consumers: int | None = None

    # Redis names what each client has taken, and lets messages be read.
    #: By client id, up to 1,000 of the messages that it has taken and not acknowledged.
    taken: dict[str, set[str]] = {}
    #: By client id, how many delayed messages it keeps.
    taken_delayed: dict[str, int] = {}
    #: The first messages of both lists, and some of the taken.
    sightings: list[Sighting] = []
    #: `sightings` has every message of the queue that is not delayed.
    all_sighted: bool = False
    #: Whether `find` can be used.
    has_identities: bool = False
    #: Someone deleted the list alone, so `find` also finds messages that will never run.
    has_stray_bodies: bool = False


class BrokerSample(Struct):
    #: Every queue that was asked about or discovered.
    queues: dict[str, QueueSample]
    #: Those of the offered witnesses (see `witness_of`) that this server knows.
    witnesses: set[str]
    #: Redis: when each client last sent a command, on its own clock.
    clients: dict[str, int] = {}


class Inspector(ABC):
    """Only reads, at a cost that does not grow with the queues. Used by one thread at a time."""

    address: BrokerAddress

    @abstractmethod
    def sample(
        self, queue_names: Collection[str], active: Collection[str], witnesses: Collection[str]
    ) -> BrokerSample:
        """`active` are the queues that should exist, since they have rows or workers."""

    def expect(self, queue_name: str, client_id: str) -> None:  # noqa: B027
        """Say that a client works on a queue, which saves discovering it."""

    def find(self, queue_name: str, message_ids: Collection[str], *, delayed: bool) -> set[str]:
        """Those of the messages that still exist. Called only where the sample `has_identities`."""
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None: ...

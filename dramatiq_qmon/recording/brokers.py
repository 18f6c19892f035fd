"""The brokers that this process has used."""

from dramatiq import Broker

from ..brokers.address import BrokerAddress, address_of, witness_of
from ..brokers.messages import encoder_name
from ..operations.declarations import DeclaredBroker


class Brokers(dict[Broker, int]):
    """The id of each, which is worked out when it is first asked for."""

    def __init__(self) -> None:
        self._addresses: dict[int, BrokerAddress] = {}

    def __missing__(self, broker: Broker) -> int:
        address = address_of(broker)
        self._addresses[address.id] = address
        return self.setdefault(broker, address.id)

    def describe(self, broker: Broker) -> DeclaredBroker:
        return DeclaredBroker(self._addresses[self[broker]], witness_of(broker), encoder_name())

    def describe_all(self) -> set[DeclaredBroker]:
        return set(map(self.describe, list(self)))

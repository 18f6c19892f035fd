"""The brokers that this process has used."""

from dramatiq import Broker

from ..brokers.address import BrokerAddress, address_of, witness_of
from ..brokers.messages import encoder_name
from ..operations.declarations import DeclaredBroker


class Brokers:
    def __init__(self) -> None:
        self._known: dict[Broker, tuple[int, BrokerAddress]] = {}

    def id_of(self, broker: Broker) -> int:
        if (known := self._known.get(broker)) is None:
            address = address_of(broker)
            known = self._known[broker] = address.id, address
        return known[0]

    def describe(self, broker: Broker) -> DeclaredBroker:
        self.id_of(broker)
        return DeclaredBroker(self._known[broker][1], witness_of(broker), encoder_name())

    def describe_all(self) -> set[DeclaredBroker]:
        return set(map(self.describe, list(self._known)))

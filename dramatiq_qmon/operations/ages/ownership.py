"""Whether the inspected broker is the one that rows and heartbeats belong to."""

from ...brokers.address import REDIS, BrokerAddress
from ...brokers.inspector import BrokerSample
from .ledger import Ledger


class Ownership:
    def __init__(self, address: BrokerAddress) -> None:
        self._address = address
        #: The ids under which processes know this broker. A proof is kept, since a flush can erase it.
        self.ids = {address.id}

    def learn(self, ledger: Ledger, sample: BrokerSample, alive_since: int) -> list[tuple[int, int]]:
        """Returns the aliases that are worth keeping for other readers."""
        address, witnesses = self._address, ledger.witnesses
        # Servers can share a cluster name. The one that a live worker uses has its consumers.
        doubted = {
            load.broker_id
            for beat in ledger.heartbeats.values()
            for name, load in beat.queues.items()
            if beat.seen_at >= alive_since
            and load.consumers
            and name in sample.queues
            and sample.queues[name].consumers == 0
        }
        proven = {one for witness in sample.witnesses for one in witnesses.get(witness, ())} - doubted
        proven = {
            one for one in proven if (b := ledger.brokers.get(one)) and b.address.space == address.space
        }
        self.ids |= proven
        self.ids |= {one for one, same in ledger.aliases.items() if same in self.ids}
        unknown = proven - ledger.aliases.keys() - {address.id}
        return [(one, address.id) for one in unknown if address.kind == REDIS]

    def mismatch(self, ledger: Ledger, alive_since: int) -> str | None:
        """What to change, if jobs or workers exist and none of them is on this broker."""
        live = (beat for beat in ledger.heartbeats.values() if beat.seen_at >= alive_since)
        in_use = {load.broker_id for beat in live for load in beat.queues.values() if load.consumers}
        in_use |= {lane.broker_id for lane in ledger.backlogs}
        if not in_use or in_use & self.ids:
            return None
        theirs = sorted(
            {
                str(broker.address) if (broker := ledger.brokers.get(one)) else "another broker"
                for one in in_use
            }
        )
        return f"jobs go through {' and '.join(theirs)}; point broker_url there, not at {self._address}"

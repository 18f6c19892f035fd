"""Whether the inspected broker is the one that rows and heartbeats belong to."""

from ...brokers.address import BrokerAddress
from ...brokers.inspector import BrokerSample
from .ledger import Ledger


class Ownership:
    def __init__(self, address: BrokerAddress) -> None:
        self._address = address
        #: The ids under which processes know this broker. A proof is kept, since a flush can erase it.
        self.ids = {address.id}

    def learn(self, ledger: Ledger, sample: BrokerSample) -> None:
        witnesses = ledger.witnesses
        for broker_id in (one for witness in sample.witnesses for one in witnesses.get(witness, ())):
            broker = ledger.brokers.get(broker_id)
            if broker and (broker.address.kind, broker.address.space) == (
                self._address.kind,
                self._address.space,
            ):
                self.ids.add(broker_id)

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

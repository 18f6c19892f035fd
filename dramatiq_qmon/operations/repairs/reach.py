"""Whether a message that is rebuilt here would reach the workers of the job that it stands for."""

from functools import cache

from ...brokers.depot import Depot
from ...brokers.messages import encoder_name
from ...storage import Repository
from ..declarations import read_alias, read_broker
from ..heartbeats import HEARTBEATS


class Reach:
    def __init__(self, repository: Repository, depot: Depot) -> None:
        self._repository, self._depot = repository, depot
        self.obstacle = cache(self._obstacle)

    def _obstacle(self, broker_id: int) -> str | None:
        declared = read_broker(self._repository, broker_id)
        if declared and declared.encoder not in (None, encoder_name()):
            return f"its application encodes messages with {declared.encoder}; load it with --app MODULE"
        return self.doubt(broker_id)

    def doubt(self, broker_id: int) -> str | None:
        """Why the depot's broker may not be that one."""
        if (declared := read_broker(self._repository, broker_id)) is None:
            return None
        here, there = self._depot.address, declared.address
        if here.id == broker_id or here.id == read_alias(self._repository, broker_id):
            return None
        loads = (
            load for beat in HEARTBEATS.read_all(self._repository).values() for load in beat.queues.values()
        )
        witnesses = {declared.witness, *(load.witness for load in loads if load.broker_id == broker_id)}
        if (here.kind, here.space) == (there.kind, there.space) and any(
            map(self._depot.knows, filter(None, witnesses))
        ):
            return None
        return f"the application uses {there}, and nothing shows that {here} is the same broker"

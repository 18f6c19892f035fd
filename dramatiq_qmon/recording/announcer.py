"""Tells the repository about this application: its pools, actors, brokers and database."""

import logging
import socket
import time

from ..lifecycle.stamp import Stamp
from ..operations import origins
from ..operations.clock import Clock
from ..operations.declarations import (
    DeclaredBroker,
    declare_actors,
    declare_alias,
    declare_broker,
    declare_pools,
)
from ..operations.skew import report_skew
from ..settings import Settings
from ..storage import Repository
from ..text import storable_name
from .actors import Actors
from .brokers import Brokers

#: Everything is said again this often, in case the database was replaced.
_REPEAT_SECONDS = 60
#: Bounds the memory that damaged stamps can take.
_MOST_ORIGINS = 1000

logger = logging.getLogger("dramatiq_qmon")


class Announcer:
    def __init__(
        self, settings: Settings, repository: Repository, actors: Actors, configured_at: int
    ) -> None:
        self.brokers = Brokers()
        self.origin = origins.origin_of(repository)
        self._settings = settings
        self._repository = repository
        self._actors = actors
        self._configured_at = configured_at
        self._repeat_at = 0.0
        self._declared_actors = 0
        self._declared_brokers: set[DeclaredBroker] = set()
        self._registered = {None, self.origin}
        #: When each origin that is not known to be registered is next looked up.
        self._strangers: dict[int, float] = {}
        self._warned = False
        self._aliases: set[tuple[int, int]] = set()
        self._declared_aliases: set[tuple[int, int]] = set()

    def notice(self, stamp: Stamp, broker_id: int) -> None:
        """Called from hooks, with a message's stamp and the broker that delivered it."""
        if (
            stamp.broker_id != broker_id
            and stamp.broker_id is not None
            and len(self._aliases) < _MOST_ORIGINS
        ):
            self._aliases.add((stamp.broker_id, broker_id))
        origin = stamp.origin
        if origin not in self._registered and origin is not None and len(self._strangers) < _MOST_ORIGINS:
            # The producer gets a while to register.
            self._strangers.setdefault(origin, time.monotonic() + self._settings.heartbeat_timeout / 2)

    def announce(self, clock: Clock) -> None:
        if time.monotonic() >= self._repeat_at:
            origins.register_origin(self._repository, self.origin)
            report_skew(self._repository, storable_name(socket.gethostname()), clock.offset, clock.now())
            if self._settings.pools:
                declare_pools(self._repository, self._settings.pools, self._configured_at + clock.offset)
            self._declared_actors, self._declared_brokers = 0, set()
            self._repeat_at = time.monotonic() + _REPEAT_SECONDS
        if (count := len(self._actors.profiles)) != self._declared_actors:
            declare_actors(self._repository, self._actors.declared())
            self._declared_actors = count
        for broker in self.brokers.describe_all() - self._declared_brokers:
            declare_broker(self._repository, broker)
            self._declared_brokers.add(broker)
        for alias in self._aliases.copy() - self._declared_aliases:
            declare_alias(self._repository, *alias)
            self._declared_aliases.add(alias)
        for origin, due in self._strangers.copy().items():
            if time.monotonic() >= due:
                self._look_up(origin, clock)
                del self._strangers[origin]

    def _look_up(self, origin: int, clock: Clock) -> None:
        if origins.is_registered(self._repository, origin):
            self._registered.add(origin)
            return
        origins.report_stranger(self._repository, origin, origins.Stranger(clock.now(), socket.gethostname()))
        if not self._warned:
            self._warned = True
            logger.warning(
                "A producer writes to another database than this worker's (%s), so its jobs get a row only "
                "when they start. Give every process the same QMON_DATABASE_URL.",
                self._repository.address,
            )

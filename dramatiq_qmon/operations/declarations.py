"""An application tells the repository its actors, pools and brokers, so that readers need no copy of them."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from ..brokers.address import BrokerAddress
from ..ids import format_id
from ..lifecycle import totals
from ..settings.pool_table import Cell, PoolTable
from ..storage import Changes, Repository
from .names import admit_names
from .notes import Notes


class _DeclaredCell(Struct, array_like=True):
    declared_at: int
    pool: str
    field: str
    value: Any


class DeclaredBroker(Struct, frozen=True):
    address: BrokerAddress
    #: That of the process which declared it last. See `witness_of`.
    witness: str | None
    #: See `encoder_name`.
    encoder: str | None = None


_BROKERS = Notes("broker", DeclaredBroker)
_ALIASES = Notes("alias", int)
_POOLS = Notes("pools", list[_DeclaredCell])


def declare_actors(repository: Repository, actors: Collection[tuple[str, str]]) -> None:
    """Start each (queue, actor) at 0."""
    names, changes = admit_names(repository, actors), Changes()
    for pair in actors:
        changes.amounts[totals.DECLARED, *names.label(*pair), ""] = 0
    with repository.transaction([]):
        repository.write(changes)


def declare_broker(repository: Repository, broker: DeclaredBroker) -> None:
    _BROKERS.write(repository, broker, format_id(broker.address.id))


def read_broker(repository: Repository, broker_id: int) -> DeclaredBroker | None:
    return _BROKERS.read(repository, format_id(broker_id))


def declare_alias(repository: Repository, broker_id: int, same_id: int) -> None:
    """Keep a proof that two addresses are one broker, since the broker's own proofs expire."""
    _ALIASES.write(repository, same_id, format_id(broker_id))


def read_alias(repository: Repository, broker_id: int) -> int | None:
    return _ALIASES.read(repository, format_id(broker_id))


def declare_pools(repository: Repository, cells: Sequence[Cell], configured_at: int) -> None:
    """Keep the newest explicit value of each cell. Defaults are never stored, so they overwrite nothing."""
    with repository.transaction([_POOLS.lock()]):
        offered = [*(_POOLS.read(repository) or []), *(_DeclaredCell(configured_at, *cell) for cell in cells)]
        newest = {(cell.pool, cell.field): cell for cell in sorted(offered, key=_age_order)}
        changes = Changes()
        _POOLS.put(changes, sorted(newest.values(), key=_age_order))
        repository.write(changes)


def read_pools(repository: Repository, own: Sequence[Cell]) -> PoolTable:
    """The reader's own settings win over the application's."""
    declared = (Cell(cell.pool, cell.field, cell.value) for cell in _POOLS.read(repository) or [])
    return PoolTable([*declared, *own])


def _age_order(cell: _DeclaredCell) -> int:
    return cell.declared_at

"""Reads the `pools` setting."""

import re
from collections.abc import Callable, Mapping

from ..durations import parse_duration
from ..errors import nearest, suggest
from ..text import parse_choice, parse_count, parse_names
from .pool_table import DEFAULT_POOLS, Cell

_FIELDS: dict[str, Callable[[object], object]] = {
    "threshold": parse_duration,
    "severity": parse_choice("page", "ticket"),
    "queues": parse_names,
    "time_limit": parse_duration,
    "tries": parse_count,
    "min_backoff": parse_duration,
    "max_backoff": parse_duration,
    "processes": parse_count,
    "threads": parse_count,
    "helps": parse_names,
}
_EXAMPLE = '{"interactive": {"threshold": "10s"}}'


def parse_pools(value: object) -> tuple[Cell, ...]:
    if not isinstance(value, Mapping):
        raise ValueError(f"expected a table of pools, such as {_EXAMPLE}")
    cells = tuple(cell for name, fields in value.items() for cell in _parse_pool(name, fields))
    owners: dict[str, str] = {}
    for cell in cells:
        for queue in cell.value if cell.field == "queues" else ():
            if owners.setdefault(queue, cell.pool) != cell.pool:
                raise ValueError(f"{queue!r} is in both {owners[queue]!r} and {cell.pool!r}")
    return cells


def _parse_pool(name: object, fields: object) -> list[Cell]:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w.-]{0,99}", name, re.ASCII):
        raise ValueError(f"{name!r} cannot name a pool; use letters, digits, dashes and underscores")
    if not isinstance(fields, Mapping):
        raise ValueError(f"{name}: expected a table of values, as in {_EXAMPLE}")
    cells = []
    for field, value in fields.items():
        if field not in _FIELDS:
            raise ValueError(f"{name}.{field} is unknown; {suggest(str(field), _FIELDS)}")
        try:
            cells.append(Cell(name, field, _FIELDS[field](value)))
        except ValueError as error:
            raise ValueError(f"{name}.{field}: {error}") from None
    if name not in DEFAULT_POOLS:
        # Taken as a new pool, a misspelt name would leave the intended threshold unchanged.
        near = nearest(name.lower(), DEFAULT_POOLS, 0.75)
        if near and "queues" not in fields:
            raise ValueError(
                f"no pool is named {name!r}; did you mean {near!r}? If it is new, set its queues"
            )
        if "threshold" not in fields:
            raise ValueError(f"{name} is a new pool, so it needs a threshold")
    return cells

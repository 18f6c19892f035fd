"""Notices producers that write to another database than their workers.

Addresses cannot be compared, since one database goes by many. So each process registers its own name for
the database, its origin, and stamps it on messages. An origin not registered here is another database.
"""

import socket

from msgspec import Struct

from ..durations import SECOND
from ..ids import format_id, id_of
from ..storage import Repository
from .notes import Notes

#: How long a split is reported after the last message that showed it.
_REMEMBERED = 600 * SECOND


class Stranger(Struct):
    """A worker's report of an origin that is not registered."""

    seen_at: int
    host: str


_REGISTERED = Notes("origin", bool)
_STRANGERS = Notes("stranger", Stranger)


def origin_of(repository: Repository) -> int:
    address = repository.address or ""
    is_file = address.startswith(("sqlite:", "file:"))
    return id_of(address, socket.gethostname() if is_file else None)


def register_origin(repository: Repository, origin: int) -> None:
    if not is_registered(repository, origin):
        _REGISTERED.write(repository, True, format_id(origin))


def is_registered(repository: Repository, origin: int) -> bool:
    return bool(_REGISTERED.read(repository, format_id(origin)))


def report_stranger(repository: Repository, origin: int, stranger: Stranger) -> None:
    _STRANGERS.write(repository, stranger, format_id(origin))


def read_strangers(repository: Repository, now: int) -> list[Stranger]:
    reports = _STRANGERS.read_all(repository).items()
    return [
        stranger
        for name, stranger in reports
        if stranger.seen_at > now - _REMEMBERED and not _REGISTERED.read(repository, name)
    ]


def forget_strangers(repository: Repository, now: int) -> None:
    for name, stranger in _STRANGERS.read_all(repository).items():
        if stranger.seen_at < now - _REMEMBERED:
            _STRANGERS.write(repository, None, name)

"""Hosts whose clocks are off say so, since a producer has no heartbeat to show it."""

from msgspec import Struct

from ..durations import SECOND
from ..storage import Repository
from .notes import Notes

#: A smaller offset is corrected without a word.
NOTABLE_OFFSET = 2 * SECOND
_REMEMBERED = 3600 * SECOND


class Skew(Struct):
    #: What the host adds to its clock to get the database's.
    offset: int
    seen_at: int


_SKEWS = Notes("skew", Skew)


def report_skew(repository: Repository, host: str, offset: int, now: int) -> None:
    if abs(offset) > NOTABLE_OFFSET:
        _SKEWS.write(repository, Skew(offset, now), host)


def read_skews(repository: Repository, now: int) -> dict[str, int]:
    return {
        host: skew.offset
        for host, skew in _SKEWS.read_all(repository).items()
        if skew.seen_at > now - _REMEMBERED
    }


def forget_skews(repository: Repository, now: int) -> None:
    for host, skew in _SKEWS.read_all(repository).items():
        if skew.seen_at <= now - _REMEMBERED:
            _SKEWS.write(repository, None, host)

"""Ids are 63-bit integers, which every database indexes compactly."""

import hashlib
import itertools
import os
from collections.abc import Iterator

ID_LIMIT = 2**63


def id_sequence() -> Iterator[int]:
    """Consecutive ids from a random start: no coordination, and one process's rows sit together."""
    return itertools.count(int.from_bytes(os.urandom(8)) % (ID_LIMIT - 2**48) + 1)


def id_of(*parts: object) -> int:
    """The id that these values have in every process."""
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest()) % ID_LIMIT


def format_id(value: int) -> str:
    """Ids are shown as text, since JavaScript and spreadsheets round integers of this size."""
    return f"{value:016x}"

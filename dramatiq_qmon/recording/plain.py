"""Recognises many values at once as needing no masking or converting, at a fraction of the cost of each."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, islice
from typing import Any

from ..text import storable

_TYPES = frozenset({str, int, float, bool, type(None), list, dict})
LONGEST_KEY = 1024
#: A longer integer is slow to spell.
MOST_BITS = 1023


def count_plain(
    values: list[Any], is_secret_name: Callable[[str], bool], most: int, depth: int
) -> int | None:
    """How many values these are, with all inside them. None unless a copy of each would be the same.

    Also None past `most` values or characters, or past `depth` levels.
    """
    count = characters = 0
    for _ in range(depth):
        if (count := count + len(values)) > most:
            return None
        by_type: defaultdict[type, list[Any]] = defaultdict(list)
        for value in values:
            by_type[type(value)].append(value)
        if not _TYPES.issuperset(by_type):
            return None
        keys = list(islice(chain.from_iterable(by_type[dict]), most + 1))
        if not {str}.issuperset(map(type, keys)):
            return None
        if (characters := characters + sum(map(len, chain(by_type[str], keys)))) > most:
            return None
        text = " ".join(chain(by_type[str], names := set(keys)))
        if (
            "://" in text
            or storable(text) != text
            # It may be a message, whose positional arguments have names of their own.
            or "actor_name" in names
            or any(len(name) > LONGEST_KEY or is_secret_name(name) for name in names)
            or max(map(int.bit_length, by_type[int]), default=0) > MOST_BITS
            or not all(map(math.isfinite, by_type[float]))
        ):
            return None
        inside = chain.from_iterable(chain(by_type[list], map(dict.values, by_type[dict])))
        if not (values := list(islice(inside, most + 1))):
            return count
    return None

"""Turns a job's arguments into JSON that is safe to keep: masked, and cut at a bounded cost."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain, islice, repeat
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from ..lifecycle.records import Details
from ..text import CUT_MARK, storable
from .plain import LONGEST_KEY, MOST_BITS, count_plain
from .secrets import MASK, Secrets, remover

ARGUMENTS_LIMIT = 64 * 1024
NO_ARGUMENTS = Details('{"args":[],"kwargs":{}}', True)
NOT_STORED = "[not stored: unknown signature]"

#: Each secret has to be sought in all other arguments, inside the job's time limit.
_MOST_SECRETS = 32
_TOO_MANY_SECRETS = Details('{"args":["[not stored: too many secrets]"],"kwargs":{}}')
_DEEPEST = 32
#: How many values past the cut, or inside a masked one, are still searched for secrets.
_SEARCH_LIMIT = 5000
#: A list of so many values is looked through a slice at a time.
_MANY, _SLICE, _SLICE_BYTES = 16, 256, ARGUMENTS_LIMIT // 4
_MOST_PLAIN = 2 * ARGUMENTS_LIMIT
#: Types whose `str` is short and holds no other object. Any other `repr` could be huge or hold secrets.
_PLAIN_TYPES = (UUID, Decimal, date, time, timedelta, PurePath, Enum, float)
_TEXTS, _SCALARS = (str, bytes), (int, *_PLAIN_TYPES)

#: The parameter name of each positional argument of a call to an actor. None if they are unknown.
ParameterNames = Callable[[str, Sequence[Any], Mapping[str, Any]], Iterable[str] | None]


def describe_arguments(
    actor_name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    names_of: ParameterNames,
    secrets: Secrets,
) -> Details:
    """Also adds the masked values to `secrets`."""
    # With room for the marks of a cut, so that one pass is usually enough.
    budget = ARGUMENTS_LIMIT - 512
    while True:
        copier = _Copier(names_of, secrets, budget)
        copy = copier.call(actor_name, args, kwargs, 0)
        if len(secrets.values) > _MOST_SECRETS:
            return _TOO_MANY_SECRETS
        data = msgspec.json.encode(copy)
        if secrets.values:
            # The same value may stand under an innocent name, as in a callback's error text.
            spellings = map(storable, secrets.spellings())
            if leaks := [text for text in spellings if msgspec.json.encode(text)[1:-1] in data]:
                remove = remover(leaks)
                data = msgspec.json.encode({part: _without(remove, values) for part, values in copy.items()})
        if len(data) <= ARGUMENTS_LIMIT:
            return Details(data.decode(), copier.whole and not secrets.values)
        # The budget counts characters, and escapes take more bytes than that.
        budget = int(budget * 0.95 * ARGUMENTS_LIMIT / len(data))


def describe_options(options: dict[str, Any], names_of: ParameterNames, secrets: Secrets) -> str | None:
    """None unless they can be kept whole, since only a replay needs them."""
    copier = _Copier(names_of, secrets, ARGUMENTS_LIMIT)
    data = msgspec.json.encode(copier._value(options, 0))
    return data.decode() if copier.whole and not secrets.values and len(data) <= ARGUMENTS_LIMIT else None


def find_secrets(value: Any, names_of: ParameterNames, secrets: Secrets) -> None:
    """Add the secrets in a value that is not stored."""
    _Copier(names_of, secrets, ARGUMENTS_LIMIT)._value(value, 0)


class _Copier:
    def __init__(self, names_of: ParameterNames, secrets: Secrets, budget: int) -> None:
        self.whole = True
        self._names_of = names_of
        self._secrets = secrets
        self._budget = budget
        self._search_budget = _SEARCH_LIMIT
        #: Keys that need no second look, as in a list of records.
        self._plain_keys: set[str] = set()
        self._may_be_plain = True

    def call(
        self, actor_name: str, args: Sequence[Any], kwargs: Mapping[str, Any], depth: int
    ) -> dict[str, Any]:
        if (names := self._names_of(actor_name, args, kwargs)) is not None:
            positional = self._list(args, depth, names)
        elif positional := [NOT_STORED] if args else []:
            # Any of the texts may be a password. Numbers are left, or no error would keep its ids.
            self.whole = False
            self._search(((None, value) for value in args[:16] if isinstance(value, str)), masked=True)
            self._search([(None, args)], masked=False)
        return {"args": positional, "kwargs": self._mapping(kwargs, depth)}

    def _list(
        self, values: Iterable[Any], depth: int, names: Iterable[str | None] = repeat(None)
    ) -> list[Any]:
        copies: list[Any] = []
        for name, value in (remaining := zip(names, values, strict=False)):
            if self._budget <= 0:
                return [*copies, self._cut(chain([(name, value)], remaining))]
            copies.append(self._value(value, depth + 1) if name is None else self._named(name, value, depth))
        return copies

    def _long_list(self, values: Sequence[Any], depth: int) -> list[Any]:
        """Takes slices as they are for as long as they are plain and fit, and the rest one by one."""
        # The first value's width sizes the slices, or rows far past the cut would be looked through.
        before, copies = self._budget, [self._value(values[0], depth + 1)]
        size = usual = min(_SLICE, _SLICE_BYTES // (before - self._budget))
        while size >= _MANY and self._count_plain(some := values[len(copies) : len(copies) + size], depth):
            if (length := len(msgspec.json.encode(some)) - 1) <= self._budget:
                self._budget -= length
                copies += some
            else:
                size //= 4
        for position in range(len(copies), len(values)):
            if self._budget <= 0:
                return [*copies, self._cut_list(values, position, usual, depth)]
            copies.append(self._value(values[position], depth + 1))
        return copies

    def _cut_list(self, values: Sequence[Any], start: int, size: int, depth: int) -> str:
        """Plain slices hold no secret, so the search passes over them."""
        passed = 0
        while size >= _MANY and self._search_budget > 0 and passed < 4 * _SEARCH_LIMIT:
            if not (count := self._count_plain(some := values[start : start + size], depth)):
                break
            self._search_budget -= len(some)
            start, passed = start + len(some), passed + count
        return self._cut(zip(repeat(None), values[start : start + _SEARCH_LIMIT]))

    def _count_plain(self, values: Sequence[Any], depth: int) -> int | None:
        if not (values and self._may_be_plain):
            return None
        count = count_plain(list(values), self._secrets.is_secret_name, _MOST_PLAIN, _DEEPEST - depth - 1)
        # One failure ends it, or nested lists would each be looked through again.
        self._may_be_plain = count is not None
        return count

    def _mapping(self, mapping: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        for key, value in (remaining := iter(mapping.items())):
            if self._budget <= 0:
                return copy | {CUT_MARK: self._cut(chain([(key, value)], remaining))}
            if type(key) is str and key in self._plain_keys:
                self._budget -= len(key) + 3
                copy[key] = self._value(value, depth + 1)
                continue
            self.whole &= type(key) is str
            name = self._text(key if isinstance(key, str) else str(self._value(key, _DEEPEST)), LONGEST_KEY)
            self._budget -= len(name) + 3
            copy[name] = self._named(key, value, depth)
            if name == key and not self._secrets.is_secret_name(name):
                self._plain_keys.add(name)
        return copy

    def _named(self, name: Any, value: Any, depth: int) -> Any:
        if not self._secrets.is_secret(name, value):
            return self._value(value, depth + 1)
        self.whole = False
        self._budget -= len(MASK) + 3
        self._search([(None, value)], masked=True)
        return MASK

    def _cut(self, rest: Iterable[tuple[Any, Any]]) -> str:
        self.whole = False
        self._search(rest, masked=False)
        return CUT_MARK

    def _value(self, value: Any, depth: int) -> Any:
        """Each takes from the budget about what it will take as JSON, with its comma."""
        kind = type(value)
        if kind is str:
            if len(value) > self._budget or "://" in value or not value.isprintable():
                value = self._text(value, self._budget)
            self._budget -= len(value) + 3
            return value
        if kind is int and (bits := value.bit_length()) <= MOST_BITS:
            self._budget -= bits // 3 + 2
            return value
        if value is None or kind is bool:
            self._budget -= 6
            return value
        if kind is float and math.isfinite(value):
            self._budget -= len(repr(value)) + 1
            return value
        if depth < _DEEPEST:
            self._budget -= 2
            if kind is dict:
                return self._message(value, depth) if _is_message(value) else self._mapping(value, depth)
            if kind is list or kind is tuple:
                self.whole &= kind is list
                return self._long_list(value, depth) if len(value) >= _MANY else self._list(value, depth)
        self.whole = False
        return self._converted(value, depth)

    def _converted(self, value: Any, depth: int) -> Any:
        """What only a custom or pickling encoder can deliver."""
        if isinstance(value, (str, *_PLAIN_TYPES)):
            return self._value(f"{value}"[: 2 * ARGUMENTS_LIMIT], _DEEPEST)
        if depth < _DEEPEST:
            if (members := _members(value)) is not None:
                return (
                    self._message(members, depth) if _is_message(members) else self._mapping(members, depth)
                )
            if isinstance(value, list | tuple | set | frozenset):
                return self._value(list(islice(value, ARGUMENTS_LIMIT)), depth)
        self._search([(None, value)], masked=False)
        return self._value(f"<{type(value).__name__}>", _DEEPEST)

    def _message(self, message: Mapping[str, Any], depth: int) -> dict[str, Any]:
        """A message inside another, as callbacks and pipelines have, is masked by its own actor's names."""
        call = self.call(message["actor_name"], message["args"], message["kwargs"], depth + 1)
        rest = {key: value for key, value in islice(message.items(), 100) if key not in call}
        return call | self._mapping(rest, depth)

    def _text(self, text: str, limit: int) -> str:
        # URLs are masked with a margin, so that the cut cannot split credentials from their `@`.
        kept = self._secrets.mask_urls(text[: max(limit, 0) + 2048])
        if len(kept) > limit or len(text) > max(limit, 0) + 2048:
            kept = kept[: max(limit, 0)] + CUT_MARK
        if not kept.isprintable():
            kept = storable(kept)
        self.whole &= kept == text
        return kept

    def _search(self, pairs: Iterable[tuple[Any, Any]], *, masked: bool) -> None:
        """Collect secrets from values that are not copied, since an exception may still quote them."""
        pending = [(pairs, masked)]
        while pending:
            pairs, inside_mask = pending.pop()
            # Each call gets a few, so that one huge argument does not hide the password after it.
            for name, value in islice(pairs, max(self._search_budget, 16)):
                self._search_budget -= 1
                secret = inside_mask or self._secrets.is_secret(name, value)
                if type(value) is dict:
                    if self._search_budget > -_SEARCH_LIMIT:
                        pending.append((value.items(), secret))
                elif isinstance(value, _TEXTS):
                    start = value[: ARGUMENTS_LIMIT if secret else 2048]
                    text = start if isinstance(start, str) else start.decode(errors="replace")
                    self._secrets.mask_urls(text)
                    if secret:
                        self._secrets.add(text)
                elif isinstance(value, _SCALARS):
                    if (
                        secret
                        and not isinstance(value, bool)
                        and not (isinstance(value, int) and value.bit_length() > MOST_BITS)
                    ):
                        self._secrets.values.add(str(value))
                elif self._search_budget > -_SEARCH_LIMIT:
                    if (members := _members(value)) is not None:
                        pending.append((members.items(), secret))
                    elif isinstance(value, list | tuple | set | frozenset):
                        pending.append((zip(repeat(None), value), secret))


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=False))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    members = getattr(value, "__dict__", None)
    return members if type(members) is dict and members else None


def _is_message(value: Mapping[Any, Any]) -> bool:
    return (
        "actor_name" in value
        and isinstance(value["actor_name"], str)
        and isinstance(value.get("args"), list | tuple)
        and isinstance(value.get("kwargs"), dict)
    )


def _without(remove: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, list):
        return [_without(remove, item) for item in value]
    if isinstance(value, dict):
        return {remove(key): _without(remove, item) for key, item in value.items()}
    return remove(value) if isinstance(value, str) else value

"""Names the positional arguments of a call, so that secrets among them can be masked."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any


class Signature:
    def __init__(self, function: Any, is_secret_name: Callable[[str], bool], *, is_async: bool) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._names = [parameter.name for parameter in positional]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
        if self._rest == "args" and not positional:
            # Usually a decorator that hides the real names.
            self._rest = None
        # A decorator may pass arguments of its own, which moves the call's along to later parameters.
        is_decorated = hasattr(function.__wrapped__ if is_async else function, "__wrapped__")
        self._must_be_given = [
            (position, parameter.name)
            for position, parameter in enumerate(positional)
            if is_secret_name(parameter.name) and (is_decorated or parameter.default is parameter.empty)
        ]

    def names(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterable[str] | None:
        """None if the call does not fit in a way that could put a secret under another name."""
        for position, name in self._must_be_given:
            if position >= len(args) and name not in kwargs:
                return None
        if len(args) <= len(self._names):
            return self._names
        return None if self._rest is None else chain(self._names, repeat(self._rest))

"""Gathers settings from their sources, and says which source holds a mistake."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import SettingsError, suggest
from .definition import Settings

_DEFINITIONS = {field.name: field.metadata for field in fields(Settings) if field.metadata}
_VARIABLES = {meta["variable"]: name for name, meta in _DEFINITIONS.items() if meta["variable"]}
_CONFIG_VARIABLE = "QMON_CONFIG"
#: Kubernetes and Docker set these for any service whose name starts with `qmon`.
_SERVICE_LINK = re.compile(r"_PORT(_|$)|_SERVICE_")


class _Given(NamedTuple):
    name: str
    value: object
    source: str
    folder: Path = Path()


def load_settings(
    given: Mapping[str, object], *, as_flags: bool = False, config: Path | None = None
) -> Settings:
    """`given` holds keyword arguments or flags. A value of None counts as not given."""
    offers = [_Given(name, meta["default"], "the default") for name, meta in _DEFINITIONS.items()]
    offers += _from_file(config)
    offers += _from_variables()
    offers += [_Given(name, value, "a flag" if as_flags else "a keyword") for name, value in given.items()]

    values: dict[str, Any] = dict.fromkeys(_DEFINITIONS)
    winners = {}
    for offer in offers:
        if offer.name not in _DEFINITIONS:
            hint = suggest(offer.name.lower().removeprefix("qmon_"), _DEFINITIONS)
            raise SettingsError(f"{offer.name!r} (from {offer.source}) is not a setting; {hint}")
        if offer.value is None:
            continue
        winners[offer.name] = offer
        if offer.name == "pools":
            # Pools merge value by value, so one keyword does not undo a file's other pools.
            values["pools"] = (values["pools"] or ()) + _parse(offer)
    values |= {name: _parse(offer) for name, offer in winners.items() if name != "pools"}
    return Settings(**values, sources={name: offer.source for name, offer in winners.items()})


def _parse(offer: _Given) -> Any:
    meta = _DEFINITIONS[offer.name]
    try:
        return meta["parse"](offer.value, offer.folder) if meta["is_path"] else meta["parse"](offer.value)
    except ValueError as error:
        raise SettingsError(f"{offer.name} (from {offer.source}): {error}") from None


def _from_variables() -> list[_Given]:
    known = [*_VARIABLES, _CONFIG_VARIABLE]
    for variable in os.environ:
        if variable.startswith("QMON_") and variable not in known and not _SERVICE_LINK.search(variable):
            # Only near misses are refused: the rest may belong to a newer version.
            for meant in difflib.get_close_matches(variable, known, n=1, cutoff=0.8):
                raise SettingsError(f"the variable {variable} is not a setting; did you mean {meant}?")
    return [
        _Given(name, value, variable)
        for variable, name in _VARIABLES.items()
        if (value := os.environ.get(variable, "").strip())
    ]


def _from_file(config: Path | None) -> list[_Given]:
    chosen = config or os.environ.get(_CONFIG_VARIABLE)
    path = Path(chosen or "qmon.toml")
    if not chosen and not os.path.exists(path):
        return []
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        origin = f" (from {_CONFIG_VARIABLE})" if chosen and not config else ""
        raise SettingsError(f"cannot read the settings file {path}{origin}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None
    return [_Given(name, value, str(path), path.parent) for name, value in table.items()]

"""Gathers settings from their sources, and says which source holds a mistake."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import SettingsError, nearest, suggest
from .definition import Settings

_DEFINITIONS = {field.name: field.metadata for field in fields(Settings) if field.metadata}
_VARIABLES = {meta["variable"]: name for name, meta in _DEFINITIONS.items() if meta["variable"]}
_CONFIG_VARIABLE = "QMON_CONFIG"
#: Parts that a URL is built from, and what Kubernetes sets for a service whose name starts with `qmon`.
_NO_MISSPELLING = re.compile(r"_(PORT|SERVICE|HOST|USER|USERNAME|NAME|PASS|PASSWORD)(_|$)")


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
    explicit = [_Given(name, value, "a flag" if as_flags else "a keyword") for name, value in given.items()]
    switches = [
        offer
        for offer in (*_from_variables(), *explicit)
        if offer.name == "enabled" and offer.value is not None
    ]
    if switches and not as_flags and not _parse(switches[-1]):
        # Switching the monitor off has to work whatever else is wrong. Actors still need their pools.
        with suppress(SettingsError):
            offers += [offer for offer in _from_file(config) if offer.name == "pools"]
        offers += [*switches, *(offer for offer in explicit if offer.name == "pools")]
    else:
        _refuse_misspelt_variables()
        offers += [*_from_file(config), *_from_variables(), *explicit]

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


def _refuse_misspelt_variables() -> None:
    """Only near misses of a variable that is not set: the rest may be the application's own."""
    known = [*_VARIABLES, _CONFIG_VARIABLE]
    for variable in os.environ:
        if variable.startswith("QMON_") and variable not in known and not _NO_MISSPELLING.search(variable):
            meant = nearest(variable, known, 0.8)
            if meant and meant not in os.environ:
                raise SettingsError(f"the variable {variable} is not a setting; did you mean {meant}?")


def _from_variables() -> list[_Given]:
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
    import tomllib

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

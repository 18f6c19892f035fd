"""Every setting, once: its variable, its default and how its value is read."""

import os
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..brokers import Inspector, open_inspector
from ..durations import parse_duration
from ..errors import SettingsError
from ..storage import PeeweeRepository, Repository
from ..storage.sql.target import Target, parse_target
from ..text import parse_choice, parse_count, parse_names
from .pool_parsing import parse_pools
from .pool_table import Cell

_SIZE_UNITS = {"": 1, "b": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30}


def _setting(
    default: object, parse: Callable[..., object], variable: str | None, *, is_path: bool = False
) -> Any:
    """The parser of a path also gets the folder that a relative one starts at."""
    return field(metadata={"default": default, "parse": parse, "variable": variable, "is_path": is_path})


class Secret(str):
    def __repr__(self) -> str:
        return "'***'"


def _parse_switch(value: object) -> bool:
    on, off = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
    return parse_choice(*on, *off)(value) in on


def _parse_folder(value: object, folder: Path) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"expected a folder's path, not {value!r}")
    return (folder / os.path.expanduser(value)).absolute()


def _parse_journal_size(value: object) -> int:
    match = re.fullmatch(r"(\d+)\s*([kmg]?b|)", str(value).strip().lower())
    if match is None or (size := int(match[1]) * _SIZE_UNITS[match[2]]) < _SIZE_UNITS["mb"]:
        raise ValueError(f'{value!r} is not a size of at least 1 MB; write "256MB" or "1GB"')
    return size


def _parse_repository(value: object) -> object:
    if isinstance(value, Repository) or callable(value):
        return value
    if not isinstance(value, str) or not re.fullmatch(r"[\w.]+:[\w.]+", value.strip()):
        raise ValueError("expected a Repository, a function that returns one, or its name as module:factory")
    return value.strip()


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Time spans are in seconds. `docs/settings.md` explains each setting."""

    database: Target = _setting("sqlite:///qmon.db", parse_target, "QMON_DATABASE_URL", is_path=True)
    repository: object = _setting(None, _parse_repository, "QMON_REPOSITORY")
    pools: tuple[Cell, ...] = _setting({}, parse_pools, None)
    enabled: bool = _setting(True, _parse_switch, "QMON_ENABLED")
    keep_arguments: str = _setting(
        "failures", parse_choice("failures", "always", "never"), "QMON_KEEP_ARGUMENTS"
    )
    secret_names: tuple[str, ...] = _setting((), parse_names, "QMON_SECRET_NAMES")
    journal_dir: Path | None = _setting(None, _parse_folder, "QMON_JOURNAL_DIR", is_path=True)
    journal_size: int = _setting("256MB", _parse_journal_size, "QMON_JOURNAL_SIZE")
    ship_interval: float = _setting("250ms", parse_duration, "QMON_SHIP_INTERVAL")
    heartbeat_timeout: float = _setting("10s", parse_duration, "QMON_HEARTBEAT_TIMEOUT")
    silence_timeout: float = _setting("60s", parse_duration, "QMON_SILENCE_TIMEOUT")
    keep_hidden: float = _setting("10m", parse_duration, "QMON_KEEP_HIDDEN")
    keep_successes: float = _setting("7d", parse_duration, "QMON_KEEP_SUCCESSES")
    keep_failures: float = _setting("30d", parse_duration, "QMON_KEEP_FAILURES")
    keep_rollups: float = _setting("90d", parse_duration, "QMON_KEEP_ROLLUPS")
    max_rows: int = _setting(5_000_000, parse_count, "QMON_MAX_ROWS")
    auto_migrate: bool = _setting(True, _parse_switch, "QMON_AUTO_MIGRATE")
    vanish_timeout: float = _setting("10m", parse_duration, "QMON_VANISH_TIMEOUT")
    stuck_grace: float = _setting("60s", parse_duration, "QMON_STUCK_GRACE")
    stuck_timeout: float = _setting("30m", parse_duration, "QMON_STUCK_TIMEOUT")
    # Read when an inspector is opened, so that a worker needs no valid one.
    broker_url: Secret | None = _setting(None, Secret, "QMON_BROKER_URL")
    redis_namespace: str = _setting("dramatiq", str, "QMON_REDIS_NAMESPACE")
    web_token: Secret | None = _setting(None, Secret, "QMON_WEB_TOKEN")
    web_read_token: Secret | None = _setting(None, Secret, "QMON_WEB_READ_TOKEN")

    #: Where each value came from, by setting, for messages.
    sources: dict[str, str]

    def open_repository(self) -> Repository:
        if self.repository is None:
            return PeeweeRepository(self.database)
        repository = self._import(self.repository) if isinstance(self.repository, str) else self.repository
        if callable(repository):
            repository = repository()
        if not isinstance(repository, Repository):
            raise self.error("repository", f"expected a Repository, not {type(repository).__name__}")
        return repository

    def open_inspector(self) -> Inspector | None:
        try:
            return None if self.broker_url is None else open_inspector(self.broker_url, self.redis_namespace)
        except ValueError as error:
            raise self.error("broker_url", error) from None

    def error(self, name: str, problem: object) -> SettingsError:
        return SettingsError(f"{name} (from {self.sources[name]}): {problem}")

    def explain(self, error: Exception) -> str:
        """A repository's error, with the setting that chose that repository."""
        name = "database" if self.repository is None else "repository"
        return str(error if str(error).startswith(f"{name} (from ") else self.error(name, error))

    def _import(self, name: str) -> object:
        # As for the `dramatiq` command, the application is in the current folder.
        if "" not in sys.path and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise self.error("repository", f"cannot import {name}: {error}") from None

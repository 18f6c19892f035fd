"""A monitor for Dramatiq: one row per attempt, and each queue's age beside its threshold."""

from typing import TYPE_CHECKING, Any

from . import pools
from .errors import (
    BrokerUnavailable,
    FlushTimeout,
    InvalidInput,
    NotFound,
    QmonError,
    ReportsUnsupported,
    RepositoryUnavailable,
    SettingsError,
)
from .lifecycle.attempt import Attempt
from .recording.middleware import QueueMonitor

if TYPE_CHECKING:
    from .admin import Admin

__all__ = [
    "Admin",
    "Attempt",
    "BrokerUnavailable",
    "FlushTimeout",
    "InvalidInput",
    "NotFound",
    "QmonError",
    "QueueMonitor",
    "ReportsUnsupported",
    "RepositoryUnavailable",
    "SettingsError",
    "pools",
]


def __getattr__(name: str) -> Any:
    """`Admin` loads on first use, since workers have no need of it."""
    if name != "Admin":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .admin import Admin

    return Admin

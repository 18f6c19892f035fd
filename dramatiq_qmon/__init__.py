"""A monitor for Dramatiq: one row per attempt, and each queue's age beside its threshold."""

from . import pools
from .errors import FlushTimeout, QmonError, RepositoryUnavailable, SettingsError
from .lifecycle.attempt import Attempt
from .recording.middleware import QueueMonitor

__all__ = [
    "Attempt",
    "FlushTimeout",
    "QmonError",
    "QueueMonitor",
    "RepositoryUnavailable",
    "SettingsError",
    "pools",
]

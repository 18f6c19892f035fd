"""Settings come from keywords or flags, then `QMON_*` variables, then `qmon.toml`."""

from .definition import Settings
from .sources import load_settings

__all__ = ["Settings", "load_settings"]

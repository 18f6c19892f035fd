"""Time spans as people write and read them, and the clock that all stored times use."""

import re
import time
from datetime import UTC, datetime, timedelta

#: Stored times and spans are whole microseconds.
SECOND = 1_000_000
#: The last time that `datetime` can show in every time zone.
LATEST_TIME = 253_402_000_000 * SECOND

_EPOCH = datetime.fromtimestamp(0, UTC)
_UNITS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|sec|min|s|m|h|d)\s*")
_LONGEST = 100 * 365 * 86400


def now() -> int:
    """This host's time, in microseconds since 1970."""
    return time.time_ns() // 1000


def from_milliseconds(milliseconds: float) -> int:
    return int(max(0, min(LATEST_TIME, milliseconds * 1000)))


def to_datetime(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else _EPOCH + timedelta(microseconds=microseconds)


def parse_duration(value: object) -> float:
    """Seconds, from `30`, `"30s"`, `"10m"`, `"1h30m"` or a `timedelta`."""
    text = str(value.total_seconds() if isinstance(value, timedelta) else value).strip().lower()
    spelled = f"{text}s" if re.fullmatch(r"[\d.]+", text) else text
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(spelled))
    if _PART.sub("", spelled) or not 0 < seconds <= _LONGEST:
        raise ValueError(f'{value!r} is not a time span above zero; write 30, "30s", "10m" or "2h"')
    return seconds


def format_duration(seconds: float) -> str:
    """A span in at most two units, such as `6 min 10 s`."""
    if seconds == 0:
        return "0 s"
    if seconds < 0.9995:
        return f"{round(seconds * 1000, 2):.3g} ms"
    if seconds < 59.95:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (rest, "s")]
    first = next(index for index, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount} {unit}" for amount, unit in parts[first : first + 2] if amount)

"""Time spans as people write and read them, and the clock that all stored times use."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import overload

#: Stored times and spans are whole microseconds.
SECOND = 1_000_000
#: The last time that `datetime` can show in every time zone.
LATEST_TIME = 253_402_000_000 * SECOND

_EPOCH = datetime.fromtimestamp(0, UTC)
_UNITS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|sec|min|s|m|h|d|w)\s*")
_LONGEST = 100 * 365 * 86400


def now() -> int:
    """This host's time, in microseconds since 1970."""
    return time.time_ns() // 1000


def from_milliseconds(milliseconds: float) -> int:
    return int(max(0, min(LATEST_TIME, milliseconds * 1000)))


@overload
def to_datetime(microseconds: int) -> datetime: ...
@overload
def to_datetime(microseconds: None) -> None: ...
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


def parse_time(value: object, now: int) -> int:
    """From a `datetime`, a span before `now`, `14:05` of today, or ISO 8601. Local, unless it has a zone."""
    text = str(value).strip()
    try:
        if isinstance(value, datetime):
            moment = value
        elif re.match(r"\d{4}-", text):
            moment = datetime.fromisoformat(text)
        elif ":" in text and not isinstance(value, timedelta):
            moment = datetime.fromisoformat(f"{to_datetime(now).astimezone().date()}T{text.zfill(5)}")
        else:
            span = value if isinstance(value, timedelta) else text.removesuffix("ago")
            return now if text == "now" else max(0, now - round(parse_duration(span) * SECOND))
        return max(0, min(LATEST_TIME, (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)))
    except (ValueError, OverflowError):
        raise ValueError(f"write 20m (ago), 14:05, 2027-01-02 or 2027-01-02T14:05, not {text!r}") from None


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

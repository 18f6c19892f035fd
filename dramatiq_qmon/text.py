"""Text on its way in from settings, and on its way out to databases and terminals."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from datetime import datetime
from typing import Any

from .errors import suggest

#: Short enough for an index on MySQL.
NAME_LIMIT = 200
CUT_MARK = "…[cut]"


def storable(text: str) -> str:
    """Spell out what databases refuse: NUL and lone surrogates."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def storable_name(value: object) -> str:
    """A job id, actor name or queue name. Long ones end in a digest, so that they stay distinct."""
    if type(value) is str and len(value) <= NAME_LIMIT and value.isprintable():
        return value
    text = storable(str(value))
    if len(text) <= NAME_LIMIT:
        return text
    return f"{text[: NAME_LIMIT - 17]}~{hashlib.blake2b(text.encode(), digest_size=8).hexdigest()}"


def cut_middle(text: str, limit: int) -> str:
    """At most `limit` bytes of storable text, keeping both ends."""
    data = text.encode()
    if len(data) <= limit:
        return text
    half = (limit - len(CUT_MARK.encode())) // 2
    return data[:half].decode(errors="ignore") + CUT_MARK + data[-half:].decode(errors="ignore")


def printable(text: str) -> str:
    """Spell out control characters, so that a job's text cannot drive a terminal or forge a log line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def json_of(value: Any) -> Any:
    """A report as JSON values, with times in ISO 8601."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    if is_dataclass(value):
        return {name: json_of(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, dict):
        return {key: json_of(item) for key, item in value.items()}
    return [json_of(item) for item in value]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_size(size: int) -> str:
    return (
        f"{size / 2**30:.1f} GB"
        if size >= 2**30
        else f"{size / 2**20:.0f} MB"
        if size >= 2**20
        else f"{size / 1024:.0f} KB"
    )


def format_share(share: float | None) -> str | None:
    """Only none reads 0%, and only all 100%."""
    if share is None:
        return None
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{round(share * 100, 1):g}%"


def format_rate(per_second: float) -> str:
    rates = (per_second, "s"), (per_second * 60, "min"), (per_second * 3600, "h")
    rate, unit = next((pair for pair in rates if pair[0] >= 1), rates[-1])
    return f"{rate:,.0f}/{unit}" if rate >= 99.5 else f"{float(f'{rate:.2g}'):g}/{unit}" if rate else "0"


def parse_choice(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (word := str(value).strip().lower()) not in choices:
            raise ValueError(f"{value!r} is not valid; {suggest(word, choices)}")
        return word

    return parse


def parse_names(value: object) -> tuple[str, ...]:
    """A list of names, or one text with commas between them."""
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple | set | frozenset) or not all(isinstance(n, str) for n in names):
        raise ValueError(f"expected a list of names, not {value!r}")
    return tuple(name.strip() for name in names if name.strip())


def parse_count(value: object) -> int:
    if not re.fullmatch(r"[1-9]\d{0,17}|[1-9]\d{0,2}([,_]\d{3}){1,5}", text := str(value).strip(), re.ASCII):
        raise ValueError(f"{value!r} is not a whole number above zero")
    return int(text.replace(",", ""))

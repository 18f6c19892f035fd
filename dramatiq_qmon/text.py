"""Text on its way in from settings, and on its way out to databases and terminals."""

import hashlib
import re
from collections.abc import Callable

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
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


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

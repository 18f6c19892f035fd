"""Printing. Text from jobs is only ever text: no markup or escape sequence in it takes effect."""

import json
import sys
from collections.abc import Iterable
from datetime import datetime

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ..durations import format_duration
from ..text import printable

UNKNOWN = "-"
#: Piped output is never wrapped or cut.
_UNLIMITED_WIDTH = 10_000


def console(*, quiet: bool = False) -> Console:
    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    return Console(markup=False, highlight=False, emoji=False, width=width, quiet=quiet)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def text(value: object, style: str = "") -> Text:
    return Text(UNKNOWN if value is None else printable(str(value)), style=style)


def table(columns: Iterable[Column], rows: Iterable[Iterable[Text]]) -> Table:
    result = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        result.add_row(*row)
    return result


def left(title: str, *, no_wrap: bool = False) -> Column:
    return Column(title, overflow="fold", no_wrap=no_wrap)


def right(title: str) -> Column:
    return Column(title, justify="right", no_wrap=True)


def span(milliseconds: float | None) -> str | None:
    return None if milliseconds is None else format_duration(milliseconds / 1000)


def local_time(moment: datetime | None) -> str | None:
    """The date is left out for today."""
    if moment is None:
        return None
    local = moment.astimezone()
    return local.strftime("%H:%M:%S" if local.date() == datetime.now().date() else "%Y-%m-%d %H:%M:%S")

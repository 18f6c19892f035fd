"""Printing. Text from jobs is only ever text: no markup or escape sequence in it takes effect."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from ..durations import format_duration
from ..lifecycle.attempt import Attempt
from ..text import json_of, printable

UNKNOWN = "-"
STATUS_STYLES = {"completed": "green", "failed": "red", "timeout": "red", "processing": "cyan"}
#: Piped output is never wrapped or cut.
_UNLIMITED_WIDTH = 100_000


def console(*, quiet: bool = False) -> Console:
    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    return Console(markup=False, highlight=False, emoji=False, width=width, quiet=quiet)


def print_json(value: object) -> None:
    print(json.dumps(json_of(value), indent=2))


def remark(words: str, end: str = "\n") -> None:
    """On standard error, so that it never mixes with a report."""
    sys.stdout.flush()
    print(printable(words), end=end, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str, *, hidden: bool = False) -> Iterator[Callable[[float, str], None]]:
    """Yields a function that takes the share that is done, and the same in words. Only a terminal sees it."""
    columns = title, BarColumn(), "{task.description}", TimeRemainingColumn()
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=hidden or not sys.stderr.isatty(),
    ) as progress:
        task = progress.add_task("", total=1)
        yield lambda share, words: progress.update(task, completed=share, description=words)


def text(value: object, style: str = "") -> Text:
    return Text(UNKNOWN if value is None else printable(str(value)), style=style)


def status_text(attempt: Attempt) -> Text:
    marks = [word for word, applies in (("inferred", attempt.inferred), ("dead", attempt.dead)) if applies]
    return text(", ".join([attempt.status, *marks]), STATUS_STYLES.get(attempt.status, ""))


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

"""`qmon stats`"""

from typing import Annotated, Any

import typer
from rich.text import Text

from ..durations import format_duration
from ..operations.reports.stats import GROUPINGS, Line
from ..settings import Settings
from ..text import format_rate, format_share
from .filters import Since, Until, among, with_scope
from .options import AsJson, administering, with_settings
from .output import console, left, local_time, print_json, right, span, table, text

#: Below this, waits and durations get a table of their own.
_WIDE_TERMINAL = 150


@with_settings
@with_scope
def stats(
    settings: Settings,
    scope: dict[str, Any],
    by: Annotated[
        str,
        typer.Option(
            metavar="KIND", help=f"One of {', '.join(GROUPINGS)}.", autocompletion=among(*GROUPINGS)
        ),
    ] = "queue",
    since: Since = "1h",
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Show throughput, failures, waits, durations and CPU over a window.

    Example: qmon stats --by actor --since 24h
    """
    with administering(settings) as admin:
        report = admin.stats(by, since=since, until=until, **scope)
    if as_json:
        print_json(report)
        return
    output, window = console(), f"{local_time(report.since)} to {local_time(report.until)}"
    if not report.groups:
        print(f"Nothing ran from {window}.")
        return
    lines = [*report.groups, report.total] if report.groups[1:] else report.groups
    halves = [[_volume(line) for line in lines], [_times(line) for line in lines]]
    if output.width >= _WIDE_TERMINAL:
        halves = [[volume | times for volume, times in zip(*halves, strict=True)]]
    output.print(text(f"From {window}. Changes are against the window before.", "dim"))
    for half in halves:
        rows = (
            [text(line.name, "bold" * (line is report.total)), *cells.values()]
            for line, cells in zip(lines, half, strict=True)
        )
        output.print("", table([left(report.by.title()), *map(right, half[0])], rows))


def _volume(line: Line) -> dict[str, Text]:
    change, before = line.throughput_change, line.previous
    return {
        "Attempts": text(f"{line.attempts:,}"),
        "Rate": text(format_rate(line.per_second)),
        "Change": text(None if change is None else f"{round(change * 100):+}%"),
        "Failed": text(format_share(line.failure_rate), "red" if line.failures else ""),
        "Was": text(format_share(before.failure_rate), "dim"),
        "On time": text(
            format_share(line.within_threshold), "red" if line.within_threshold not in (1, None) else ""
        ),
        "CPU": text(None if line.cpu_seconds is None else format_duration(line.cpu_seconds)),
    }


def _times(line: Line) -> dict[str, Text]:
    return {
        f"{title} p50" if rank == 50 else f"p{rank}" + " " * (kind == "duration"): text(
            span(getattr(line, f"{kind}_p{rank}_ms"))
        )
        for kind, title in (("wait", "Wait"), ("duration", "Ran"))
        for rank in (50, 95, 99)
    }

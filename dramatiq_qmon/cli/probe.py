"""`qmon probe`"""

import json
from typing import Annotated

import typer

from ..durations import format_duration
from ..operations.probes import PROBE_ACTOR
from ..operations.probing import ProbeReport
from ..settings import Settings
from ..text import json_of
from .options import AsJson, administering, with_settings
from .output import console, print_json, remark, text


@with_settings
def probe(
    settings: Settings,
    queues: Annotated[list[str] | None, typer.Argument(metavar="QUEUE", help="Default: every queue.")] = None,
    actor: Annotated[
        str, typer.Option(metavar="NAME", help="An actor of your own that takes no arguments.")
    ] = PROBE_ACTOR,
    when_busy: Annotated[
        str | None, typer.Option(metavar="POOL", help="First wait until all of its threads are busy.")
    ] = None,
    every: Annotated[str | None, typer.Option(metavar="SPAN", help="Repeat until stopped.")] = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="SPAN", help="Give up sooner than the threshold.")
    ] = None,
    app: Annotated[
        str | None, typer.Option(metavar="MODULE", help="Send through its broker and encoder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a real job through each queue, and measure how long it takes to start.

    Exits with 1 if one misses its threshold or never runs.

    Example: qmon probe interactive --when-busy bulk --broker redis://localhost:6379/0
    """
    reports = []
    with administering(settings, app) as admin:
        coming = admin.probe(*queues or (), actor=actor, timeout=timeout, every=every, when_busy=when_busy)
        if when_busy is not None:
            remark(f"Waiting until every thread of {when_busy} is busy.")
        for report in coming:
            if not as_json:
                _print(report)
            elif every:
                print(json.dumps(json_of(report)), flush=True)
            if not every:
                reports.append(report)
    if as_json:
        print_json(reports)
    raise typer.Exit(any(report.verdict != "passed" for report in reports))


def _print(report: ProbeReport) -> None:
    wait, allowed = report.wait_seconds, format_duration(report.threshold_seconds)
    took = "did not start" if wait is None else f"started after {format_duration(wait)}"
    verdict = text("passed", "green") if report.verdict == "passed" else text("failed", "bold red")
    console().print(verdict, text(f"{report.queue_name}: {took}; it may wait {allowed}"), sep="  ")

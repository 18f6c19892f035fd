"""`qmon batches`"""

import time
from typing import Annotated, Any

import typer
from rich.console import RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from ..durations import format_duration
from ..errors import QmonError
from ..settings import Settings
from .options import AsJson, administering, with_settings
from .output import console, left, print_json, right, text

_FRAME_SECONDS = 0.5
_STYLES = {"finished": "green", "interrupted": "red"}


@with_settings
def batches(
    settings: Settings,
    batch_id: Annotated[
        str, typer.Argument(metavar="BATCH_ID", help="Only this one. Its start is enough.")
    ] = "",
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep the bars live until nothing is pending.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="At most this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show the progress of batches, the newest first.

    Example: qmon batches --watch
    """
    output = console()
    with administering(settings) as admin:
        found = admin.batches(batch_id, limit=limit)
        if batch_id and not found:
            raise QmonError(f"no batch has an id that starts with {batch_id!r}")
        with Live(console=console(quiet=as_json), auto_refresh=False, transient=True) as live:
            while watch and any(map(_is_under_way, found)):
                live.update(_table(found), refresh=True)
                time.sleep(_FRAME_SECONDS)
                found = admin.batches(batch_id, limit=limit)
    if as_json:
        print_json(found)
    else:
        output.print(_table(found) if found else "No batches yet.")


def _is_under_way(batch: dict[str, Any]) -> bool:
    """A batch whose sender was killed stays `sending` for good."""
    return bool(batch["pending"]) or (batch["state"] == "sending" and not batch["stalled"])


def _table(found: list[dict[str, Any]]) -> Table:
    numbers = map(right, ["Done", "Failed", "Pending", "Per s", "Left"])
    table = Table(
        left("Batch", no_wrap=True),
        left("Name"),
        left("State", no_wrap=True),
        left(""),
        *numbers,
        box=None,
        pad_edge=False,
    )
    for batch in found:
        ended, rate, seconds = (
            batch["done"] + batch["failed"],
            batch["rate_per_second"],
            batch["seconds_left"],
        )
        cells: list[RenderableType] = [
            text(batch["id"][:8], "dim"),
            text(batch["name"]),
            text(batch["state"], _STYLES.get(batch["state"], "")),
            ProgressBar(total=max(1, ended + batch["pending"]), completed=ended, width=12),
            text(batch["done"]),
            text(batch["failed"], "red" if batch["failed"] else ""),
            text(batch["pending"]),
            text(None if rate is None else f"{rate:.1f}"),
            text(None if seconds is None else format_duration(round(seconds))),
        ]
        table.add_row(*cells)
    return table

"""`qmon actions`"""

from typing import Annotated

import typer

from ..settings import Settings
from .options import AsJson, administering, with_settings
from .output import console, left, local_time, print_json, right, table, text


@with_settings
def actions(
    settings: Settings,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="At most this many.")] = 20,
    before: Annotated[
        int | None, typer.Option(min=1, metavar="ID", help="Only those before this one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the log of repairs: who did what, and when.

    Example: qmon actions --limit 5
    """
    with administering(settings) as admin:
        found = admin.actions(limit=limit, before=before)
    if as_json:
        print_json(found)
    elif found:
        rows = (
            map(text, [one.id, local_time(one.at), one.who, f"{one.action} {one.what}", one.summary])
            for one in found
        )
        console().print(table([right("Id"), left("When"), left("Who"), left("What"), left("Result")], rows))
    else:
        print("Nothing has been repaired yet.")

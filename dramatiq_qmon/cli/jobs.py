"""`qmon jobs`"""

from collections.abc import Sequence
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table

from ..lifecycle.attempt import Attempt
from ..operations.reports.finding import MOST_ROWS, SORTS, Page
from ..settings import Settings
from .filters import among, with_filters
from .options import AsJson, administering, with_settings
from .output import console, left, local_time, print_json, remark, right, span, status_text, table, text

#: Below this, each attempt takes two lines, so that its job id stays whole and can be copied.
_WIDE_TERMINAL = 130


@with_settings
@with_filters
def jobs(
    settings: Settings,
    filters: dict[str, Any],
    sort: Annotated[
        str, typer.Option(metavar="BY", help=f"One of {', '.join(SORTS)}.", autocompletion=among(*SORTS))
    ] = "time",
    reverse: Annotated[bool, typer.Option("--reverse", help="The oldest or smallest first.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=MOST_ROWS, metavar="N", help="At most this many.")] = 50,
    cursor: Annotated[str | None, typer.Option(metavar="TEXT", help="Continue where a page ended.")] = None,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Look through all history, however long that takes.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List attempts, the most recently changed first.

    Example: qmon jobs --status failed --actor charge_card --since 2h
    """
    with administering(settings) as admin:
        page = admin.jobs(
            sort=sort, reverse=reverse, limit=limit, cursor=cursor, thorough=thorough, **filters
        )
    if as_json:
        print_json(page.attempts)
    elif page.attempts:
        (output := console()).print(jobs_table(page.attempts, output))
    else:
        print("No attempts match." if filters or cursor else "No attempts yet.")
    _say_what_is_left(page)


def _say_what_is_left(page: Page) -> None:
    if page.looked_as_far_as:
        edge = local_time(page.looked_as_far_as)
        remark(
            f"This has no index, so it looked only as far back as {edge}. To look everywhere, add --thorough."
        )
    if page.next_cursor:
        remark(f"For the next page, add: --cursor {page.next_cursor}")


def jobs_table(attempts: Sequence[Attempt], output: Console) -> Table:
    wide = output.width >= _WIDE_TERMINAL
    rows = []
    for attempt in attempts:
        name, job_id = text(attempt.display_name or attempt.actor_name), text(attempt.job_id, "dim")
        status, error = status_text(attempt), text(attempt.exception_class or "", "dim")
        changed = text(local_time(attempt.finished_at or attempt.started_at or attempt.enqueued_at))
        figures = [text(attempt.attempt), text(span(attempt.wait_ms)), text(span(attempt.duration_ms))]
        if wide:
            rows.append([changed, job_id, name, text(attempt.queue_name), status, *figures, error])
        else:
            rows.append([changed, name + "\n" + job_id, status + "\n" + error, *figures])
    job_column = Column("Job", overflow="fold", min_width=min(36, max(len(a.job_id) for a in attempts)))
    middle = [left("Name"), left("Queue")] if wide else []
    columns = [left("Time"), job_column, *middle, left("Status"), right("Try"), right("Wait"), right("Ran")]
    return table([*columns, left("Error")] if wide else columns, rows)

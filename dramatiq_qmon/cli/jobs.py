"""`qmon jobs`"""

from typing import Annotated

import typer
from rich.table import Column

from ..lifecycle.attempt import Attempt
from ..operations.jobs import STATUSES, list_attempts
from ..settings import Settings
from ..text import parse_choice, parse_names
from .chain import status_text
from .options import AsJson, opened, with_settings
from .output import console, left, local_time, print_json, right, span, table, text

MOST_ROWS = 100_000
#: Below this, each attempt takes two lines, so that its job id stays whole and can be copied.
_WIDE_TERMINAL = 130


@with_settings
def jobs(
    settings: Settings,
    status: Annotated[
        list[str] | None, typer.Option(metavar="STATUS", help=f"Only these: {', '.join(STATUSES)}.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=MOST_ROWS, metavar="N", help="At most this many.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List attempts, the most recently changed first.

    Example: qmon jobs --status failed --limit 10
    """
    try:
        statuses = [parse_choice(*STATUSES)(name) for names in status or () for name in parse_names(names)]
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--status") from None
    with opened(settings) as repository:
        attempts = list_attempts(repository, statuses=statuses or STATUSES, limit=limit)
    if as_json:
        print_json([attempt.to_json() for attempt in attempts])
    elif attempts:
        _print_table(attempts)
    else:
        print("No attempts match." if statuses else "No attempts yet.")


def _print_table(attempts: list[Attempt]) -> None:
    output = console()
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
    output.print(table([*columns, left("Error")] if wide else columns, rows))

"""`qmon chain`"""

from collections.abc import Sequence
from typing import Annotated

import typer
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ..errors import QmonError
from ..lifecycle.attempt import Attempt
from ..operations.jobs import get_retry_chain
from ..settings import Settings
from .options import AsJson, opened, with_settings
from .output import console, left, local_time, print_json, right, span, table, text

_STATUS_STYLES = {"completed": "green", "failed": "red", "timeout": "red", "processing": "cyan"}


@with_settings
def chain(
    settings: Settings,
    job_id: Annotated[str, typer.Argument(metavar="JOB_ID", help="The message_id, as `qmon jobs` shows it.")],
    as_json: AsJson = False,
) -> None:
    """Show every attempt of one job, in the order they ran.

    Example: qmon chain 0b7c6f0e-5c1a-4a53-9d0b-3f6f1f0a8e21
    """
    with opened(settings) as repository:
        attempts = get_retry_chain(repository, job_id)
    if not attempts:
        raise QmonError(f"no job has the id {job_id!r}; `qmon jobs` lists the latest")
    if as_json:
        print_json([attempt.to_json() for attempt in attempts])
        return
    output = console()
    output.print(chain_view(attempts))
    for attempt in attempts:
        if attempt.traceback:
            output.print(text(f"Attempt {attempt.attempt}", "bold"), new_line_start=True, end="\n")
            for line in attempt.traceback.splitlines():
                output.print(text(line.expandtabs()), soft_wrap=True)


def chain_view(attempts: Sequence[Attempt]) -> Group:
    last = attempts[-1]
    facts = {
        "Job": last.job_id,
        "Name": last.display_name,
        "Actor": f"{last.actor_name}, on {last.queue_name}",
        "Tags": ", ".join(last.tags),
        "Sent by": last.parent_job_id,
        "Arguments": next((_call(attempt) for attempt in reversed(attempts) if attempt.arguments), None),
    }
    header = Table.grid(left(""), left(""), padding=(0, 2))
    for name, value in facts.items():
        if value:
            header.add_row(text(name, "bold"), text(value))
    columns = [right("Try"), left("Status"), left("Started"), right("Wait"), right("Ran"), left("Note")]
    return Group(header, "", table(columns, map(_row, attempts)))


def status_text(attempt: Attempt) -> Text:
    marks = [word for word, applies in (("inferred", attempt.inferred), ("dead", attempt.dead)) if applies]
    return text(", ".join([attempt.status, *marks]), _STATUS_STYLES.get(attempt.status, ""))


def _row(attempt: Attempt) -> list[Text]:
    notes = []
    if attempt.exception_class:
        notes.append(
            ": ".join(filter(None, [attempt.exception_class, (attempt.exception_message or "")[:200]]))
        )
    if attempt.inferred:
        notes.append(f"no outcome from {attempt.host}, pid {attempt.pid}")
    if attempt.status == "queued":
        notes.append(f"ready at {local_time(attempt.ready_at)}")
    if attempt.releases:
        notes.append(f"put back {attempt.releases}x")
    return [
        text(attempt.attempt),
        status_text(attempt),
        text(local_time(attempt.started_at)),
        text(span(attempt.wait_ms)),
        text(span(attempt.duration_ms)),
        text("; ".join(notes)),
    ]


def _call(attempt: Attempt) -> str:
    arguments = attempt.arguments or {}
    keywords = (f"{name}={value!r}" for name, value in arguments["kwargs"].items())
    call = ", ".join([*map(repr, arguments["args"]), *keywords])
    return call if len(call) <= 500 else f"{call[:500]}… (--json shows all)"

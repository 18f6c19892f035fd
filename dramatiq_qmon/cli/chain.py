"""`qmon chain`"""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..durations import format_duration
from ..lifecycle.attempt import Attempt
from ..operations.reports.story import Story, call_of, remarks
from ..settings import Settings
from .filters import names_of
from .options import AsJson, administering, with_settings
from .output import (
    STATUS_STYLES,
    console,
    left,
    local_time,
    print_json,
    right,
    span,
    status_text,
    table,
    text,
)

_MARKS = {"delay": "·", "backoff": "·", "wait": "░", "run": "█"}
_WIDEST_BAR = 60
_LONGEST_CALL = 500


@with_settings
def chain(
    settings: Settings,
    job_id: Annotated[
        str,
        typer.Argument(
            metavar="JOB_ID", help="The message_id, or a unique start of it.", autocompletion=names_of("job")
        ),
    ],
    as_json: AsJson = False,
) -> None:
    """Show one job: its attempts, timeline, tracebacks and relatives.

    Example: qmon chain 0b7c6f0e
    """
    with administering(settings) as admin:
        story = admin.job(job_id)
    if as_json:
        print_json(story.attempts)
    else:
        (output := console()).print(story_view(story, output.width))


def story_view(story: Story, width: int) -> Group:
    parts: list[RenderableType] = [chain_view(story.attempts)]
    if story.timeline:
        parts += ["", _timeline(story, max(10, min(_WIDEST_BAR, width - 10)))]
    for attempt in story.attempts:
        if lines := [*remarks(attempt), *(attempt.traceback or "").splitlines()]:
            where = f" on {attempt.host}, pid {attempt.pid}" if attempt.started_at else ""
            parts += ["", text(f"Attempt {attempt.attempt}{where}", "bold")]
            parts += [text(line.expandtabs()) for line in lines]
    for title, relatives in ("Sent by", [story.parent] if story.parent else []), ("Sent", story.children):
        if relatives:
            rows = (
                [text(one.job_id), text(one.display_name or one.actor_name), status_text(one)]
                for one in relatives
            )
            parts += ["", table([left(title, no_wrap=True), left(""), left("")], rows)]
    if story.has_more_children:
        parts.append(text(f"It sent more. To list them: qmon jobs --parent {story.job_id}"))
    return Group(*parts)


def chain_view(attempts: Sequence[Attempt]) -> Group:
    last, call = attempts[-1], call_of(attempts) or ""
    facts = {
        "Job": last.job_id,
        "Name": last.display_name,
        "Actor": f"{last.actor_name}, on {last.queue_name}",
        "Tags": ", ".join(last.tags),
        "Parent": last.parent_job_id,
        "Batch": last.batch_id,
        "Arguments": call if len(call) <= _LONGEST_CALL else f"{call[:_LONGEST_CALL]}… (--json shows all)",
    }
    header = Table.grid(left("", no_wrap=True), left(""), padding=(0, 2))
    for name, value in facts.items():
        if value:
            header.add_row(text(name, "bold"), text(value))
    columns = [
        right("Try"),
        left("Status"),
        left("Started"),
        right("Backoff"),
        right("Wait"),
        right("Ran"),
        left("Note"),
    ]
    return Group(header, "", table(columns, map(_row, attempts)))


def _row(attempt: Attempt) -> list[Text]:
    note, backoff = (
        ": ".join(filter(None, [attempt.exception_class, (attempt.exception_message or "")[:200]])),
        None,
    )
    if attempt.status == "queued":
        note = f"ready at {local_time(attempt.ready_at)}"
    if attempt.attempt > 1 and attempt.ready_at and attempt.enqueued_at:
        backoff = format_duration((attempt.ready_at - attempt.enqueued_at).total_seconds())
    figures = local_time(attempt.started_at), backoff, span(attempt.wait_ms), span(attempt.duration_ms)
    return [text(attempt.attempt), status_text(attempt), *map(text, figures), text(note)]


def _timeline(story: Story, width: int) -> Group:
    start, end = min(one.start for one in story.timeline), max(one.end for one in story.timeline)
    seconds = (end - start).total_seconds()

    def bars() -> Iterator[Text]:
        for attempt in story.attempts:
            cells = [text(" ")] * width
            for one in (one for one in story.timeline if one.attempt_id == attempt.id):
                first, last = (
                    round((at - start).total_seconds() / (seconds or 1) * width)
                    for at in (one.start, one.end)
                )
                # However short, a run shows.
                first, last = (
                    (min(first, width - 1), max(last, min(first + 1, width)))
                    if one.kind == "run"
                    else (first, last)
                )
                style = STATUS_STYLES.get(attempt.status, "") if one.kind == "run" else "dim"
                cells[first:last] = [text(_MARKS[one.kind], style)] * (last - first)
            yield text(f"{attempt.attempt:>3}  ") + Text("").join(cells)

    legend = f"     {format_duration(seconds)} in all:  · delay or backoff  ░ wait  █ run"
    return Group(*bars(), text(legend, "dim"))

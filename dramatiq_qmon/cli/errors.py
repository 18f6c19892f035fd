"""`qmon errors`"""

from typing import Annotated, Any

import typer
from rich.table import Table

from ..operations.reports.errors import ErrorGroup
from ..settings import Settings
from .filters import Since, Until, with_scope
from .options import AsJson, administering, with_settings
from .output import console, left, local_time, print_json, right, text

_LONGEST_MESSAGE = 200
_MOST_ACTORS = 3


@with_settings
@with_scope
def errors(
    settings: Settings,
    scope: dict[str, Any],
    since: Since = "24h",
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="At most this many groups.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Group failures by exception class and where they were raised.

    Example: qmon errors --since 2h
    """
    with administering(settings) as admin:
        groups = admin.errors(since=since, until=until, limit=limit, **scope)
    if as_json:
        print_json(groups)
        return
    if not groups:
        print("No failures in that window.")
        return
    report = Table(left("Group", no_wrap=True), right("Count"), left("Error"), box=None, pad_edge=False)
    for group in groups:
        report.add_row(text(group.id, "bold"), text(f"{group.count:,}", "red"), text(title_of(group), "bold"))
        actors = ", ".join(group.actor_names[:_MOST_ACTORS]) + "…" * bool(group.actor_names[_MOST_ACTORS:])
        seen = f"first seen {local_time(group.first_seen)}, last {local_time(group.last_seen)}"
        if group.raised_in:
            report.add_row("", "", text(group.raised_in))
        report.add_row("", "", text("; ".join(filter(None, [actors, seen])), "dim"))
        report.add_row(
            "", "", text(f"qmon chain {group.example.job_id}" if group.example else "", "dim") + "\n"
        )
    console().print(report, text(f"Once the cause is fixed: qmon replay --error {groups[0].id}", "dim"))


def title_of(group: ErrorGroup) -> str:
    message = (group.example and group.example.exception_message) or ""
    return ": ".join(filter(None, [group.label, message[:_LONGEST_MESSAGE]]))

"""How every repair is confirmed, followed and reported."""

import re
import signal
import sys
from dataclasses import dataclass
from typing import Annotated

import typer

from ..admin import Admin
from ..errors import Interrupted, QmonError
from ..operations.actions import Action, summarise
from ..operations.jobs import resolve_job_id
from ..operations.repairs.plan import Pace, Plan, Report
from ..operations.repairs.stopping import stop_repairs
from .options import AsJson, flags_of, with_flags
from .output import console, print_json, progress_bar, remark, text

_MOST_LINES = 20
_SURE_START = 6
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_STYLES = {"refused": "red", "too late": "red", "requested": "yellow"}

App = Annotated[
    str | None, typer.Option(metavar="MODULE", help="Use its broker and encoder, where they are custom.")
]
Limit = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Only so many of the matches, oldest first.")
]


@dataclass(frozen=True)
class Manner:
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would happen.")] = False
    rate: Annotated[float | None, typer.Option(metavar="N", help="At most this many jobs a second.")] = None
    as_json: AsJson = False


with_manner = with_flags("manner", flags_of(Manner), Manner)


def whole_ids(admin: Admin, typed: list[str] | None) -> tuple[list[str], bool]:
    """Also says whether to ask first: not for one job, unless the start of its id may have meant another."""
    job_ids = [resolve_job_id(admin.repository, start) for start in typed or ()]
    if not typed or len(typed) > 1:
        return job_ids, True
    return job_ids, job_ids != typed and not (len(typed[0]) >= _SURE_START and _UUID.fullmatch(job_ids[0]))


def carry_out(admin: Admin, plan: Plan, manner: Manner, *, asks: bool = True) -> None:
    """Exits with 1 if any job was refused, or if the answer was no."""
    Pace(manner.rate)
    if plan.note:
        remark(plan.note)
    if asks and plan.has_work and not manner.dry_run:
        _confirm(plan, manner)
    counts: dict[str, int] = {}
    with progress_bar(plan.action.title(), hidden=plan.count < 2) as show:

        def watch(entry: Action) -> None:
            counts.update(entry.counts)
            done = sum(counts.values())
            show(done / max(1, entry.total), f"{done:,} of {entry.total:,}")

        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, _stop_after_this_step)
        try:
            report = admin.run(plan, rate=manner.rate, dry_run=manner.dry_run, watch=watch)
        except Interrupted:
            raise QmonError(f"stopped with {summarise(counts)}; run it again for the rest") from None
    if manner.as_json:
        print_json(report)
    else:
        _print(report)
    raise typer.Exit(int(bool(report.refusals)))


def _stop_after_this_step(number: int, _: object) -> None:
    """A second signal ends it at once."""
    signal.signal(number, signal.SIG_DFL)
    stop_repairs()


def _confirm(plan: Plan, manner: Manner) -> None:
    if manner.yes:
        remark(f"{plan.question}.")
        return
    remark(f"{plan.question}? [y/N] ", end="")
    if not (answer := sys.stdin.readline()):
        remark("")
        raise QmonError("nobody is there to confirm it; add --yes, or --dry-run to see what would happen")
    if answer.strip().lower() not in ("y", "yes"):
        remark("Nothing was changed.")
        raise typer.Exit(1)


def _print(report: Report) -> None:
    output = console()
    results = sorted(report.results, key=lambda result: not result.is_refusal)
    for result in results[:_MOST_LINES]:
        reason = text(f": {result.reason}" if result.reason else "")
        output.print(
            text(result.job_id, "dim"),
            text(result.outcome, _STYLES.get(result.outcome, "green")) + reason,
            sep="  ",
            soft_wrap=True,
        )
    if results[_MOST_LINES:]:
        output.print(text("… and more, which --json lists.", "dim"))
    if report.dry_run:
        output.print(f"Nothing was changed. Without --dry-run: {summarise(report.counts)}.")
    elif len(results) != 1:
        output.print(f"{summarise(report.counts).capitalize()}.")

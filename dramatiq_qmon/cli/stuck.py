"""`qmon stuck`"""

from typing import Annotated

import typer

from ..durations import format_duration
from ..errors import QmonError
from ..settings import Settings
from .filters import JobIds
from .options import administering, with_settings
from .output import console, left, print_json, right, table, text
from .repairing import App, Manner, carry_out, whole_ids, with_manner


@with_settings
@with_manner
def stuck(
    settings: Settings,
    manner: Manner,
    job_ids: JobIds = None,
    resolve: Annotated[bool, typer.Option("--resolve", help="Close them as inferred timeouts.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Resolve them and send them again. They may then run twice.")
    ] = False,
    app: App = None,
) -> None:
    """List the jobs that are far past their time, or resolve them.

    Example: qmon stuck --retry --broker redis://localhost:6379/0
    """
    with administering(settings, app) as admin:
        if resolve or retry:
            job_ids, asks = whole_ids(admin, job_ids)
            carry_out(
                admin, admin.plan("retry" if retry else "resolve", *job_ids), manner, asks=retry or asks
            )
            return
        if job_ids:
            raise QmonError("say what to do with them: --resolve or --retry")
        found = admin.stuck()
    if manner.as_json:
        print_json(found)
    elif found:
        rows = (
            [
                text(job.job_id, "dim"),
                text(job.display_name or job.actor_name),
                text(f"{job.host}:{job.pid}"),
                text(format_duration(round(job.running_seconds))),
                text(job.time_limit_seconds and format_duration(job.time_limit_seconds)),
            ]
            for job in found
        )
        columns = [left("Job", no_wrap=True), left("Name"), left("Worker"), right("Running"), right("Limit")]
        advice = (
            "Restart a worker to free its thread. --resolve gives up on these, and --retry sends them again."
        )
        console().print(table(columns, rows), "", text(advice, "dim"), sep="\n")
    else:
        print("No job is stuck.")

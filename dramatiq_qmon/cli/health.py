"""`qmon health`"""

import typer

from ..settings import Settings
from .doctor import findings_table
from .options import AsJson, administering, with_settings
from .output import console, print_json


@with_settings
def health(settings: Settings, as_json: AsJson = False) -> None:
    """Check sources, ages, stuck jobs, the failure rate and storage.

    Exits with 1 if any has a problem, a source that is down included.

    Example: qmon health --broker redis://localhost:6379/0
    """
    with administering(settings) as admin:
        report = admin.health()
    if as_json:
        print_json(report)
    else:
        console().print(findings_table(report.checks))
    raise typer.Exit(int(not report.healthy))

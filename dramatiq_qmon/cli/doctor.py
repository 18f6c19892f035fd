"""`qmon doctor`"""

from typing import Annotated

import typer
from rich.table import Table

from ..operations.reports.doctor import Finding, examine
from ..recording.journal.checkup import examine_journals
from ..settings import Settings
from .options import AsJson, administering, span_flag, with_settings
from .output import console, left, print_json, text

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


@with_settings
def doctor(
    settings: Settings,
    consumer_timeout: Annotated[
        str, typer.Option(metavar="SPAN", help="RabbitMQ's, which it does not tell clients.")
    ] = "30m",
    as_json: AsJson = False,
) -> None:
    """Check the set-up, and say what to change.

    Run it as the workers' user, with their settings. Exits with 1 if it finds a problem.

    Example: qmon doctor --broker redis://localhost:6379/0
    """
    seconds = span_flag(consumer_timeout, "--consumer-timeout") or 0
    with administering(settings) as admin:
        findings = [
            *examine(admin.repository, settings, admin.snapshot(), seconds),
            *examine_journals(settings, admin.repository),
        ]
    if as_json:
        print_json(findings)
    else:
        console().print(findings_table(findings))
    if any(finding.level == "problem" for finding in findings):
        raise typer.Exit(1)


def findings_table(findings: list[Finding]) -> Table:
    report = Table.grid(left("", no_wrap=True), left("", no_wrap=True), left(""), padding=(0, 2))
    for finding in findings:
        report.add_row(text(finding.level, _STYLES[finding.level]), text(finding.check), text(finding.found))
        if finding.fix:
            report.add_row("", "", text(finding.fix, "bold"))
    return report

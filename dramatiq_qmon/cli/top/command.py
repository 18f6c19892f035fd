"""`qmon top`"""

import sys
from typing import Annotated

import typer

from ...errors import MissingExtra, QmonError
from ...settings import Settings
from ..options import administering, span_flag, with_settings
from ..repairing import App


@with_settings
def top(
    settings: Settings,
    every: Annotated[str, typer.Option(metavar="SPAN", help="How often to refresh.")] = "2s",
    app: App = None,
) -> None:
    """Watch queues, jobs, errors, workers and batches, and repair jobs.

    Example: qmon top --broker redis://localhost:6379/0
    """
    seconds = span_flag(every, "--every") or 0
    try:
        from .dashboard import Dashboard
    except ImportError:
        raise MissingExtra("qmon top", "tui") from None
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise QmonError("top needs a terminal; for a pipe, use qmon age, jobs, errors or workers with --json")
    with administering(settings, app) as admin:
        # A mistyped database should be one line, not an empty dashboard.
        admin.repository.now()
        Dashboard(admin, seconds).run()

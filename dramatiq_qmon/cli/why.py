"""`qmon why`"""

from typing import Annotated

import typer

from ..errors import QmonError
from ..operations.reports.review import REVIEWED_DAYS
from ..settings import Settings
from .filters import names_of
from .options import AsJson, administering, with_settings
from .output import console, print_json, text


@with_settings
def why(
    settings: Settings,
    queue: Annotated[
        str | None,
        typer.Argument(
            metavar="QUEUE", help="Without one, review the history.", autocompletion=names_of("queue")
        ),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="A past time: 20m (ago), 14:05, or 2027-01-02T14:05. Local unless it has a zone.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Explain in plain words why a queue's jobs wait.

    Example: qmon why interactive --at 14:05
    """
    if queue is None and at is not None:
        raise QmonError("--at needs a queue, as in: qmon why interactive --at 14:05")
    report: object
    with administering(settings) as admin:
        if queue is None:
            report = advice = admin.review()
            sentences = [one.sentence for one in advice] or [
                f"Nothing to change, going by the last {REVIEWED_DAYS} days."
            ]
        else:
            report = explanation = admin.why(queue, at=at)
            sentences = explanation.sentences
    if as_json:
        print_json(report)
    else:
        console().print(*map(text, sentences), sep="\n")

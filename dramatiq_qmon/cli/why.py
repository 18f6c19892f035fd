"""`qmon why`"""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer

from ..durations import SECOND, parse_duration
from ..errors import QmonError
from ..operations.jobs import with_reports
from ..operations.review import REVIEWED_DAYS, review
from ..operations.why import explain
from ..settings import Settings
from .options import AsJson, find_queue, observe, opened, with_settings
from .output import console, print_json, text


@with_settings
def why(
    settings: Settings,
    queue: Annotated[
        str | None, typer.Argument(metavar="[QUEUE]", help="Without one, review the history.")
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
    with opened(settings) as opened_repository:
        repository = with_reports(opened_repository)
        if queue is None:
            if at is not None:
                raise QmonError("--at needs a queue, as in: qmon why interactive --at 14:05")
            advice = review(repository, settings)
            report: object = [asdict(one) for one in advice]
            sentences = [one.sentence for one in advice] or [
                f"Nothing to change, going by the last {REVIEWED_DAYS} days."
            ]
        else:
            moment = None if at is None else _parse_time(at, repository.now())
            snapshot = observe(repository, settings)
            if problem := snapshot.sources["database"]:
                raise QmonError(problem)
            explanation = explain(repository, settings, find_queue(snapshot, queue), moment)
            report, sentences = asdict(explanation), explanation.sentences
    if as_json:
        print_json(report)
    else:
        console().print(*map(text, sentences), sep="\n")


def _parse_time(written: str, now: int) -> int:
    try:
        if ":" not in written:
            return now - round(parse_duration(written.removesuffix("ago")) * SECOND)
        is_today = "-" not in written[:5]
        moment = round(
            datetime.fromisoformat(
                f"{datetime.now().date()}T{written.zfill(5)}" if is_today else written
            ).timestamp()
            * SECOND
        )
    except ValueError:
        raise typer.BadParameter(
            f"write 20m, 14:05 or 2027-01-02T14:05, not {written!r}", param_hint="--at"
        ) from None
    if moment > now:
        raise typer.BadParameter(
            f"{written} is in the future; for an earlier day, give its date", param_hint="--at"
        )
    return moment

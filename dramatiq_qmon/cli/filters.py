"""The flags that choose jobs, and their completion."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer

from ..admin import Admin
from ..errors import QmonError
from ..lifecycle.rows import STATUSES
from ..operations.reports.filters import FILTERS
from ..operations.reports.suggestions import suggest_names
from ..storage import ReportRepository
from .options import with_flags

_MOST_IDS = 50


def among(*choices: str) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        return [choice for choice in choices if choice.startswith(incomplete)]

    return complete


def names_of(kind: str) -> Callable[[str], list[str]]:
    """From the database that the environment names. Completion never reports an error."""

    def complete(incomplete: str) -> list[str]:
        with suppress(QmonError):
            admin = Admin()
            if kind != "job":
                names = suggest_names(admin.repository, admin.settings)[kind]
            elif isinstance(admin.repository, ReportRepository):
                names = admin.repository.read_job_ids(incomplete, _MOST_IDS)
            else:
                names = []
            # A shell may expand what it is offered.
            return [name for name in among(*names)(incomplete) if re.fullmatch(r"[\w.:@-]+", name)]
        return []

    return complete


def _flag(name: str) -> inspect.Parameter:
    definition = FILTERS[name]
    completers = {"status": among(*STATUSES)} | {
        one: names_of(one) for one in ("queue", "pool", "actor", "host")
    }
    option = typer.Option(
        f"--{name.replace('_', '-')}",
        metavar=definition.metadata["kind"],
        help=definition.metadata["about"],
        autocompletion=completers.get(name),
    )
    takes = definition.metadata["takes"]
    annotation = Annotated[takes, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=definition.default, annotation=annotation
    )


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None and value is not False}


#: Gives a command every filter as a flag, and passes those that are set as its `filters`.
with_filters = with_flags("filters", [_flag(name) for name in FILTERS], _given)
#: The same for the `scope` of a report.
with_scope = with_flags(
    "scope",
    [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                str | None,
                typer.Option(metavar="NAME", help=f"Only this {name}.", autocompletion=names_of(name)),
            ],
        )
        for name in ("queue", "pool", "actor", "host")
    ],
    _given,
)

Since = Annotated[str, typer.Option(metavar="TIME", help="2h (ago), 14:05 or 2027-01-02.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Default: now.")]
JobIds = Annotated[
    list[str] | None,
    typer.Argument(metavar="JOB_ID", help="The start of an id is enough.", autocompletion=names_of("job")),
]

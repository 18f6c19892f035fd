"""What all commands share, the exporter's too: flags for settings, and one-line errors."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from ..errors import QmonError, RepositoryUnavailable, SettingsError
from ..settings import Settings, load_settings
from ..storage import Repository
from ..text import printable

#: Exit status 1 is kept for a report that found something wrong.
CANNOT_ANSWER = 2

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _settings_from_flags(
    database: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The database. Default: QMON_DATABASE_URL, or sqlite:///qmon.db."),
    ] = None,
    repository: Annotated[
        str | None, typer.Option(metavar="MODULE:FACTORY", help="A repository of your own.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="POOL=SPAN", help="Overrule a pool's threshold, as in interactive=10s."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The settings file. Default: QMON_CONFIG, or qmon.toml."),
    ] = None,
) -> Settings:
    pools = {}
    for assignment in threshold or ():
        pool, equals, span = assignment.partition("=")
        if not equals:
            raise SettingsError(f"--threshold takes POOL=SPAN, as in interactive=10s, not {assignment!r}")
        pools[pool.strip()] = {"threshold": span}
    given = {"database": database, "repository": repository, "pools": pools or None}
    return load_settings(given, as_flags=True, config=config)


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags above, and pass it the result as its first argument."""
    flags = inspect.signature(_settings_from_flags).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def run(**values: Any) -> None:
        command(_settings_from_flags(**{name: values.pop(name) for name in flags}), **values)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *flags.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


@contextmanager
def opened(settings: Settings) -> Iterator[Repository]:
    with closing(settings.open_repository()) as repository:
        try:
            yield repository
        except RepositoryUnavailable as error:
            raise RepositoryUnavailable(settings.explain(error)) from None


def run_app(app: typer.Typer, name: str) -> NoReturn:
    try:
        status = app(prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except (QmonError, typer.TyperException) as error:
        message = getattr(error, "format_message", error.__str__)()
        print(f"{name}: {printable(message)}", file=sys.stderr)
        status = CANNOT_ANSWER
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    sys.exit(status)

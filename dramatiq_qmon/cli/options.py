"""What all commands share, the exporter's too: flags for settings, and one-line errors."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from ..durations import parse_duration
from ..errors import QmonError, RepositoryUnavailable, suggest
from ..operations.ages import Observer, QueueState, Snapshot
from ..operations.clock import Clock
from ..recording.adoption import Adopter
from ..recording.journal.folder import folder_for
from ..settings import Settings, load_settings
from ..storage import Repository
from ..text import printable

#: Exit status 1 is kept for a report that found something wrong.
CANNOT_ANSWER = 2
_ADOPTION_SECONDS = 2
_PATIENCE_SECONDS = 10

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _settings_from_flags(
    database: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The database. Default: QMON_DATABASE_URL, or sqlite:///qmon.db."),
    ] = None,
    repository: Annotated[
        str | None, typer.Option(metavar="MODULE:FACTORY", help="A repository of your own.")
    ] = None,
    broker: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Redis or RabbitMQ, to check ages. Default: QMON_BROKER_URL."),
    ] = None,
    redis_namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: QMON_REDIS_NAMESPACE, or dramatiq.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The settings file. Default: QMON_CONFIG, or qmon.toml."),
    ] = None,
) -> Settings:
    given = {
        "database": database,
        "repository": repository,
        "broker_url": broker,
        "redis_namespace": redis_namespace,
    }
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
    """It is not closed, since that would wait for a database that hangs. The command's exit does it."""
    repository = settings.open_repository()
    # What a dead process left on this host belongs in the report, if this user may write it.
    with suppress(QmonError):
        Adopter(folder_for(settings, repository), repository, Clock()).run_if_due(_ADOPTION_SECONDS)
    try:
        yield repository
    except RepositoryUnavailable as error:
        raise RepositoryUnavailable(settings.explain(error)) from None


def observe(repository: Repository, settings: Settings) -> Snapshot:
    inspector = settings.open_inspector()
    snapshot = Observer(repository, settings, inspector, seconds=_PATIENCE_SECONDS).observe_settled()
    if inspector is not None and not snapshot.sources["broker"]:
        inspector.close()
    return snapshot


def find_queue(snapshot: Snapshot, name: str) -> QueueState:
    known = {queue.name: queue for queue in snapshot.queues}
    if name not in known:
        raise QmonError(
            f"no queue is named {name!r}; {suggest(name, known) if known else 'there are none yet'}"
        )
    return known[name]


def span_flag(written: str | None, flag: str) -> float | None:
    try:
        return None if written is None else parse_duration(written)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None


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

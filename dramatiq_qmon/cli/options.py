"""What all commands share, the exporter's too: flags for settings, and one-line errors."""

import inspect
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from ..admin import Admin
from ..brokers.application import import_application
from ..durations import parse_duration
from ..errors import InvalidInput, QmonError, RepositoryUnavailable
from ..operations.clock import Clock
from ..recording.adoption import Adopter
from ..recording.journal.folder import folder_for
from ..settings import Settings, load_settings
from ..text import printable

#: Exit status 1 is kept for a report that found something wrong.
CANNOT_ANSWER = 2
_ADOPTION_SECONDS = 2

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
        typer.Option(
            metavar="URL", help="Redis or RabbitMQ, for ages and repairs. Default: QMON_BROKER_URL."
        ),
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


Command = Callable[..., None]


def flags_of(function: Callable[..., object]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def with_flags(
    name: str, flags: list[inspect.Parameter], gather: Callable[..., object]
) -> Callable[[Command], Command]:
    """A decorator that gives a command these flags, and passes what `gather` makes of them as `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            gathered = gather(**{flag.name: values.pop(flag.name) for flag in flags})
            command(**values, **{name: gathered})

        own = [parameter for parameter in flags_of(command) if parameter.name != name]
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *flags)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


with_settings = with_flags("settings", flags_of(_settings_from_flags), _settings_from_flags)


@contextmanager
def administering(settings: Settings, app: str | None = None) -> Iterator[Admin]:
    """The repository is not closed, since that would wait for a database that hangs. The exit does it."""
    repository, broker = settings.open_repository(), import_application(app) if app else None
    # What a dead process left on this host belongs in the report, if this user may write it.
    with suppress(QmonError):
        Adopter(folder_for(settings, repository), repository, Clock()).run_if_due(_ADOPTION_SECONDS)
    try:
        with closing(Admin.on(settings, repository, lambda: broker)) as admin:
            yield admin
    except RepositoryUnavailable as error:
        raise RepositoryUnavailable(settings.explain(error)) from None


def span_flag(written: str | None, flag: str) -> float | None:
    try:
        return None if written is None else parse_duration(written)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None


@contextmanager
def listening(address: str) -> Iterator[tuple[socket.AddressFamily, tuple[str, int]]]:
    """Yields what to bind to, and explains a failure to."""
    host, _, port = address.strip().rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or not host:
        raise QmonError(
            f"--listen takes HOST:PORT, such as 127.0.0.1:19191 or 0.0.0.0:19191, not {address!r}"
        )
    try:
        yield socket.AF_INET6 if ":" in host else socket.AF_INET, (host.strip("[]"), int(port))
    except OSError as error:
        raise QmonError(f"cannot listen on {address}: {error.strerror}") from None


def run_app(app: typer.Typer, name: str) -> NoReturn:
    try:
        status = app(prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except (QmonError, typer.TyperException) as error:
        message = getattr(error, "format_message", error.__str__)()
        if isinstance(error, InvalidInput):
            message = f"--{error.field.replace('_', '-')}: {error.problem}"
        print(f"{name}: {printable(message)}", file=sys.stderr)
        status = CANNOT_ANSWER
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    sys.exit(status)

"""Every error that dramatiq-qmon raises on purpose. Their messages are one line and name the fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class QmonError(Exception):
    """The base of all errors of this package."""


class SettingsError(QmonError, ValueError):
    """A setting is unknown, or its value cannot be used."""


class MissingExtra(QmonError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(f"{purpose} needs an extra: pip install 'dramatiq-qmon[{extra}]'")


class RepositoryUnavailable(QmonError):
    """The repository cannot be used now. Records wait in the journal and are offered again."""


class RecordsRejected(QmonError):
    """The repository will never accept this batch. It is split until the bad record stands alone."""


class ReportsUnsupported(QmonError):
    """The repository has only the required contract, so it cannot search."""


class InvalidInput(QmonError, ValueError):
    """A filter or an argument cannot be used. Each interface shows `field` in its own spelling."""

    def __init__(self, field: str, problem: object) -> None:
        super().__init__(f"{field}: {problem}")
        self.field, self.problem = field, str(problem)


class NotFound(QmonError, LookupError):
    """No job, queue or action has that id or name."""


class BrokerUnavailable(QmonError):
    """A repair needs the broker, which cannot be used now."""


class MissingQueue(BrokerUnavailable):
    """RabbitMQ would drop what is sent to it."""


class Interrupted(QmonError):
    """A repair was told to stop, and did so between two of its steps."""


class FlushTimeout(QmonError, TimeoutError):
    """Records were not stored in time. They are still in the journal."""


@contextmanager
def parsing(field: str) -> Iterator[None]:
    """Name the field in any `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise InvalidInput(field, error) from None


def nearest(word: str, choices: Iterable[str], likeness: float = 0.6) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word, list(choices), n=1, cutoff=likeness)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    """Say what to write in place of a mistyped word."""
    valid = list(choices)
    meant = nearest(word.lower(), valid)
    return f"use one of {', '.join(valid)}" if meant is None else f"did you mean {meant!r}?"

"""An exception's text, without secrets and within fixed sizes."""

from itertools import islice
from traceback import TracebackException

from ..text import CUT_MARK, cut_middle, storable
from .secrets import Secrets

TRACEBACK_LIMIT = 32 * 1024
MESSAGE_LIMIT = 4 * 1024

#: The innermost frames of each exception. More would not fit the limit.
_FRAMES = 100
#: Bounds the work for a very long chain of causes.
_MOST_PARTS = 2000
#: Text is scrubbed this far past a cut, so that the cut does not leave half a secret behind.
_MARGIN = 16 * 1024


def describe_failure(exception: BaseException, secrets: Secrets) -> tuple[str, str]:
    """The exception's message and its traceback."""
    summary = TracebackException.from_exception(exception, limit=-_FRAMES, compact=True)
    parts = [_shorten(part, TRACEBACK_LIMIT + _MARGIN) for part in islice(summary.format(), _MOST_PARTS)]
    return _finish(str(summary), MESSAGE_LIMIT, secrets), _finish("".join(parts), TRACEBACK_LIMIT, secrets)


def _finish(text: str, limit: int, secrets: Secrets) -> str:
    return cut_middle(storable(secrets.scrub(_shorten(text, limit + _MARGIN))), limit)


def _shorten(text: str, keep: int) -> str:
    return text if len(text) <= 2 * keep else text[:keep] + CUT_MARK + text[-keep:]

"""An exception's text, without secrets and within fixed sizes."""

import sysconfig
from functools import cache
from itertools import islice
from traceback import FrameSummary, StackSummary, TracebackException, walk_tb
from types import FrameType
from typing import Any, ClassVar

from ..text import CUT_MARK, cut_middle, storable, storable_name
from .secrets import Secrets

TRACEBACK_LIMIT = 32 * 1024
MESSAGE_LIMIT = 4 * 1024

#: The innermost frames of each exception. More would not fit the limit.
_FRAMES = 100
#: Bounds the work for a very long chain of causes.
_MOST_PARTS = 2000
_MOST_KNOWN_FRAMES = 2000
#: Text is scrubbed this far past a cut, so that the cut does not leave half a secret behind.
_MARGIN = 16 * 1024


class _Stack(StackSummary):
    """Python parses a frame's source to place its carets, and the same frames fail again and again."""

    _known: ClassVar[dict[tuple[object, ...], str]] = {}

    def format_frame_summary(self, frame_summary: FrameSummary, **options: Any) -> str:
        frame = frame_summary
        key = (
            frame.filename,
            frame.name,
            frame.lineno,
            frame.end_lineno,
            frame.colno,
            frame.end_colno,
            frame.line,
        )
        if (text := self._known.get(key)) is None:
            if len(self._known) >= _MOST_KNOWN_FRAMES:
                self._known.clear()
            text = self._known[key] = super().format_frame_summary(frame, **options)
        return text


def describe_failure(exception: BaseException, secrets: Secrets) -> tuple[str, str]:
    """The exception's message and its traceback."""
    summary = TracebackException.from_exception(exception, limit=-_FRAMES, compact=True)
    pending = [summary]
    while pending:
        one = pending.pop()
        one.stack = _Stack(one.stack)
        pending += filter(None, [one.__cause__, one.__context__, *(one.exceptions or ())])
    parts = [_shorten(part, TRACEBACK_LIMIT + _MARGIN) for part in islice(summary.format(), _MOST_PARTS)]
    return _finish(str(summary), MESSAGE_LIMIT, secrets), _finish("".join(parts), TRACEBACK_LIMIT, secrets)


def locate(exception: BaseException, package: str | None) -> str | None:
    """The innermost line of the application, since a library's own line is shared by unrelated failures."""
    if not (frames := list(walk_tb(exception.__traceback__))):
        return None
    own = (place for place in reversed(frames) if _is_application(place[0], package))
    frame, line = next(own, frames[-1])
    # As much of the path as the module's name covers, so that it is the same on every host.
    path = frame.f_code.co_filename.split("/")
    depth = _module_of(frame).count(".") + 1 + (path[-1] == "__init__.py")
    return storable_name(f"{'/'.join(path[-depth:])}:{line} in {frame.f_code.co_name}")


def _is_application(frame: FrameType, package: str | None) -> bool:
    path = frame.f_code.co_filename
    is_library = path.startswith((_standard_library(), "<frozen")) or "-packages/" in path
    return not is_library or _module_of(frame).partition(".")[0] == package


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


@cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")


def _finish(text: str, limit: int, secrets: Secrets) -> str:
    return cut_middle(storable(secrets.scrub(_shorten(text, limit + _MARGIN))), limit)


def _shorten(text: str, keep: int) -> str:
    return text if len(text) <= 2 * keep else text[:keep] + CUT_MARK + text[-keep:]

"""An exception's text, without secrets and within fixed sizes."""

import sysconfig
from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import islice
from traceback import StackSummary, TracebackException, format_tb, walk_tb
from types import CodeType, FrameType, TracebackType
from typing import Any, NamedTuple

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


class _Frame(NamedTuple):
    """With what `StackSummary` compares, to fold repeats."""

    filename: str
    lineno: int
    name: str
    text: str
    #: Kept, so that no other code gets its `id`.
    code: CodeType


class _Stack(StackSummary):
    def format_frame_summary(self, frame_summary: Any, **options: Any) -> str:
        return str(frame_summary.text)


#: Python parses a frame's source to place its carets, and the same frames fail again and again.
_known_frames: dict[tuple[int, int, int], _Frame] = {}


def describe_failure(exception: BaseException, secrets: Secrets) -> tuple[str, str]:
    """The exception's message and its traceback."""
    summary = TracebackException.from_exception(exception, limit=0, compact=True)
    pending: list[tuple[TracebackException | None, Any]] = [(summary, exception)]
    while pending:
        one, error = pending.pop()
        if one is not None:
            one.stack = _Stack(_frames_of(error))
            pending += [(one.__cause__, error.__cause__), (one.__context__, error.__context__)]
            pending += zip(one.exceptions, error.exceptions, strict=True) if one.exceptions else ()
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


def _frames_of(error: BaseException) -> Iterator[Any]:
    entries: deque[TracebackType] = deque(maxlen=_FRAMES)
    entry = error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    for entry in entries:
        code = entry.tb_frame.f_code
        key = id(code), entry.tb_lineno, entry.tb_lasti
        if (frame := _known_frames.get(key)) is None:
            if len(_known_frames) >= _MOST_KNOWN_FRAMES:
                _known_frames.clear()
            text = "".join(format_tb(entry, limit=1))
            frame = _known_frames[key] = _Frame(code.co_filename, entry.tb_lineno, code.co_name, text, code)
        yield frame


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

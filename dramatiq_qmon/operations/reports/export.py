"""Attempts as CSV or JSON Lines, a page at a time."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace

from ...errors import parsing
from ...lifecycle.attempt import Attempt
from ...storage import ReportRepository, Row, Search
from ...text import parse_choice, printable
from ..jobs import attempts_of, resolve_job_id
from .finding import each_page

FORMATS = ("csv", "jsonl")

#: Long texts are read this many at a time, which bounds the memory.
_SLICE = 200
#: Spreadsheets skip leading blanks, and some read the full-width forms too.
_SIGNS = "[=+\\-@\uff1d\uff0b\uff0d\uff20]"
_FORMULA = re.compile(f"[\\s\ufeff]*{_SIGNS}|[\t\r\n]")
#: Also after a separator, for spreadsheets whose locale splits on that and so ignores our quotes.
_INNER_FORMULA = re.compile(f'(?<=[;\t\n])(?=[ "]*{_SIGNS})')
_CONTROL = re.compile("[\0-\b\v-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Chunk:
    text: str
    attempts: int
    #: The share of the history's time span that is done.
    progress: float


def export(
    repository: ReportRepository, search: Search, form: str, job_ids: Collection[str]
) -> Iterator[Chunk]:
    """Oldest first, so that an attempt which changes meanwhile comes again and is never missed."""
    with parsing("format"):
        form = parse_choice(*FORMATS)(form)
    search = replace(search, ascending=True)
    if not job_ids:
        return _chunks(repository, each_page(repository, search), search.changed_before, form)
    rows = repository.read_rows({resolve_job_id(repository, start) for start in job_ids})
    details = repository.read_details([row.id for row in rows]) if search.text else {}
    matches = sorted((row for row in rows if search.matches(row, details.get(row.id))), key=search.position)
    return _chunks(repository, [matches], search.changed_before, form)


def _chunks(
    repository: ReportRepository, pages: Iterable[list[Row]], before: int, form: str
) -> Iterator[Chunk]:
    if form == "csv":
        yield Chunk(",".join(field.name for field in fields(Attempt)) + "\r\n", 0, 0)
    first, last = 0, min(before, repository.now())
    for page in pages:
        for start in range(0, len(page), _SLICE):
            rows = page[start : start + _SLICE]
            attempts = [attempt.to_json() for attempt in attempts_of(repository, rows)]
            first = first or rows[0].changed_at
            text = _as_csv(attempts) if form == "csv" else "".join(f"{json.dumps(one)}\n" for one in attempts)
            yield Chunk(text, len(rows), min(1, (rows[-1].changed_at - first) / max(1, last - first)))


def _as_csv(attempts: list[dict[str, object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, attempt.values()) for attempt in attempts)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool | list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    value = _INNER_FORMULA.sub("'", _CONTROL.sub(lambda found: printable(found[0]), value))
    return f"'{value}" if _FORMULA.match(value) else value

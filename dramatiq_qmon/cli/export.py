"""`qmon export`"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer

from ..errors import QmonError
from ..operations.reports.export import FORMATS
from ..settings import Settings
from ..text import counted
from .filters import JobIds, among, with_filters
from .options import administering, with_settings
from .output import progress_bar, remark


@with_settings
@with_filters
def export(
    settings: Settings,
    filters: dict[str, Any],
    job_ids: JobIds = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="csv or jsonl. Default: by the file's name, or csv.",
            autocompletion=among(*FORMATS),
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
) -> None:
    """Write every matching attempt as CSV or JSON Lines, oldest first.

    Example: qmon export --status failed --since 7d --output failures.csv
    """
    is_json = as_json or (output is not None and output.suffix.lower() in (".jsonl", ".ndjson", ".json"))
    written = 0
    with administering(settings) as admin:
        chunks = admin.export(form or ("jsonl" if is_json else "csv"), *job_ids or (), **filters)
        with _writing(output) as file, progress_bar("Exporting", hidden=file.isatty()) as show:
            for chunk in chunks:
                file.write(chunk.text.encode())
                written += chunk.attempts
                show(chunk.progress, counted(written, "attempt"))
    if output is not None:
        remark(f"Wrote {counted(written, 'attempt')} to {output}.")


@contextmanager
def _writing(path: Path | None) -> Iterator[BinaryIO]:
    """A file appears only once it is whole, and is private, since it holds arguments."""
    if path is None:
        yield sys.stdout.buffer
        return
    # Such as /dev/stdout or a pipe, which must not be replaced.
    in_place = path.exists() and not path.is_file()
    draft = path if in_place else path.resolve().with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
        if not in_place:
            draft.replace(path.resolve())
    except OSError as error:
        raise QmonError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not in_place and draft.exists():
            draft.unlink()

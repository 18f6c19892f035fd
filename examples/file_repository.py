"""A repository with only the required contract: everything in one JSON file.

It rewrites the file for each batch, so it is for learning and not for production. From this folder:

    QMON_REPOSITORY=file_repository:create dramatiq shop
"""

import fcntl
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from dramatiq_qmon.storage import Changes, Details, Repository, Row, Series, Total


class Contents(msgspec.Struct):
    rows: dict[int, Row] = {}
    details: dict[int, Details | None] = {}
    totals: list[tuple[Series, Total]] = []
    notes: dict[str, dict[str, str | None]] = {}


class FileRepository(Repository):
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    @property
    def address(self) -> str:
        return self.path.as_uri()

    @contextmanager
    def transaction(self, locks: Collection[str]) -> Iterator[None]:
        # One lock for everything: excluding more than was asked is allowed.
        with self.path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def write(self, changes: Changes) -> None:
        contents = self._load()
        for row in changes.old_rows:
            del contents.rows[row.id]
        contents.rows.update((row.id, row) for row in changes.new_rows)
        contents.details.update(changes.details)
        totals = dict(contents.totals)
        for series, amount in changes.amounts.items():
            totals[series] = totals.get(series, Total()).plus(amount)
        contents.totals = list(totals.items())
        for (kind, name), body in changes.notes.items():
            contents.notes.setdefault(kind, {})[name] = body

        # The rename makes it all or nothing.
        draft = self.path.with_suffix(".draft")
        draft.touch(mode=0o600)
        draft.write_bytes(msgspec.json.encode(contents))
        draft.replace(self.path)

    def read_rows(self, job_ids: Collection[str]) -> list[Row]:
        wanted = set(job_ids)
        return [row for row in self._load().rows.values() if row.job_id in wanted]

    def read_open_rows(self) -> list[Row]:
        return [row for row in self._load().rows.values() if row.is_open]

    def read_details(self, row_ids: Collection[int]) -> dict[int, Details]:
        stored = self._load().details
        return {row_id: details for row_id in row_ids if (details := stored.get(row_id))}

    def read_notes(self, kind: str) -> dict[str, str]:
        return {name: body for name, body in self._load().notes.get(kind, {}).items() if body is not None}

    def read_totals(self) -> dict[Series, Total]:
        return dict(self._load().totals)

    def _load(self) -> Contents:
        return msgspec.json.decode(self.path.read_bytes() if self.path.exists() else "{}", type=Contents)


def create() -> FileRepository:
    return FileRepository(Path("qmon.json"))

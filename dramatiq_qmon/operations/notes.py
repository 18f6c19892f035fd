"""Typed access to a repository's notes: the small shared state beside rows and totals."""

from typing import Generic, TypeVar

import msgspec

from ..storage import Changes, Repository

T = TypeVar("T")


class Notes(Generic[T]):
    """One kind of note. Readers ignore fields they do not know, so versions can run side by side."""

    def __init__(self, kind: str, shape: type[T]) -> None:
        self._kind = kind
        self._decode = msgspec.json.Decoder(shape).decode

    def lock(self, name: str = "") -> str:
        """What a transaction locks before it changes this note."""
        return f"{self._kind}/{name}"

    def read(self, repository: Repository, name: str = "") -> T | None:
        body = repository.read_note(self._kind, name)
        return None if body is None else self._decode(body)

    def read_all(self, repository: Repository) -> dict[str, T]:
        return {name: self._decode(body) for name, body in repository.read_notes(self._kind).items()}

    def put(self, changes: Changes, value: T | None, name: str = "") -> None:
        changes.notes[self._kind, name] = None if value is None else msgspec.json.encode(value).decode()

    def write(self, repository: Repository, value: T | None, name: str = "") -> None:
        """In a transaction of its own."""
        changes = Changes()
        self.put(changes, value, name)
        with repository.transaction([self.lock(name)]):
            repository.write(changes)

"""The private folder that holds the journals of one user and one repository."""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs

from ...ids import format_id, id_of
from ...settings import Settings
from ...storage import Repository
from .frames import SEGMENT_SIZE

SEGMENT_SUFFIX = ".seg"
_LOCK_NAME = "lock"


class Claim:
    """Ownership of one journal. It is a kernel file lock, so it ends with its process."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor
        _claims.add(self)

    def release(self) -> None:
        if self in _claims:
            _claims.remove(self)
            os.close(self._descriptor)

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self.release()


class Folder:
    def __init__(self, chosen: Path | None, address: str, size_limit: int) -> None:
        self._chosen = chosen
        self._name = format_id(id_of(address))
        self._most_segments = size_limit // SEGMENT_SIZE

    def claim_new(self, journal_id: str) -> Claim:
        """Raises OSError if no folder can be used."""
        *preferred, last = self._places()
        for place in preferred:
            with suppress(OSError):
                return self._claim_new_in(place, journal_id)
        return self._claim_new_in(last, journal_id)

    def claim_orphans(self) -> Iterator[Claim]:
        """The journals whose processes are gone."""
        for place in self._places():
            with suppress(OSError):
                _check_private(place.parent)
                _check_private(place)
                for path in sorted(place.glob("[0-9a-f]*")):
                    with suppress(OSError):
                        _check_private(path)
                        yield Claim(path, _lock(path))

    def has_room(self, claim: Claim) -> bool:
        return sum(1 for _ in claim.path.parent.glob(f"*/*{SEGMENT_SUFFIX}")) < self._most_segments

    def _places(self) -> list[Path]:
        """Containers often have no home folder, so the temporary one is the default's second choice."""
        bases = [self._chosen] if self._chosen else []
        if not bases:
            with suppress(RuntimeError, KeyError):
                bases.append(platformdirs.user_state_path("dramatiq-qmon"))
            with suppress(OSError):
                bases.append(Path(tempfile.gettempdir()))
        return [base / f"qmon-{os.geteuid()}" / self._name for base in bases]

    def _claim_new_in(self, place: Path, journal_id: str) -> Claim:
        for level in place.parent, place:
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
            _check_private(level)
        # Under a name that adopters pass over, until it is locked.
        draft = place / f".{journal_id}"
        draft.mkdir(mode=0o700, exist_ok=True)
        claim = Claim(draft, _lock(draft))
        try:
            claim.path = draft.rename(place / journal_id)
        except OSError:
            claim.delete()
            raise
        return claim


def folder_for(settings: Settings, repository: Repository) -> Folder | None:
    address = repository.address
    return None if address is None else Folder(settings.journal_dir, address, settings.journal_size)


def _lock(journal: Path) -> int:
    descriptor = os.open(journal / _LOCK_NAME, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _check_private(path: Path) -> None:
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise PermissionError(f"{path} is not a folder of this user")
    if found.st_mode & 0o077:
        # Kubernetes opens a volume to its group each time it is mounted.
        path.chmod(0o700)


_claims: set[Claim] = set()


def _release_in_child() -> None:
    """A child's copy of the lock would keep its dead parent's journal from being adopted."""
    for claim in list(_claims):
        claim.release()


os.register_at_fork(after_in_child=_release_in_child)

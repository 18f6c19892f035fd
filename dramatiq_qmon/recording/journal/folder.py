"""The private folder that holds the journals of one user and one repository."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path

from ...ids import format_id, id_of
from ...settings import Settings
from ...storage import Repository
from .frames import SEGMENT_SIZE

SEGMENT_SUFFIX = ".seg"
_LOCK_NAME = "lock"
#: A link whose target is the repository's address, for people and for `qmon doctor`.
_ADDRESS_NAME = ".address"


class Claim:
    """Ownership of one journal. It is a kernel file lock, so it ends with its process."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor
        _claims.add(self)

    def note_dropped(self, count: int) -> None:
        """Kept beside the journal, so that the count outlives the process."""
        if self in _claims:
            with suppress(OSError):
                os.pwrite(self._descriptor, min(count, 2**32 - 1).to_bytes(4, "little"), 0)

    def read_dropped(self) -> int:
        return int.from_bytes(os.pread(self._descriptor, 4, 0), "little")

    def release(self) -> None:
        if self in _claims:
            _claims.remove(self)
            os.close(self._descriptor)

    def delete(self) -> None:
        # Segments first: once the lock's file is gone, an adopter can make another and claim what is left.
        with suppress(OSError):
            for name in sorted(os.listdir(self.path), key=_LOCK_NAME.__eq__):
                with suppress(OSError):
                    (self.path / name).unlink()
            self.path.rmdir()
        self.release()


class Folder:
    def __init__(self, chosen: Path | None, address: str, size_limit: int) -> None:
        self._address = address
        self._places = [base / f"qmon-{os.geteuid()}" / format_id(id_of(address)) for base in _bases(chosen)]
        self._most_segments = size_limit // SEGMENT_SIZE

    def claim_new(self, journal_id: str) -> Claim:
        """Raises OSError if no folder can be used."""
        if not self._places:
            raise OSError("there is neither a home folder nor a temporary one")
        *preferred, last = self._places
        for place in preferred:
            with suppress(OSError):
                return self._claim_new_in(place, journal_id)
        return self._claim_new_in(last, journal_id)

    def claim_orphans(self) -> Iterator[Claim]:
        """The journals whose processes are gone."""
        for place in self._places:
            with suppress(OSError):
                _check_private(place.parent)
                _check_private(place)
                for path in sorted(place.glob("[0-9a-f]*")):
                    with suppress(OSError):
                        _check_private(path)
                        yield Claim(path, _lock(path))

    def neighbours(self) -> Iterator[str]:
        """The addresses of the other repositories that this user has journals for."""
        for place in self._places:
            locks = glob(f"*/*/{_LOCK_NAME}", root_dir=place.parent)
            for other in {place.parent / Path(lock).parts[0] for lock in locks} - {place}:
                with suppress(OSError):
                    yield os.readlink(other / _ADDRESS_NAME)

    def has_room(self, claim: Claim) -> bool:
        # Not `Path.glob`, which raises when another process removes its journal meanwhile.
        return len(glob(f"*/*{SEGMENT_SUFFIX}", root_dir=claim.path.parent)) < self._most_segments

    def _claim_new_in(self, place: Path, journal_id: str) -> Claim:
        for level in place.parent, place:
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
            _check_private(level)
        # Under a name that adopters pass over, until it is locked.
        draft = place / f".{journal_id}"
        draft.mkdir(mode=0o700, exist_ok=True)
        claim = Claim(draft, _lock(draft))
        try:
            # Now, while the disk may still have room for it.
            claim.note_dropped(0)
            if not os.path.lexists(place / _ADDRESS_NAME):
                with suppress(OSError):
                    (place / _ADDRESS_NAME).symlink_to(self._address)
            claim.path = draft.rename(place / journal_id)
        except OSError:
            claim.delete()
            raise
        return claim


def _bases(chosen: Path | None) -> list[Path]:
    """Containers often have no home folder, so the temporary one is the default's second choice."""
    if chosen:
        return [chosen]
    import tempfile

    import platformdirs

    bases = []
    with suppress(RuntimeError, KeyError):
        bases.append(platformdirs.user_state_path("dramatiq-qmon"))
    with suppress(OSError):
        bases.append(Path(tempfile.gettempdir()))
    return bases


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

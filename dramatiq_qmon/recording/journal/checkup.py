"""What `qmon doctor` can see in this host's journal folder."""

from collections.abc import Iterator

from ...ids import format_id, id_sequence
from ...operations.reports.doctor import Finding
from ...settings import Settings
from ...storage import Repository
from .folder import folder_for
from .writing import map_new_file


def examine_journals(settings: Settings, repository: Repository) -> Iterator[Finding]:
    if (folder := folder_for(settings, repository)) is None:
        return
    fix = "Set QMON_JOURNAL_DIR to a folder that this user can write. Until then, a crash loses records."
    try:
        claim = folder.claim_new(format_id(next(id_sequence())))
    except OSError as error:
        yield Finding("journal", "problem", f"no folder can be used: {error}", fix)
        return
    try:
        if folder.has_room(claim):
            map_new_file(claim.path / "trial").close()
            yield Finding("journal", "ok", f"{claim.path.parent} is private and has room")
        else:
            yield Finding(
                "journal",
                "problem",
                f"{claim.path.parent} is full",
                "Bring the database back, or raise journal_size.",
            )
    except OSError as error:
        yield Finding("journal", "problem", f"cannot write in {claim.path.parent}: {error.strerror}", fix)
    finally:
        claim.delete()

    if settings.sources["database"] == "the default" and settings.repository is None:
        for address in folder.neighbours():
            if address.startswith("sqlite:") and address.endswith("/qmon.db"):
                found = f"a process on this host uses the default database of another folder, {address}"
                yield Finding(
                    "one database", "warning", found, "If it is the same application, set QMON_DATABASE_URL."
                )

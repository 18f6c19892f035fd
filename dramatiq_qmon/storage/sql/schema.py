"""Checks and upgrades the schema."""

from pathlib import Path
from typing import Any

from peewee import PeeweeException
from playhouse.migrations import Runner

from .dialect import Dialect

_MIGRATIONS = Path(__file__).with_name("migrations")


class SchemaMismatch(Exception):
    """The tables are not the ones that this version reads and writes."""


def ensure_schema(db: Any, dialect: Dialect, *, migrate: bool) -> None:
    runner = Runner(db, str(_MIGRATIONS), table_name="qmon_migrations")
    versions = runner.status()
    if any(version.path is None for version in versions):
        raise SchemaMismatch("its schema is newer than this dramatiq-qmon; upgrade the package here")
    if all(version.applied for version in versions):
        return
    if migrate:
        try:
            with dialect.migration_lock(db):
                runner.up()
        except PeeweeException as error:
            if dialect.is_busy(error):
                raise
            reason = str(error).strip().partition("\n")[0]
            raise SchemaMismatch(
                f"its schema cannot be changed ({reason}); run `qmon migrate` as a user who may"
            ) from None
    elif any(version.applied for version in versions):
        raise SchemaMismatch("its schema is older than this dramatiq-qmon; run `qmon migrate`")
    else:
        raise SchemaMismatch(
            "it has no qmon_ tables; run `qmon migrate`, or start a worker that may create them"
        )

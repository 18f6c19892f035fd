"""Creating the tables, and meeting ones that this version does not know."""

from contextlib import closing

import pytest
from playhouse.db_url import connect

from dramatiq_qmon import RepositoryUnavailable
from dramatiq_qmon.storage import PeeweeRepository
from dramatiq_qmon.storage.sql import tables

from .support.marks import on_every_database

pytestmark = on_every_database


def test_the_migrations_make_exactly_the_columns_that_the_code_uses(repository, database):
    with closing(connect(database)) as db:
        assert all(name.startswith("qmon_") for name in db.get_tables())
        for table in (value for value in vars(tables).values() if isinstance(value, tables.StructTable)):
            assert {column.name for column in db.get_columns(table.name)} == set(table.types)
        assert db.execute_sql("SELECT COUNT(*) FROM qmon_locks").fetchone()[0] == tables.LOCK_SLOTS


def test_a_migration_that_was_cut_short_can_run_again(repository, database):
    with closing(connect(database)) as db:
        indexes = db.get_indexes("qmon_open_rows")
        db.execute_sql("DELETE FROM qmon_migrations")
        db.execute_sql("DROP INDEX qmon_open_rows_age" + " ON qmon_open_rows" * database.startswith("mysql"))
        repository.close()
        repository.migrate()
        assert sorted(db.get_indexes("qmon_open_rows")) == sorted(indexes)


def test_a_newer_schema_is_refused_with_the_fix(repository, database):
    with closing(connect(database)) as db:
        db.execute_sql("INSERT INTO qmon_migrations (name, applied) VALUES ('9999_future', '2099-01-01')")
    with pytest.raises(RepositoryUnavailable, match=r"newer .* upgrade the package"):
        PeeweeRepository(database).migrate()

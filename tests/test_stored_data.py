"""What earlier versions stored opens whole. Files in `stored/` never change: a new format adds a folder."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import dramatiq
import pymysql
import pytest
from playhouse.db_url import connect

from dramatiq_qmon.lifecycle.rollups import DAY, decode_figures
from dramatiq_qmon.operations.declarations import read_pools
from dramatiq_qmon.recording.journal.folder import folder_for
from dramatiq_qmon.storage import PeeweeRepository

from .support.marks import on_every_database


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def stored(request):
    return request.param


def restore(stored, database, server):
    kind, name = database.partition(":")[0], database.rpartition("/")[2]
    dump = (stored / f"{kind}.sql").read_text(encoding="utf-8")
    if kind == "sqlite":
        with closing(sqlite3.connect(name)) as connection:
            connection.executescript(dump)
    elif kind == "mysql":
        server.execute(dump, name, client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS)
    else:
        server.execute(dump, name)


def check_opens_whole(stored, app):
    expected, totals = json.loads((stored / "expected.json").read_bytes()), app.totals()
    for job_id, attempts in expected["chains"].items():
        # Later versions may add fields.
        for attempt, then in zip(app.monitor.get_retry_chain(job_id), attempts, strict=True):
            assert then.items() <= attempt.to_json().items()
    values = {series: app.monitor.repository.read_total(series).value for series in totals}
    assert {tuple(series): value for *series, value in expected["totals"] if value}.items() <= values.items()


def describe_schema(database):
    with closing(connect(database)) as db:
        return {
            table: (
                {
                    (column.name, column.data_type, column.null, column.primary_key)
                    for column in db.get_columns(table)
                },
                {(index.name, tuple(index.columns), index.unique) for index in db.get_indexes(table)},
            )
            for table in db.get_tables()
        }


@on_every_database
def test_a_database_opens_whole_and_migrates_to_the_fresh_schema(stored, database, database_server, local):
    restore(stored, database, database_server)
    app = local()
    check_opens_whole(stored, app)
    assert read_pools(app.monitor.repository, []).pool_of("default").threshold == 300
    assert (
        decode_figures(app.monitor.repository.read_rollups(DAY, limit=1)[0].body).outcomes["completed"] == 1
    )

    fresh = database_server.new_database() if database_server else "sqlite:///fresh.db"
    with closing(PeeweeRepository(fresh)) as repository:
        repository.migrate()
    assert describe_schema(database) == describe_schema(fresh)


def test_a_journal_is_adopted_whole(stored, local):
    app = local()
    claim = folder_for(app.monitor.settings, app.monitor.repository).claim_new("0123456789abcdef")
    (claim.path / "0.seg").write_bytes((stored / "journal.seg").read_bytes())
    claim.release()
    check_opens_whole(stored, app)


def test_a_stamp_on_a_message_in_flight_is_still_read(stored, local):
    app, stamp = local(), json.loads((stored / "expected.json").read_bytes())["stamp"]
    message = dramatiq.Message("default", "noop", (), {}, {"qmon": stamp}, message_id="in flight")
    app.broker.queues["default"].put(message.encode())
    [row] = app.run(message)
    assert (row.attempt, row.parent_job_id, row.ready_at.isoformat()) == (
        3,
        "parent",
        "2023-11-15T00:00:05+00:00",
    )

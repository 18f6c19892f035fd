"""The first schema."""

from typing import Any

from peewee import (
    BigIntegerField,
    BooleanField,
    CharField,
    Database,
    IntegerField,
    Model,
    MySQLDatabase,
    PostgresqlDatabase,
    SmallIntegerField,
    SqliteDatabase,
    TextField,
)


def up(migrator: Any, db: Database) -> None:
    on_mysql = isinstance(db, MySQLDatabase)

    def name() -> Any:
        return CharField(200, collation='"C"' if isinstance(db, PostgresqlDatabase) else None)

    class LongText(TextField):
        field_type = "MEDIUMTEXT" if on_mysql else "TEXT"

    class Base(Model):
        id = BigIntegerField(primary_key=True)

        class Meta:
            database = db

    class Rows(Base):
        # Wide columns come first, so that PostgreSQL pads nothing.
        delivery_id = BigIntegerField()
        enqueued_at = BigIntegerField(null=True)
        ready_at = BigIntegerField(null=True)
        follows = BigIntegerField(null=True)
        run_id = BigIntegerField(null=True)
        process_id = BigIntegerField(null=True)
        started_at = BigIntegerField(null=True)
        finished_at = BigIntegerField(null=True)
        duration_us = BigIntegerField(null=True)
        cpu_us = BigIntegerField(null=True)
        peak_rss_bytes = BigIntegerField(null=True)
        peak_rss_growth_bytes = BigIntegerField(null=True)
        silent_since = BigIntegerField(null=True)
        broker_id = BigIntegerField()
        published_at = BigIntegerField(null=True)
        missing_since = BigIntegerField(null=True)
        time_limit_us = BigIntegerField(null=True)
        attempt_id = BigIntegerField()
        retried_from_id = BigIntegerField(null=True)
        changed_at = BigIntegerField()
        prior_runs = IntegerField()
        pid = IntegerField(null=True)
        attempt = IntegerField()
        releases = IntegerField()
        place = SmallIntegerField()
        clock_checked = BooleanField()
        delayed = BooleanField()
        vanished = BooleanField()
        hidden = BooleanField()
        enqueue_seen = BooleanField()
        redelivered = BooleanField()
        start_seen = BooleanField()
        rejected = BooleanField()
        has_details = BooleanField()
        repeated = BooleanField()
        superseded = BooleanField()
        status = CharField(16)
        verdict = CharField(16, null=True)
        job_id = name()
        actor_name = name()
        queue_name = name()
        parent_job_id = CharField(200, null=True)
        broker_message_id = CharField(200, null=True)
        host = CharField(200, null=True)
        exception_class = CharField(200, null=True)
        display_name = TextField(null=True)
        tags = TextField(null=True)

    class OpenRows(Rows):
        pass

    class ClosedRows(Rows):
        pass

    class Details(Base):
        arguments = LongText(null=True)
        arguments_whole = BooleanField()
        exception_message = LongText(null=True)
        traceback = LongText(null=True)

    class Totals(Base):
        value = BigIntegerField()
        peak = BigIntegerField()
        metric = CharField(32)
        queue_name = name()
        actor_name = name()
        label = CharField(32)

    class Notes(Base):
        kind = CharField(32)
        name = CharField(200)
        body = LongText()

    class Rollups(Base):
        span = BigIntegerField()
        starts_at = BigIntegerField()
        queue_name = name()
        actor_name = name()
        host = name()
        body = LongText()

    class Locks(Base):
        pass

    by_job, by_time = ("job_id",), ("hidden", "status", "changed_at", "id")
    by_age = ("place", "queue_name", "broker_id", "ready_at")
    by_order = ("place", "queue_name", "published_at")
    tables: list[tuple[str, Any, dict[str, tuple[str, ...]]]] = [
        (
            "qmon_open_rows",
            OpenRows,
            {"job": by_job, "time": by_time, "age": by_age, "order": by_order},
        ),
        ("qmon_closed_rows", ClosedRows, {"job": by_job, "time": by_time}),
        ("qmon_details", Details, {}),
        ("qmon_totals", Totals, {}),
        ("qmon_notes", Notes, {"kind": ("kind",)}),
        ("qmon_rollups", Rollups, {"time": ("span", "starts_at")}),
        ("qmon_locks", Locks, {}),
    ]
    for table, model, indexes in tables:
        model._meta.set_table_name(table)
        if on_mysql:
            # The default collation ignores case, and ids and names do not.
            model._meta.table_settings = ["ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"]
        model.create_table()
        existing = {index.name for index in db.get_indexes(table)}
        for purpose, columns in indexes.items():
            if f"{table}_{purpose}" not in existing:
                # Every SQLite index already ends in the id.
                named = [c for c in columns if c != "id" or not isinstance(db, SqliteDatabase)]
                fields = [getattr(model, column) for column in named]
                db.execute(model.index(*fields, name=f"{table}_{purpose}", safe=False))

    Locks.insert_many([(slot,) for slot in range(256)], [Locks.id]).on_conflict_ignore().execute()

"""Where errors were raised, what operators did to rows, the options that a replay needs, and more indexes."""

from typing import Any

from peewee import Database, MySQLDatabase, SqliteDatabase

_ROW_COLUMNS = {
    "raised_in": "VARCHAR(200)",
    "error_group": "VARCHAR(8)",
    "resolved_at": "BIGINT",
    "cancel_requested_at": "BIGINT",
    "withdrawn": "BOOLEAN NOT NULL DEFAULT FALSE",
}
_INDEXES = {
    "qmon_open_rows": {"parent": "parent_job_id", "batch": "batch_id"},
    "qmon_closed_rows": {
        "parent": "parent_job_id",
        "batch": "batch_id",
        "error": "error_group",
        "actor": "actor_name",
    },
}


def up(migrator: Any, db: Database) -> None:
    on_mysql = isinstance(db, MySQLDatabase)
    options = {"options": "MEDIUMTEXT" if on_mysql else "TEXT"}
    for table, columns in (dict.fromkeys(_INDEXES, _ROW_COLUMNS) | {"qmon_details": options}).items():
        existing = {column.name for column in db.get_columns(table)}
        for name in (name for name in columns if name not in existing):
            db.execute_sql(f"ALTER TABLE {table} ADD COLUMN {name} {columns[name]}")

    # Every SQLite index already ends in the id.
    order = "changed_at" if isinstance(db, SqliteDatabase) else "changed_at, id"
    for table, indexes in _INDEXES.items():
        existing = {index.name for index in db.get_indexes(table)}
        for purpose, column in indexes.items():
            # Most rows have no parent, batch or error, and so cost those indexes nothing.
            only = "" if on_mysql or column == "actor_name" else f" WHERE {column} IS NOT NULL"
            if f"{table}_{purpose}" not in existing:
                db.execute_sql(f"CREATE INDEX {table}_{purpose} ON {table} ({column}, {order}){only}")

"""Rows name their batch, and say whether they are a probe."""

from typing import Any

from peewee import SQL, Database, Entity, NodeList


def up(migrator: Any, db: Database) -> None:
    for table in "qmon_open_rows", "qmon_closed_rows":
        existing = {column.name for column in db.get_columns(table)}
        # With a default in the schema, no row is rewritten and older workers can still insert.
        for name, definition in ("batch_id", "VARCHAR(200)"), ("probe", "BOOLEAN NOT NULL DEFAULT FALSE"):
            if name not in existing:
                db.execute(
                    NodeList(
                        [SQL("ALTER TABLE"), Entity(table), SQL("ADD COLUMN"), Entity(name), SQL(definition)]
                    )
                )

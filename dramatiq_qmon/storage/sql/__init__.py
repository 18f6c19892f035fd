"""The Peewee repository, on SQLite, PostgreSQL and MySQL or MariaDB."""

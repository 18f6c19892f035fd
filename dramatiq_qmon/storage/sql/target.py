"""Which database to use, from a URL or from an application's own Peewee database."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import peewee

from ...errors import suggest
from .dialect import Dialect
from .mysql import Mysql
from .postgres import Postgres
from .sqlite import Sqlite

_KINDS: dict[str, tuple[type[peewee.Database], Dialect]] = {
    "sqlite": (peewee.SqliteDatabase, Sqlite()),
    "postgresql": (peewee.PostgresqlDatabase, Postgres()),
    "mysql": (peewee.MySQLDatabase, Mysql()),
}
_SCHEMES = {"postgres": "postgresql", "mariadb": "mysql"} | {kind: kind for kind in _KINDS}
_DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306}


@dataclass(frozen=True)
class Target:
    kind: str
    database_class: type[peewee.Database]
    name: str = field(repr=False)
    options: dict[str, Any] = field(repr=False)

    @property
    def dialect(self) -> Dialect:
        return _KINDS[self.kind][1]

    @property
    def address(self) -> str | None:
        if self.kind == "sqlite":
            return None if self.name == ":memory:" else f"sqlite:///{self.name}"
        host = self.options.get("host") or self.options.get("unix_socket") or "localhost"
        address = f"{self.kind}://{host}:{self.options.get('port') or _DEFAULT_PORTS[self.kind]}/{self.name}"
        # PostgreSQL's options can choose a schema, and so another set of tables.
        return f"{address}?options={options}" if (options := self.options.get("options")) else address

    def open(self) -> Any:
        """A database object of our own, which never joins the application's transactions."""
        options = self.dialect.defaults | self.options
        return self.database_class(self.name, thread_safe=False, autoconnect=False, **options)


def parse_target(database: object, folder: Path | None = None) -> Target:
    """Relative SQLite paths start at `folder`, or else at the current one. Errors never quote the URL."""
    if isinstance(database, Target):
        return database
    if isinstance(database, peewee.Proxy):
        database = database.obj
    if isinstance(database, str):
        target = _from_url(database.strip())
    elif isinstance(database, peewee.Database) and database.database:
        target = _from_peewee(database)
    else:
        raise ValueError("expected a URL such as sqlite:///qmon.db, or an initialised Peewee database")
    target.dialect.check_driver()
    if target.kind != "sqlite" or target.name == ":memory:":
        return target
    path = os.path.realpath((folder or Path()) / os.path.expanduser(target.name))
    return Target(target.kind, target.database_class, path, target.options)


def _from_url(url: str) -> Target:
    # It loads all of Peewee's extensions, which a process with no URL can do without.
    from playhouse import db_url

    scheme, separator, _ = url.partition("://")
    if not separator:
        raise ValueError("expected a URL such as sqlite:///qmon.db or postgresql://user:password@host/name")
    if (kind := _SCHEMES.get(scheme.lower())) is None:
        raise ValueError(f"unknown kind of database {scheme!r}; {suggest(scheme, _SCHEMES)}")
    try:
        parts = urlsplit(url)
        options = db_url.parse(url, unquote_password=True, unquote_user=True)
    except ValueError:
        parts = None
    if parts is None or (kind != "sqlite" and "@" in parts.path + parts.fragment):
        raise ValueError("the URL is malformed; check its port, and percent-encode / ? # @ in its password")
    if kind == "sqlite" and parts.netloc:
        raise ValueError("write sqlite:///relative/path.db or sqlite:////absolute/path.db")
    if not parts.path.strip("/"):
        raise ValueError("the URL names no database")
    if "passwd" in options:
        options["password"] = options.pop("passwd")
    return Target(kind, _KINDS[kind][0], options.pop("database"), options)


def _from_peewee(database: peewee.Database) -> Target:
    for kind, (base, _) in _KINDS.items():
        if isinstance(database, base):
            name, options = str(database.database), dict(database.connect_params)
            if name.startswith("postgresql://"):
                from_url = _from_url(name)
                name, options = from_url.name, from_url.options | options
            return Target(kind, type(database), name, options)
    raise ValueError(f"{type(database).__name__} is not SQLite, PostgreSQL or MySQL")

import os
from contextlib import contextmanager

import pytest

from .servers import MissingProgram

on_every_database = pytest.mark.parametrize("database", ["sqlite", "postgres", "mariadb"], indirect=True)
on_server_databases = pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)
on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)
on_redis = pytest.mark.parametrize("broker_server", ["redis"], indirect=True)
on_rabbitmq = pytest.mark.parametrize("broker_server", ["rabbitmq"], indirect=True)
at_either_end = pytest.mark.parametrize("position", ["first", "last"])


@contextmanager
def required_programs():
    try:
        yield
    except MissingProgram as missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(missing))

import logging
import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import settings

from dramatiq_qmon.storage import PeeweeRepository

from .support import servers
from .support.cluster import Cluster
from .support.local import LocalApp
from .support.marks import required_programs
from .support.processes import BIN, run

pytest.register_assert_rewrite("dramatiq_qmon.testing.contract")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# It logs every refused connection to a starting server, which buries a failing test's report.
logging.getLogger("pika").setLevel(logging.CRITICAL)


def pytest_collection_modifyitems(items):
    """Each test process starts on its own stretch of the list. The longest tests head those stretches."""
    processes = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    longest = [item for item in items if item.path.name in ("test_paging.py", "test_soak.py")]
    items[:] = [item for item in items if item not in longest]
    for position, item in enumerate(longest):
        items.insert(position * -(-(len(items) + len(longest) - position) // processes), item)


def server_fixture(name, kind):
    @pytest.fixture(scope="session", name=name)
    def fixture():
        with required_programs(), kind() as server:
            yield server

    return fixture


redis_server = server_fixture("redis", servers.Redis)
rabbitmq_server = server_fixture("rabbitmq", servers.RabbitMQ)
postgres_server = server_fixture("postgres", servers.Postgres)
mariadb_server = server_fixture("mariadb", servers.MariaDB)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test sees the developer's settings, or leaves files in their home."""
    for variable in [name for name in os.environ if name.startswith("QMON_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("QMON_JOURNAL_DIR", str(tmp_path / "journals"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def database(request, tmp_path):
    """An empty database's URL: SQLite, unless the test is marked `on_every_database`."""
    kind = getattr(request, "param", "sqlite")
    return (
        f"sqlite:///{tmp_path}/qmon.db" if kind == "sqlite" else request.getfixturevalue(kind).new_database()
    )


@pytest.fixture
def repository(database):
    with closing(PeeweeRepository(database)) as repository:
        repository.migrate()
        yield repository


@pytest.fixture
def qmon(database):
    return lambda *arguments, input="", **env: run(
        BIN / "qmon", *arguments, input=input, env={"QMON_DATABASE_URL": database} | env
    )


@pytest.fixture(params=["redis", "rabbitmq"])
def broker_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def database_server(request, database):
    kind = {"postgresql": "postgres", "mysql": "mariadb"}.get(database.partition(":")[0])
    return kind and request.getfixturevalue(kind)


@pytest.fixture
def cluster(broker_server, database, database_server, tmp_path):
    with Cluster(broker_server, database, tmp_path, database_server) as cluster:
        yield cluster
        cluster.print_logs()


@pytest.fixture
def local(tmp_path, database):
    """Builds the application on the stub broker, in this process."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(LocalApp(tmp_path, **{"database": database} | options))

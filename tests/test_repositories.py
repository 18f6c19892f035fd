"""One contract suite, on every repository."""

import pytest

from dramatiq_qmon.storage import PeeweeRepository
from dramatiq_qmon.testing import InMemoryRepository
from dramatiq_qmon.testing.contract import ReportRepositoryContract, RepositoryContract
from examples.file_repository import FileRepository

from .support.marks import on_every_database


class TestInMemory(ReportRepositoryContract):
    @pytest.fixture
    def repository(self):
        return InMemoryRepository()


@on_every_database
class TestPeewee(ReportRepositoryContract):
    @pytest.fixture
    def repository(self, database):
        return PeeweeRepository(database)

    @pytest.fixture
    def peer(self, database):
        return PeeweeRepository(database)


class TestExample(RepositoryContract):
    @pytest.fixture
    def repository(self, tmp_path):
        return FileRepository(tmp_path / "qmon.json")

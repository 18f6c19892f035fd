"""A short, seeded run of the soak test."""

import pytest

from .soak import DurableRedis, soak
from .support.cluster import Cluster
from .support.marks import required_programs
from .support.servers import RabbitMQ


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("kind", "database"),
    [(DurableRedis, "sqlite"), (DurableRedis, "mariadb"), (RabbitMQ, "postgres")],
    indirect=["database"],
)
def test_rows_and_counters_match_the_actors_own_log(kind, database, database_server, tmp_path):
    with (
        required_programs(),
        kind() as server,
        Cluster(server, database, tmp_path, database_server) as cluster,
    ):
        figures = soak(cluster, 4000, seed=1, kill_every=1)
    assert figures["logged starts"] > 4000
    assert figures["kills"] >= 2

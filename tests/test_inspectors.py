"""Every way of reaching a broker, and that looking changes nothing."""

import json
import shutil
import threading
from urllib.parse import quote

import dramatiq
import pytest
import redis as redis_py
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from dramatiq.brokers.redis import RedisBroker
from redis.sentinel import Sentinel as SentinelClient

from dramatiq_qmon import QueueMonitor

from .support.ages import scrape_at_age, send_timed
from .support.cluster import Cluster
from .support.marks import on_rabbitmq, on_redis
from .support.servers import Sentinel, Valkey, free_port
from .support.waiting import wait_for, wait_until_equal


def check_it_sees_a_job_and_its_purge(cluster, broker, *flags):
    """Only an inspector that reaches the job's own broker can notice the purge."""
    if broker is not cluster.app.broker:
        broker.add_middleware(monitor := QueueMonitor(database=cluster.database))
        cluster.callback(monitor.close)
        cluster.callback(broker.close)
    broker.enqueue(dramatiq.Message("default", "noop", (), {}, {}))
    exporter = cluster.exporter("--broker", *flags)
    wait_for(lambda: (exporter.age() or 0) > 2.5, describe=lambda: exporter.log)
    assert (exporter.value("qmon_source_up"), exporter.value("qmon_misconfigured")) == (2, 0)
    broker.flush("default")
    wait_until_equal(exporter.age, 0)


@on_redis
def test_a_custom_namespace_and_database(cluster):
    url, namespace = cluster.server.url[:-1] + "3", "shop[eu]*"
    RedisBroker(url=url, namespace=f"{namespace}:other").enqueue(
        dramatiq.Message("theirs", "noop", (), {}, {})
    )
    check_it_sees_a_job_and_its_purge(
        cluster, RedisBroker(url=url, namespace=namespace), url, "--redis-namespace", namespace
    )
    assert "theirs" not in cluster.processes[0].scrape().text


@on_redis
def test_redis_over_tls_and_not_with_an_unknown_certificate(cluster):
    url = f"rediss://localhost:{cluster.server.tls_port}/0"
    check_it_sees_a_job_and_its_purge(
        cluster, cluster.app.broker, f"{url}?ssl_ca_certs={cluster.server.certificate}"
    )
    assert "certificate verify failed" in cluster.qmon("age", "--broker", url).stderr


@on_redis
def test_sentinel_with_one_of_them_gone(cluster):
    with Sentinel(cluster.server) as sentinel:
        client = SentinelClient([("127.0.0.1", sentinel.port)]).master_for("jobs", db=2)
        url = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}/jobs/2"
        check_it_sees_a_job_and_its_purge(cluster, RedisBroker(client=client), url)


@pytest.mark.skipif(
    not shutil.which("valkey-server"), reason="valkey-server is optional, and Debian 12 has none"
)
def test_valkey(database, tmp_path):
    with Valkey() as server, Cluster(server, database, tmp_path) as cluster:
        check_it_sees_a_job_and_its_purge(cluster, cluster.app.broker, server.url.replace("redis", "valkey"))


@on_redis
def test_a_read_only_user_is_enough_and_is_never_refused_anything(cluster):
    with cluster.server.client() as client:
        client.execute_command(
            "ACL", "SETUSER", "watcher", "reset", "on", ">p@ss", "~dramatiq:*", "+@read", "-keys"
        )
        client.acl_log_reset()
        check_it_sees_a_job_and_its_purge(
            cluster, cluster.app.broker, cluster.server.url.replace("//", "//watcher:p%40ss@")
        )
        assert client.acl_log() == []
    refused = cluster.qmon("age", "--broker", cluster.server.url.replace("//", "//watcher:hunter2@"))
    assert (refused.returncode, "hunter2" in refused.stderr, "password" in refused.stderr) == (2, False, True)


@on_redis
def test_redis_gets_the_same_few_commands_whatever_the_backlog(cluster):
    def commands_of_a_report():
        seen = []
        with (
            redis_py.Redis.from_url(cluster.server.url, socket_timeout=None).monitor() as monitor,
            cluster.server.client() as client,
        ):
            listener = threading.Thread(
                target=lambda: seen.extend(iter(lambda: monitor.next_command()["command"], "ECHO end"))
            )
            listener.start()
            assert json.loads(cluster.qmon("age", "--json", "--broker", cluster.server.url).stdout)
            client.echo("end")
            listener.join()
        return [command.split()[0] for command in seen]

    counts = []
    for backlog in 100, 10_000:
        for _ in range(backlog):
            cluster.app.noop.send()
        wait_for(lambda: json.loads(cluster.qmon("age", "--json").stdout)[1]["age_seconds"] > 2)
        cluster.monitor.flush()
        commands = commands_of_a_report()
        bounded_reads = {
            "SCAN",
            "ZRANGE",
            "ZSCORE",
            "ZCARD",
            "LLEN",
            "LRANGE",
            "HLEN",
            "HEXISTS",
            "HSTRLEN",
            "HGET",
            "SCARD",
            "SRANDMEMBER",
        }
        assert set(commands) - bounded_reads <= {"HELLO", "CLIENT"}
        counts.append(len(commands))
    assert 0 < counts[0] == counts[1] < 200


@on_rabbitmq
def test_a_virtual_host(cluster):
    url = cluster.server.url.replace("%2F", "other")
    broker = RabbitmqBroker(url=url)
    check_it_sees_a_job_and_its_purge(cluster, broker, url)
    for suffix in "", ".DQ", ".XQ":
        broker.channel.queue_delete(f"default{suffix}")


@on_rabbitmq
def test_rabbitmq_over_tls_and_behind_a_url_that_is_gone(cluster):
    options = quote(repr({"cafile": str(cluster.server.certificate)}))
    secure = f"amqps://guest:guest@localhost:{cluster.server.tls_port}/%2F"
    check_it_sees_a_job_and_its_purge(
        cluster, cluster.app.broker, f"amqp://127.0.0.1:{free_port()}/%2F;{secure}?ssl_options={options}"
    )
    assert cluster.qmon("age", "--broker", secure).returncode == 2


@on_rabbitmq
@pytest.mark.parametrize(
    "arguments", [{"x-queue-type": "quorum"}, {"x-max-priority": 5}], ids=["quorum", "priority"]
)
def test_other_kinds_of_queue(cluster, arguments):
    class Broker(RabbitmqBroker):
        def _build_queue_arguments(self, queue_name):
            return super()._build_queue_arguments(queue_name) | arguments

    check_it_sees_a_job_and_its_purge(cluster, Broker(url=cluster.server.url), cluster.server.url)


@on_rabbitmq
def test_looking_neither_touches_a_message_nor_makes_a_queue(cluster):
    exporter = cluster.inspecting_exporter()
    scrape_at_age(exporter, send_timed(cluster, "ok")[1])
    with cluster.server.connect() as connection:
        channel = connection.channel()
        assert channel.queue_declare("default", passive=True).method.consumer_count == 0
        assert channel.basic_get("default")[0].redelivered is False
        with pytest.raises(Exception, match="NOT_FOUND"):
            channel.queue_declare("bulk", passive=True)

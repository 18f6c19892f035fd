"""One test's deployment: a producer in this process, and real workers and exporters beside it."""

import itertools
import json
import sqlite3
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from textwrap import dedent

from dramatiq_qmon.operations.heartbeats import HEARTBEATS

from .application import QUEUES, build
from .processes import BIN, ROOT, Exporter, Process, run
from .proxy import Proxy
from .waiting import wait_for, wait_until_equal

#: Any live Redis worker hands back the jobs of one that has been silent this long.
QUICK_RECOVERY = {"heartbeat_timeout": 1500, "maintenance_chance": 1_000_000}


def _is_working(beat):
    return any(load.threads for load in beat.queues.values())


class Cluster(ExitStack):
    def __init__(self, server, database, folder, database_server=None):
        super().__init__()
        self.database_server = database_server
        self.server = server
        self.database = database
        self.folder = folder
        self.env = {"QMON_DATABASE_URL": database, "PYTHONPATH": f"{ROOT}:{ROOT}/exporter:{ROOT}/examples"}
        self.processes = []
        self._numbers = itertools.count()
        self.callback(server.clear, QUEUES)
        self.app = self.producer()
        self.monitor = self.app.monitor

    @property
    def on_redis(self):
        return self.server.url.startswith("redis")

    def producer(self, url=None, **options):
        app = build(url or self.server.url, self.folder, **{"database": self.database} | options)
        self.callback(app.broker.close)
        if app.monitor:
            self.callback(app.monitor.close)
        return app

    def start(self, *command, env=None, kind=Process):
        process = kind(command, self.folder / f"process{next(self._numbers)}.log", self.env | (env or {}))
        self.processes.append(process)
        self.callback(process.kill)
        return process

    def worker(
        self, *flags, threads=4, url=None, recovers=False, wait=True, env=None, command=None, **options
    ):
        if self.on_redis:
            options.setdefault("broker_options", QUICK_RECOVERY if recovers else {"maintenance_chance": 0})
        env = {
            "TEST_APPLICATION": json.dumps(
                {"url": url or self.server.url, "folder": str(self.folder), **options}
            ),
            "dramatiq_worker_timeout": "100",
            "dramatiq_restart_delay": "200",
        } | (env or {})
        flags = ["--processes", 1, "--threads", threads, *flags]
        worker = self.start(*(command or [BIN / "dramatiq"]), "tests.support.worker:broker", *flags, env=env)
        if wait:
            worker.pid = int(worker.wait_for_log(r"PID (\d+)\].*Worker process is ready")[1])
        return worker

    def pool(self, name, *flags, **options):
        """One process of a pool, started by `qmon work`."""
        return self.worker(*flags, command=[BIN / "qmon", "work", name], **options)

    def exporter(self, *flags, env=None):
        exporter = self.start(
            BIN / "qmon-exporter", "--listen", "127.0.0.1:0", *flags, env=env, kind=Exporter
        )
        assert exporter.url
        return exporter

    def web(self, *flags, env=None):
        """`qmon web`, with its address as `url`."""
        self.monitor.flush()
        web = self.start(BIN / "qmon", "web", "--listen", "127.0.0.1:0", *flags, env=env)
        web.link = web.wait_for_log(r"Dashboard: (\S+)\n")[1]
        web.url = web.link.partition("/?")[0].rstrip("/")
        return web

    def inspecting_exporter(self, url=None, env=None):
        self.monitor.flush()
        return self.exporter("--broker", url or self.server.url, env=env)

    def send_from_script(self, call, env=None, **options):
        """Evaluate `app.<call>` in a producer process of its own, and return the job's id."""
        application = json.dumps({"url": self.server.url, "folder": str(self.folder), **options})
        source = f"from tests.support.worker import app; print(app.{call}.message_id)"
        result = self.python(source, {"TEST_APPLICATION": application} | (env or {}))
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def sql(self, statement):
        if self.database_server:
            return self.database_server.execute(statement, self.database.rpartition("/")[2])
        with closing(sqlite3.connect(self.folder / "qmon.db", timeout=30)) as connection:
            return connection.execute(statement).fetchall()

    def connections(self):
        """How many the database has, apart from the one that asks."""
        if self.database.startswith("postgres"):
            clients = (
                "pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
            )
        else:
            clients = "information_schema.processlist WHERE db = DATABASE()"
        return self.sql(f"SELECT COUNT(*) - 1 FROM {clients}")[0][0]

    def journals(self):
        return list((self.folder / "journals").glob("*/*/[0-9a-f]*"))

    def script(self, body, **options):
        """Source that builds the application as `app` and then does `body`."""
        build_it = f"app = build({self.server.url!r}, '.', **{options!r})"
        return f"import os, sys\nfrom tests.support.application import build\n{build_it}\n{dedent(body)}"

    def purge(self, queue="default"):
        self.app.broker.flush(queue)

    def proxy(self, url=None):
        proxy = Proxy(url or self.server.url)
        self.callback(proxy.close)
        return proxy

    def qmon(self, *arguments, input="", env=None):
        return run(BIN / "qmon", *arguments, cwd=self.folder, env=self.env | (env or {}), input=input)

    def repair(self, *arguments, **options):
        """Each job's outcome and the reason for it, from a command that is given the broker."""
        result = self.qmon(*arguments, "--json", "--broker", self.server.url, **options)
        assert result.returncode < 2, result.stderr
        return {
            one["job_id"]: (one["outcome"], one["reason"]) for one in json.loads(result.stdout)["results"]
        }

    def dead_letters(self, queue="default"):
        if self.on_redis:
            with self.server.client() as client:
                return client.zcard(f"dramatiq:{queue}.XQ")
        return self.server.depth(f"{queue}.XQ")

    def python(self, source, env=None):
        return run(sys.executable, "-c", source, cwd=self.folder, env=self.env | (env or {}))

    def send(self, *runs, actor=None, **options):
        """A scripted job: each of `runs` gives the steps of one run."""
        name = f"job{next(self._numbers)}"
        return (actor or self.app.scripted).send_with_options(args=(name, runs), **options)

    def open(self, gate):
        (self.folder / f"{gate}.open").touch()

    def runs(self, message):
        """How often the actor itself says that it began."""
        return len(list(self.folder.glob(f"{message.args[0]}.run*")))

    def chain(self, message):
        return self.monitor.get_retry_chain(getattr(message, "message_id", message))

    def wait_for_chain(self, message, *statuses):
        def reached():
            chain = self.chain(message)
            return tuple(attempt.status for attempt in chain) == statuses and chain

        return wait_for(reached, describe=lambda: f"{statuses} in {self.chain(message)}")

    def wait_for_runs(self, message, count):
        wait_until_equal(lambda: self.runs(message), count)

    def total(self, metric, label=None):
        stored = self.repository.read_totals().items()
        return sum(
            total.peak for series, total in stored if series[0] == metric and label in (None, series[3])
        )

    def listed(self, *flags):
        return json.loads(self.qmon("jobs", "--json", *flags).stdout)

    @property
    def repository(self):
        self.monitor.repository.migrate()
        return self.monitor.repository

    def heartbeats(self):
        return list(HEARTBEATS.read_all(self.repository).values())

    def wait_until_working(self):
        """A worker's first heartbeat comes before it has queues or threads."""
        wait_for(lambda: (beats := self.heartbeats()) and all(map(_is_working, beats)))

    def seconds_since_heartbeat(self):
        return time.time() - max(beat.seen_at for beat in self.heartbeats()) / 1e6

    def wait_until_held(self, count):
        self.monitor.flush()
        wait_until_equal(
            lambda: sum(load.held for beat in self.heartbeats() for load in beat.queues.values()), count
        )

    def database_at_rest(self):
        """While this is open, no other process is inside a write."""
        return self.repository.transaction([str(number) for number in range(5000)])

    def put_dead_letter_back(self):
        """As an operator would, with no middleware involved. False if there is none yet."""
        if self.on_redis:
            with self.server.client() as client:
                for key, body in client.hgetall("dramatiq:default.XQ.msgs").items():
                    client.delete("dramatiq:default.XQ", "dramatiq:default.XQ.msgs")
                    client.hset("dramatiq:default.msgs", key, body)
                    return client.rpush("dramatiq:default", key)
            return False
        with self.server.connect() as connection:
            channel = connection.channel()
            method, properties, body = channel.basic_get("default.XQ", auto_ack=True)
            if method:
                channel.basic_publish("", "default", body, properties)
            return bool(method)

    def print_logs(self):
        """Only their ends, so that one failure's logs do not bury the next failure."""
        for process in self.processes:
            with suppress(OSError):
                name = Path(process.popen.args[0]).name
                print(f"--- {name}: {process.log_path}", *process.log.splitlines()[-8:], sep="\n")

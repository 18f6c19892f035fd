"""Private servers from the installed programs, on free loopback ports and in temporary folders."""

import glob
import itertools
import json
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pika
import psycopg
import pymysql
import redis

from .waiting import wait_for

_SEARCH_PATH = os.pathsep.join(
    [
        # Debian's rabbitmq-server in /usr/sbin is a wrapper that insists on its own user.
        "/usr/lib/rabbitmq/bin",
        *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True),
        os.environ.get("PATH", ""),
        "/usr/sbin",
    ]
)
_names = (f"test_{number}" for number in itertools.count())
_given_ports = set()


class MissingProgram(Exception):
    pass


def find_program(name, package):
    if path := shutil.which(name, path=_SEARCH_PATH):
        return path
    raise MissingProgram(f"{name} is not installed: sudo apt-get install {package}")


def free_port():
    """Below the range that outgoing connections use, and in a block of this test process's own."""
    first = 20000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw11")[2:]) % 12000
    while True:
        port = random.SystemRandom().randrange(first, first + 1000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _given_ports:
                _given_ports.add(port)
                return port


class Server:
    program = package = None
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.executable = find_program(self.program, self.package)
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"qmon-{self.program}-"))
        self.process = None
        self.popen_options = {}

    def __enter__(self):
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        pass

    def start(self):
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = self.spawn(self.command(), output)

        def answers():
            assert self.process.poll() is None, log.read_text()
            with suppress(Exception):
                self.ping()
                return True

        wait_for(answers, timeout=120, describe=log.read_text)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    def kill(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def spawn(self, command, output):
        return subprocess.Popen(
            [str(part) for part in command],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **self.popen_options,
        )

    def give_up_root(self):
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.popen_options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def make_certificate(self):
        """Self-signed, for localhost."""
        subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
        files = ["-keyout", "key.pem", "-out", "cert.pem"]
        self.run(
            find_program("openssl", "openssl"),
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            *subject,
            *files,
        )
        self.tls_port, self.certificate = free_port(), self.folder / "cert.pem"

    def run(self, *command):
        process = self.spawn(command, subprocess.PIPE)
        output = process.communicate()[0].decode()
        assert process.returncode == 0, output
        return output


class Redis(Server):
    program = package = "redis-server"

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def prepare(self):
        self.make_certificate()

    def command(self):
        tls = ["--tls-port", self.tls_port, "--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"]
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--tls-auth-clients", "no"]
        return [self.executable, *options, *tls]

    def client(self):
        return redis.Redis.from_url(self.url)

    def ping(self):
        with self.client() as client:
            client.ping()

    def clear(self, queues=()):
        with self.client() as client:
            client.flushall()

    def depth(self, queue):
        with self.client() as client:
            return client.llen(f"dramatiq:{queue}")


class Valkey(Redis):
    program = package = "valkey-server"


class Sentinel(Redis):
    def __init__(self, master):
        super().__init__()
        self.master = master

    def command(self):
        lines = [
            "bind 127.0.0.1",
            f"port {self.port}",
            f"sentinel monitor jobs 127.0.0.1 {self.master.port} 1",
        ]
        (self.folder / "sentinel.conf").write_text("\n".join(lines))
        return [self.executable, "sentinel.conf", "--sentinel"]


class RabbitMQ(Server):
    program = package = "rabbitmq-server"
    epmd = None

    @property
    def url(self):
        return f"amqp://guest:guest@127.0.0.1:{self.port}/%2F"

    def prepare(self):
        self.make_certificate()
        epmd_port = free_port()
        (self.folder / "plugins").write_text("[].")
        (self.folder / "rabbitmq.conf").write_text("\n".join(self.configuration()))
        hosts = ["/", "other"]
        definitions = {
            "vhosts": [{"name": name} for name in hosts],
            "users": [{"name": "guest", "password": "guest", "tags": "administrator"}],
            "permissions": [
                {"user": "guest", "vhost": name, "configure": ".*", "read": ".*", "write": ".*"}
                for name in hosts
            ],
        }
        (self.folder / "definitions.json").write_text(json.dumps(definitions))
        self.popen_options["env"] = {
            "PATH": _SEARCH_PATH,
            "LANG": "C.UTF-8",
            "HOME": str(self.folder),
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": f"qmon{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "absent"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "absent.config"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "log"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none "
            "-kernel inet_dist_use_interface {127,0,0,1}",
        }
        # Started here, or Erlang would start one that outlives the tests.
        self.epmd = self.spawn([find_program("epmd", self.package)], subprocess.DEVNULL)

    def configuration(self):
        return [
            f"listeners.tcp.1 = 127.0.0.1:{self.port}",
            f"load_definitions = {self.folder}/definitions.json",
            f"listeners.ssl.1 = 127.0.0.1:{self.tls_port}",
            f"ssl_options.cacertfile = {self.certificate}",
            f"ssl_options.certfile = {self.certificate}",
            f"ssl_options.keyfile = {self.folder}/key.pem",
        ]

    def command(self):
        return [self.executable]

    def connect(self):
        return closing(pika.BlockingConnection(pika.URLParameters(self.url)))

    def ping(self):
        with self.connect():
            pass

    def clear(self, queues=()):
        with self.connect() as connection:
            channel = connection.channel()
            for queue, suffix in itertools.product(queues, ["", ".DQ", ".XQ"]):
                channel.queue_delete(queue + suffix)

    def depth(self, queue):
        with self.connect() as connection:
            return connection.channel().queue_declare(queue, passive=True).method.message_count

    def __exit__(self, *_):
        super().__exit__()
        if self.epmd:
            self.epmd.kill()
            self.epmd.wait()


class Postgres(Server):
    program, package = "postgres", "postgresql"
    stop_signal = signal.SIGINT

    def prepare(self):
        self.give_up_root()
        initdb = Path(self.executable).with_name("initdb")
        self.run(initdb, "-D", "data", "-U", "qmon", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")

    def command(self):
        return [self.executable, "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", self.folder]

    def kill(self):
        # Its children have process groups of their own, and only it knows them.
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def url(self, name):
        return f"postgresql://qmon:hunter2@127.0.0.1:{self.port}/{name}"

    def execute(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def ping(self):
        self.execute("SELECT 1")

    def new_database(self):
        self.execute(f"CREATE DATABASE {(name := next(_names))}")
        return self.url(name)


class MariaDB(Server):
    program, package = "mariadbd", "mariadb-server"

    def options(self):
        as_root = ["--user=root"] if os.geteuid() == 0 else []
        folders = [f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        return ["--no-defaults", *folders, "--innodb-log-file-size=16M", *as_root]

    def prepare(self):
        install = find_program("mariadb-install-db", self.package)
        self.run(install, *self.options(), "--auth-root-authentication-method=normal", "--skip-test-db")

    def command(self):
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        return [self.executable, *self.options(), *network]

    def url(self, name):
        return f"mysql://qmon:hunter2@127.0.0.1:{self.port}/{name}"

    def execute(self, sql, database=None, **options):
        options |= {"unix_socket": f"{self.folder}/socket", "user": "root", "autocommit": True}
        with pymysql.connect(database=database, **options) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            rows = list(cursor.fetchall())
            while cursor.nextset():
                pass
            return rows

    def ping(self):
        self.execute("GRANT ALL ON *.* TO qmon@'127.0.0.1' IDENTIFIED BY 'hunter2'")

    def new_database(self):
        self.execute(f"CREATE DATABASE {(name := next(_names))}")
        return self.url(name)


class PgBouncer(Server):
    """In transaction mode, with fewer connections to the server than it has clients."""

    program = package = "pgbouncer"

    def __init__(self, postgres):
        super().__init__()
        self.postgres = postgres

    def prepare(self):
        self.give_up_root()
        settings = f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any"
        pooling = "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1"
        upstream = f"* = host=127.0.0.1 port={self.postgres.port} user=qmon"
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n{upstream}\n[pgbouncer]\n{settings}\n{pooling}\n"
        )

    def command(self):
        return [self.executable, "pgbouncer.ini"]

    def through(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")

    def ping(self):
        psycopg.connect(self.through(self.postgres.url("postgres"))).close()

"""Works out the `dramatiq` command of a pool, and runs it."""

import contextlib
import importlib
import io
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from typing import NoReturn

from dramatiq.cli import make_argument_parser

from ..brokers.application import import_application
from ..errors import QmonError
from ..settings.pool_table import Pool, PoolTable
from . import worker
from .declaring import pools_of

#: Beyond the time limit: for Dramatiq to notice it and the signal, and for the last records.
_STOP_MARGIN_SECONDS = 15
_DRAMATIQ_SHUTDOWN_SECONDS = 600


@dataclass(frozen=True)
class Application:
    #: Modules and flags, as the `dramatiq` command takes them.
    arguments: list[str]
    broker_name: str
    pools: PoolTable
    #: By pool, the longest finite time limit that one of its actors sets, in seconds.
    actor_limits: dict[str, float]

    def stop_seconds(self, pool: Pool) -> int:
        """How long a worker needs to finish its jobs and exit."""
        names = pool.name, *pool.helps
        limits = (max(self.pools.get(name).time_limit, self.actor_limits.get(name, 0)) for name in names)
        return round(max(limits)) + _STOP_MARGIN_SECONDS


def load_application(arguments: list[str], *, django: bool) -> Application:
    """The pools may be set in its code, so it is imported here first."""
    sys.path.insert(0, os.getcwd())
    if django:
        arguments = [*_django_modules(), *arguments]
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        try:
            parsed = make_argument_parser().parse_args(arguments)
        except SystemExit:
            problem = complaint.getvalue().strip().rpartition("error: ")[2]
            raise QmonError(re.sub(r"required: broker.*", "required: MODULE", problem)) from None
    sys.path[:0] = parsed.path
    broker = import_application(parsed.broker, parsed.modules)
    worker.check_time_limits(broker)
    pools, limits = pools_of(broker), dict[str, float]()
    for actor in broker.actors.values():
        if (limit := actor.options.get("time_limit") or 0) != math.inf:
            name = pools.pool_of(actor.queue_name).name
            limits[name] = max(limit / 1000, limits.get(name, 0))
    return Application(arguments, parsed.broker, pools, limits)


def run_pool(application: Application, pool: Pool) -> NoReturn:
    """This process becomes Dramatiq's, so it gets every signal directly."""
    command, environment = _command(application, pool, pool.processes)
    sys.stdout.flush()
    os.execve(command[0], command, environment)


def run_all_pools(application: Application) -> int:
    """One process for each pool. When one ends, so do the rest."""
    commands = [_command(application, pool, 1) for pool in application.pools.pools.values()]
    # In groups of their own, or a Ctrl-C would reach them twice, which Dramatiq takes as a kill.
    children = [
        subprocess.Popen(command, env=environment, process_group=0) for command, environment in commands
    ]

    def pass_on(number: int, _: object = None) -> None:
        for child in children:
            child.send_signal(number)

    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, pass_on)
    os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
    if any(child.poll() for child in children):
        pass_on(signal.SIGTERM)
    return max(abs(child.wait()) for child in children)


def _command(application: Application, pool: Pool, processes: int) -> tuple[list[str], dict[str, str]]:
    arguments = list(application.arguments)
    arguments[arguments.index(application.broker_name)] = f"{worker.__name__}:{worker.set_up.__name__}"
    # Never less than Dramatiq's own, since a message can bring a longer limit than its actor's.
    patience = max(_DRAMATIQ_SHUTDOWN_SECONDS, application.stop_seconds(pool)) * 1000
    # These come first, so that the user's own flags win.
    defaults = ["--processes", processes, "--threads", pool.threads, "--worker-shutdown-timeout", patience]
    environment = os.environ | {
        worker.POOL_VARIABLE: pool.name,
        worker.BROKER_VARIABLE: application.broker_name,
    }
    # By its script where there is one: on SIGHUP, the other form starts whichever Python is first on PATH.
    script = shutil.which("dramatiq", path=sysconfig.get_path("scripts"))
    program = [script] if script else [sys.executable, "-m", "dramatiq"]
    return [*program, *map(str, defaults), *arguments], environment


def _django_modules() -> list[str]:
    """The modules that `manage.py rundramatiq` would load."""
    if "DJANGO_SETTINGS_MODULE" not in os.environ:
        raise QmonError("--django needs DJANGO_SETTINGS_MODULE, as manage.py sets it")
    try:
        importlib.import_module("django").setup()
        command = importlib.import_module("django_dramatiq.management.commands.rundramatiq").Command
    except ImportError as error:
        raise QmonError(f"--django needs Django and django_dramatiq: {error}") from None
    return list(command(stdout=io.StringIO()).discover_tasks_modules())

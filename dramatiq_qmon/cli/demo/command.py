"""`qmon demo`"""

import json
import logging
import os
import shlex
import signal
import sys
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from rich.console import Console

from ...errors import MissingExtra
from ...settings.pool_table import DEFAULT_POOLS
from ..chain import chain_view
from ..output import console, text
from .brokers import demo_broker
from .dashboard import open_in_browser, running_dashboard
from .exporter import running_exporter
from .play import introduction, play, waits_table
from .shop import Shop


def demo(
    broker: Annotated[
        str | None, typer.Option(metavar="URL", help="Play it on Redis or RabbitMQ, under names of its own.")
    ] = None,
    keep_running: Annotated[
        bool,
        typer.Option("--keep-running", help="Then open the dashboard, and keep the load up until Ctrl-C."),
    ] = False,
    speed: Annotated[
        float, typer.Option(min=1, max=60, metavar="N", help="How much faster than real time.")
    ] = 15,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The exporter's address. Port 0 takes a free one.")
    ] = "127.0.0.1:0",
) -> None:
    """Play an incident and its cure in half a minute. Needs no server.

    Example: qmon demo --broker redis://localhost:6379/0 --keep-running
    """
    # The shop's failures are part of the story, and the monitor shows them.
    logging.getLogger("dramatiq").addHandler(logging.NullHandler())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output = console()
    with TemporaryDirectory(prefix="qmon-demo-") as folder, demo_broker(broker) as (chosen, prefix):
        config = _use_own_settings(Path(folder))
        if broker is not None:
            with config.open("a") as file:
                file.write(f"broker_url = {json.dumps(broker)}\n")
                file.write(f'redis_namespace = "{vars(chosen).get("namespace", "dramatiq")}"\n')
        shop = Shop(chosen, prefix, speed)
        with closing(shop.monitor):
            shop.monitor.flush()
            with running_exporter(listen, Path(folder, "exporter.log")) as metrics:
                output.print(f"Time runs {speed:g} times faster here. Metrics: {metrics}")
                _tell_story(shop, output)
                if keep_running:
                    _keep_running(shop, output, metrics, config)


def _use_own_settings(folder: Path) -> Path:
    """Whatever this shell has set, the demo must not write to a real database."""
    for variable in [name for name in os.environ if name.startswith("QMON_")]:
        del os.environ[variable]
    config = folder / "qmon.toml"
    config.write_text('database = "sqlite:///qmon.db"\njournal_dir = "."\n')
    os.environ["QMON_CONFIG"] = str(config)
    return config


def _tell_story(shop: Shop, output: Console) -> None:
    results = []
    for shared in True, False:
        output.print("", text(introduction(shop, shared=shared), "bold"), sep="\n")
        results.append(play(shop, output, shared=shared))
    output.print("", text("3. One row per attempt, with secrets masked.", "bold"), sep="\n")
    output.print(chain_view(results[-1].charge), "")
    output.print(waits_table(results, DEFAULT_POOLS["interactive"].threshold / shop.speed))


def _keep_running(shop: Shop, output: Console, metrics: str, config: Path) -> None:
    closed, quiet = threading.Event(), Console(quiet=True)
    errands = threading.Thread(target=shop.run_errands, args=[closed])
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        errands.start()
        stack.callback(errands.join)
        stack.callback(closed.set)
        output.print("\nThe two set-ups now take turns until Ctrl-C.")
        try:
            link = stack.enter_context(running_dashboard(shop.monitor.admin))
        except MissingExtra as missing:
            output.print(str(missing))
        else:
            output.print(f"Dashboard: {link}", soft_wrap=True)
            open_in_browser(link)
        output.print("In another terminal, try:")
        # In full, since that terminal may lack this environment.
        qmon = [sys.executable, "-m", "dramatiq_qmon"]
        for command in "top", "errors", "jobs":
            output.print(text(f"  {shlex.join([*qmon, command, '--config', str(config)])}"), soft_wrap=True)
        output.print(f"  curl {metrics}")
        while True:
            play(shop, quiet, shared=True)
            play(shop, quiet, shared=False)

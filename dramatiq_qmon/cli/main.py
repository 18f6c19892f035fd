"""The entry point of `qmon`."""

import sys
from typing import NoReturn

import typer

from .age import age
from .batches import batches
from .chain import chain
from .config import config
from .demo.command import demo
from .doctor import doctor
from .jobs import jobs
from .migrate import migrate
from .options import run_app
from .probe import probe
from .why import why
from .work import CONTEXT, work

app = typer.Typer(
    help="Watch Dramatiq's queues and jobs. To see it work, run: qmon demo",
    rich_markup_mode=None,
    # Tracebacks with local variables would show passwords.
    pretty_exceptions_enable=False,
)
for command in age, why, jobs, chain, batches, probe, doctor, demo, config, migrate:
    app.command()(command)
app.command(context_settings=CONTEXT)(work)


def main() -> NoReturn:
    if len(sys.argv) == 1:
        sys.argv.append("--help")
    run_app(app, "qmon")

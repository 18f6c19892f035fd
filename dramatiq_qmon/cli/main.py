"""The entry point of `qmon`."""

import sys
from typing import Annotated, NoReturn

import typer

from .actions import actions
from .age import age
from .batches import batches
from .chain import chain
from .config import config
from .demo.command import demo
from .doctor import doctor
from .errors import errors
from .export import export
from .health import health
from .jobs import jobs
from .migrate import migrate
from .options import run_app
from .probe import probe
from .repairs import cancel, prune, recover, replay
from .stats import stats
from .stuck import stuck
from .top.command import top
from .web import web
from .why import why
from .work import CONTEXT, work
from .workers import workers

app = typer.Typer(
    help="Watch Dramatiq's queues and jobs. To see it work, run: qmon demo",
    rich_markup_mode=None,
    # Tracebacks with local variables would show passwords.
    pretty_exceptions_enable=False,
)
_LOOKING = top, web, age, why, health, jobs, chain, errors, stats, workers, batches, export
_REPAIRING = replay, cancel, stuck, recover, prune, actions
for command in *_LOOKING, *_REPAIRING, probe, doctor, demo, config, migrate:
    app.command()(command)
app.command(context_settings=CONTEXT)(work)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(version("dramatiq-qmon"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> NoReturn:
    if len(sys.argv) == 1:
        sys.argv.append("--help")
    run_app(app, "qmon")

"""`qmon work`"""

from typing import Annotated

import typer

from ..errors import QmonError
from ..pools.launching import load_application, run_all_pools, run_pool
from ..pools.services import MANAGERS, Service, configuration
from ..text import parse_choice

#: Whatever it does not know is Dramatiq's.
CONTEXT = {"ignore_unknown_options": True}


def work(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="POOL MODULE... [FLAGS]", help="Modules and flags are those of `dramatiq`."),
    ] = None,
    every_pool: Annotated[
        bool, typer.Option("--all", help="Every pool, in place of POOL; each runs with one process.")
    ] = False,
    django: Annotated[
        bool, typer.Option("--django", help="Find the modules as django_dramatiq does.")
    ] = False,
    manager: Annotated[
        str | None,
        typer.Option("--print", metavar="MANAGER", help=f"Print configuration for {', '.join(MANAGERS)}."),
    ] = None,
) -> None:
    """Start a pool's workers, with its queues, processes, prefetch and time limit.

    Example: qmon work interactive tasks --processes 2
    """
    try:
        manager = manager and parse_choice(*MANAGERS)(manager)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--print") from None
    rest = list(arguments or ())
    if not every_pool and not rest:
        raise QmonError("name a pool and the application's module, as in: qmon work interactive tasks")
    name = None if every_pool else rest.pop(0)
    application = load_application(rest, django=django)
    table = application.pools
    pools = list(table.pools.values()) if name is None else [table.get(name)]
    if manager:
        flags = ["--django"] * django
        services = [
            Service(pool.name, ["work", pool.name, *flags, *rest], application.stop_seconds(pool))
            for pool in pools
        ]
        print(configuration(manager, services), end="")
    elif every_pool:
        raise typer.Exit(run_all_pools(application))
    else:
        run_pool(application, pools[0])

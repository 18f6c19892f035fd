"""Imports a user's application, as the `dramatiq` command does."""

import importlib
import os
import sys
import traceback
from collections.abc import Iterable
from contextlib import redirect_stdout

import dramatiq
from dramatiq import Broker

from ..errors import QmonError


def import_application(broker_name: str, modules: Iterable[str] = ()) -> Broker:
    from dramatiq.cli import import_broker

    sys.path.insert(0, os.getcwd())
    try:
        # What the application prints must not end up in a command's own output.
        with redirect_stdout(sys.stderr):
            importlib.import_module(broker_name.partition(":")[0])
            if ":" not in broker_name and dramatiq.broker.global_broker is None:
                # Dramatiq would make one for localhost.
                raise QmonError(
                    f"{broker_name} sets no broker; name the module that does, or give MODULE:broker"
                )
            broker: Broker = import_broker(broker_name)[1]
            for module in modules:
                importlib.import_module(module)
    except QmonError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        problem = error if isinstance(error, ImportError) else f"{error!r} at {place.filename}:{place.lineno}"
        raise QmonError(f"cannot import the application: {problem}") from None
    return broker

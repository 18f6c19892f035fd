"""Imports a user's application, as the `dramatiq` command does."""

import importlib
import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout

from dramatiq import Broker

from ..errors import QmonError


def import_application(broker_name: str, modules: Iterable[str] = ()) -> Broker:
    from dramatiq.cli import import_broker

    sys.path.insert(0, os.getcwd())
    try:
        # What the application prints must not end up in a command's own output.
        with redirect_stdout(sys.stderr):
            broker: Broker = import_broker(broker_name)[1]
            for module in modules:
                importlib.import_module(module)
    except ImportError as error:
        raise QmonError(f"cannot import the application: {error}") from None
    return broker

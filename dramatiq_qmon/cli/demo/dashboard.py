"""Serves the real dashboard from the demo's own process, where its broker may live."""

import os
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager

from ...admin import Admin
from ..web import open_listener


@contextmanager
def running_dashboard(admin: Admin) -> Iterator[str]:
    """Yields a ready link."""
    from ...web.serving import prepare

    with open_listener("127.0.0.1:0") as listener:
        service = prepare(admin, listener)
        thread = threading.Thread(target=service.server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"{service.links[0][1]}&since=15m"
        finally:
            service.server.should_exit = True
            thread.join()


def open_in_browser(link: str) -> None:
    """Only on a desktop: elsewhere a text browser would take over the terminal."""
    has_desktop = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    if has_desktop and sys.stdout.isatty():
        webbrowser.open(link)

"""Runs the real exporter beside the demo."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import sleep

from ...errors import QmonError


@contextmanager
def running_exporter(listen: str, log: Path) -> Iterator[str]:
    """Yields the address of its metrics."""
    command = [sys.executable, "-m", "qmon_exporter", "--listen", listen]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            while not (address := re.search(r"http://\S+/metrics", log.read_text())):
                if process.poll() is not None:
                    raise QmonError(log.read_text().strip())
                sleep(0.05)
            yield address[0]
        finally:
            process.terminate()

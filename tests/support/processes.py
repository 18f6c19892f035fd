"""Real processes, as users start them."""

import os
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from .waiting import PATIENCE, wait_for

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, **headers):
    with _direct.open(urllib.request.Request(url, headers=headers), timeout=PATIENCE) as response:
        return response.read().decode()


def run(*command, cwd=None, env=None, timeout=2 * PATIENCE, input=None):
    return subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=os.environ | (env or {}),
        input=input,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


class Process:
    def __init__(self, command, log_path, env=None):
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                [str(part) for part in command],
                cwd=log_path.parent,
                env=os.environ | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern):
        def found():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return wait_for(found, describe=lambda: self.log)

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(PATIENCE)

    def kill(self):
        if self.popen.returncode is None:
            self.signal_all(signal.SIGKILL)
            self.popen.wait()


class Metrics:
    def __init__(self, text):
        self.text = text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def __call__(self, name, **labels):
        """The sum of the matching series, or None if there is none."""
        values = [s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(values) if values else None


class Exporter(Process):
    @property
    def url(self):
        return self.wait_for_log(r"Serving (\S+)/metrics")[1]

    def scrape(self):
        return Metrics(fetch(f"{self.url}/metrics"))

    def value(self, name, **labels):
        return self.scrape()(name, **labels)

    def age(self, queue_name="default"):
        return self.value("qmon_queue_oldest_age_seconds", queue_name=queue_name)


def in_terminal(*command, env=None):
    """All that a command writes to a terminal."""
    ours, theirs = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    environment |= {"TERM": "xterm", "COLUMNS": "100"} | (env or {})
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        written = b""
        # Linux ends the output with an error.
        with suppress(OSError):
            while data := os.read(ours, 65536):
                written += data
    os.close(ours)
    return written.decode()

"""What the benchmarks share."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from tests.support.servers import MariaDB, Postgres, RabbitMQ, Redis

SERVERS = {"redis": Redis, "rabbitmq": RabbitMQ, "postgres": Postgres, "mariadb": MariaDB}


def private_folder(stack: ExitStack) -> Path:
    """From here on, this process and its children have default settings, and keep their files there."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="qmon-bench-")))
    # An installed package has its bytecode.
    for name in [name for name in os.environ if name.startswith(("QMON_", "PYTHONDONTWRITEBYTECODE"))]:
        del os.environ[name]
    os.environ["QMON_JOURNAL_DIR"] = os.environ["dramatiq_prom_db"] = str(folder)  # noqa: SIM112
    return folder


def spread(values: Iterable[float], digits: int = 0) -> str:
    """The median, and the range."""
    values = list(values)
    return f"{median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(titles)} |\n|{' --- |' * len(titles)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)

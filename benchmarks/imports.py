"""How long importing takes, in fresh processes."""

import subprocess
import sys
from contextlib import ExitStack
from statistics import median

from .common import print_table, private_folder, spread

STATEMENTS = [
    "import dramatiq, peewee",
    "import dramatiq_qmon",
    "import dramatiq_qmon; dramatiq_qmon.QueueMonitor()",
]
#: Peewee imports whichever of these it finds, which hides our share.
_NO_DRIVERS = "sys.modules.update(dict.fromkeys(['psycopg', 'pymysql']))"
ROUNDS = 21


def milliseconds(statement: str, preamble: str) -> float:
    source = (
        f"import sys, time; {preamble}; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    )
    return float(subprocess.check_output([sys.executable, "-c", source])) * 1000


def main() -> None:
    rows = []
    with ExitStack() as stack:
        private_folder(stack)
        for drivers, preamble in ("both", "pass"), ("none", _NO_DRIVERS):
            # The first round writes the bytecode.
            rounds = [[milliseconds(one, preamble) for one in STATEMENTS] for _ in range(ROUNDS + 1)][1:]
            times = list(zip(*rounds, strict=True))
            for statement, own in zip(STATEMENTS, times, strict=True):
                rows.append([drivers, f"`{statement}`", spread(own), f"{median(own) / median(times[0]):.2f}"])
    print_table(["database drivers", "statement", "ms", "ratio"], rows)


if __name__ == "__main__":
    main()

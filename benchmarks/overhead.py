"""What a monitor adds to each job: ours beside its peers, interleaved in one run."""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from statistics import median
from typing import Any

from .common import SERVERS, private_folder, spread
from .loads import LOADS

TITLES = {
    "bare": "bare Dramatiq",
    "prometheus": "its Prometheus middleware",
    "django": "django_dramatiq",
    "qmon": "dramatiq-qmon",
}
DATABASES = ("SQLite", "PostgreSQL")

Setup = tuple[str, str | None]
Figures = dict[Setup, list[dict[str, float]]]


def run_phase(plan: dict[str, Any]) -> dict[str, float]:
    environment = os.environ | {"dramatiq_queue_prefetch": str(plan["prefetch"])}
    patched = ["gevent.monkey", "--module"] if plan["load"] == "gevent" else []
    command = [sys.executable, "-W", "ignore", "-m", *patched, "benchmarks.subject", json.dumps(plan)]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def measure(options: argparse.Namespace) -> Figures:
    setups: list[Setup] = [("bare", None), ("prometheus", None)]
    setups += [(name, database) for name in ("django", "qmon") for database in DATABASES]
    figures: Figures = defaultdict(list)
    with SERVERS[options.broker]() as broker, SERVERS["postgres"]() as postgres:
        for _ in range(options.rounds):
            for name, database in (setup for setup in setups if setup[0] not in options.without):
                with ExitStack() as stack:
                    folder = private_folder(stack)
                    url = (
                        postgres.new_database()
                        if database == "PostgreSQL"
                        else f"sqlite:///{folder}/bench.db"
                    )
                    plan = vars(options) | {"setup": name, "database": url, "broker": broker.url}
                    sent = run_phase(plan | {"phase": "send"})
                    worked = run_phase(plan | {"phase": "work"})
                figures[name, database].append(
                    {"send": sent["cpu_us"], "work": worked["cpu_us"], "rate": worked["per_second"]}
                )
    return figures


def report(figures: Figures) -> None:
    def middle(setup: Setup, key: str) -> float:
        return median(run[key] for run in figures[setup])

    def cell(setup: Setup, key: str) -> str:
        return spread(run[key] for run in figures[setup])

    def added(setup: Setup) -> float:
        return sum(middle(setup, phase) - middle(("bare", None), phase) for phase in ("send", "work"))

    print("| set-up | send, µs CPU | work, µs CPU | added | jobs/s worked | of bare |")
    print("| --- | --- | --- | --- | --- | --- |")
    for setup in figures:
        title = ", ".join(filter(None, [TITLES[setup[0]], setup[1]]))
        share = middle(setup, "rate") / middle(("bare", None), "rate")
        cells = [cell(setup, "send"), cell(setup, "work"), f"{added(setup):,.0f}", cell(setup, "rate")]
        print(f"| {title} | {' | '.join(cells)} | {share:.1%} |")
    for database in DATABASES:
        if ("django", database) in figures:
            ratio = added(("django", database)) / added(("qmon", database))
            print(f"\nOn {database}, django_dramatiq adds {ratio:.1f} times the CPU that dramatiq-qmon adds.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--broker", choices=["redis", "rabbitmq"], default="redis")
    parser.add_argument("--prefetch", type=int, default=1000, help="0 is Dramatiq's default")
    parser.add_argument("--load", choices=LOADS, default="noop")
    parser.add_argument("--without", nargs="*", choices=["prometheus", "django"], default=[])
    report(measure(parser.parse_args()))


if __name__ == "__main__":
    main()

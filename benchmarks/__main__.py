"""Runs the named benchmark with its own flags, or else all of them in turn."""

import subprocess
import sys

EVERYTHING = [
    "overhead",
    "overhead --jobs 20000 --without django",
    "overhead --jobs 10000 --rounds 3 --without django --broker rabbitmq",
    "overhead --load 10ms --jobs 4000 --rounds 3 --without django prometheus",
    "overhead --load 10ms --jobs 4000 --rounds 3 --without django prometheus --broker rabbitmq",
    *(
        f"overhead --load {load} --jobs 1000 --rounds 3 --without django"
        for load in ("cpu", "failing", "1kb", "100kb")
    ),
    *(f"overhead --load {load} --rounds 3 --without django" for load in ("gevent", "names")),
    "hooks",
    "imports",
    "history",
    "history --database postgres --broker rabbitmq",
    "writers",
    "writers --backlog --databases postgres mariadb",
    "crowd",
    "upkeep",
    "memory",
    "incident",
]

for line in [sys.argv[1:]] if sys.argv[1:] else map(str.split, EVERYTHING):
    print(f"\n## {' '.join(line)}\n", flush=True)
    if status := subprocess.run([sys.executable, "-m", f"benchmarks.{line[0]}", *line[1:]]).returncode:
        sys.exit(status)

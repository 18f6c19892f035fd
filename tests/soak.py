"""Jobs of mixed fates while workers are killed and both servers restart, checked against the actors' own log.

Run it with `make soak`. The tests run a short one.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from random import Random

from dramatiq_qmon.lifecycle import totals

from .support import servers
from .support.cluster import Cluster
from .support.processes import BIN, Exporter
from .support.waiting import wait_for

SETTINGS = {"QMON_SILENCE_TIMEOUT": "8s", "QMON_HEARTBEAT_TIMEOUT": "4s", "QMON_VANISH_TIMEOUT": "10s"}
LONG_RUN = 50_000
#: In a short run, the first catch-up after an outage comes after the memory is first measured.
MOST_GROWTH_MB, MOST_WARM_UP_MB = 10, 25


class DurableRedis(servers.Redis):
    def command(self):
        return [*super().command(), "--appendonly", "yes"]


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def play(cluster, jobs, seed, kill_every):
    """Returns the pids that were killed, and the memory of the one worker that never is."""
    random, killed, memory = Random(seed), set(), []
    cluster.env |= SETTINGS | {"SOAK_BROKER": cluster.server.url, "dramatiq_restart_delay": "200"}

    def start_worker():
        worker = cluster.start(BIN / "dramatiq", "tests.support.soak_application", "-p", 1, "-t", 4)
        worker.pid = int(worker.wait_for_log(r"PID (\d+)\].*Worker process is ready")[1])
        return worker

    def started():
        return sum(path.stat().st_size for path in cluster.folder.glob("*.diary"))

    survivor, *workers = (start_worker() for _ in range(4))
    exporter = cluster.start(
        BIN / "qmon-exporter", "--listen", "127.0.0.1:0", "--broker", cluster.server.url, kind=Exporter
    )
    module = [sys.executable, "-m", "tests.support.soak_application"]
    producers = [cluster.start(*module, half, jobs // 2, seed) for half in "ab"]
    restarts = [cluster.database_server, cluster.server] * (1 if jobs < LONG_RUN else 2)
    marks = {
        jobs * (turn + 1) // (len(restarts) + 1): server for turn, server in enumerate(restarts) if server
    }

    while any(producer.popen.poll() is None for producer in producers) or marks:
        time.sleep(random.uniform(0.5, 1.5) * kill_every)
        memory.append(resident_mb(survivor.pid))
        victim = workers.pop(random.randrange(len(workers)))
        victim.kill()
        killed.add(victim.pid)
        workers.append(start_worker())
        sent = sum(int(path.read_text() or 0) for path in cluster.folder.glob("*.sent"))
        if marks and sent >= min(marks):
            server = marks.pop(min(marks))
            server.stop()
            server.start()
    assert [producer.popen.returncode for producer in producers] == [0, 0], [p.log for p in producers]

    def is_over():
        before, metrics = started(), exporter.scrape()
        busy = sum(
            metrics("qmon_queue_jobs", state=state) or 0 for state in ("waiting", "delayed", "running")
        )
        return not busy and not cluster.repository.read_open_rows() and started() == before

    # On Redis, delayed jobs that a worker forgot when the broker restarted stay its own until it ends.
    memory.append(resident_mb(survivor.pid))
    for _ in range(4):
        oldest, survivor = survivor, workers.pop(0)
        assert oldest.stop() == 0
        workers.append(start_worker())
    wait_for(is_over, timeout=120, describe=cluster.repository.read_open_rows)
    for worker in survivor, *workers:
        assert worker.stop() == 0
    return killed, memory


def read_diaries(folder):
    """By job and pid, each run's start time, token and ending."""
    runs, endings = defaultdict(list), {}
    for diary in folder.glob("*.diary"):
        for event, job_id, token, value in (line.split() for line in diary.read_text().splitlines()):
            if event == "start":
                runs[job_id, int(diary.stem)].append((int(value), token))
            else:
                endings[token] = value
    return {
        key: [(at, token, endings.get(token)) for at, token in sorted(found)] for key, found in runs.items()
    }


def compare(cluster, jobs, killed):
    repository, diaries = cluster.repository, read_diaries(cluster.folder)
    job_ids = [f"{half}{number}" for half in "ab" for number in range(jobs // 2)]
    rows = [
        row for first in range(0, jobs, 5000) for row in repository.read_rows(job_ids[first : first + 5000])
    ]
    assert len({row.job_id for row in rows}) == jobs, "a job has no row"
    assert not [row for row in rows if row.status in ("queued", "processing")]
    assert len({row.attempt_id for row in rows if row.is_shown}) == sum(row.is_shown for row in rows), (
        "a row twice"
    )

    by_worker = defaultdict(list)
    for row in sorted((row for row in rows if row.run_id), key=lambda row: row.started_at):
        by_worker[row.job_id, row.pid].append(row)
    failed = [row.id for row in rows if row.verdict == "failed"]
    details = {}
    for first in range(0, len(failed), 5000):
        details |= repository.read_details(failed[first : first + 5000])
    for (job_id, pid), logged in diaries.items():
        unmatched = by_worker[job_id, pid]
        for at, token, ending in logged:
            # One process can run a job twice at once, and then only a failure's token tells the rows apart.
            fitting = [row for row in unmatched if row.started_at <= at <= (row.finished_at or at) + 50_000]
            exact = [
                r
                for r in fitting
                if r.verdict == ending and (ending != "failed" or details[r.id].exception_message == token)
            ]
            # A kill can come between the actor's end and its record. A release fails without a broker.
            excused = [
                r
                for r in fitting
                if (r.verdict is None and pid in killed) or (ending, r.verdict) == ("released", "failed")
            ]
            assert exact or excused, f"{job_id} started at {at} and {ending}, but its rows are {unmatched}"
            unmatched.remove((exact or excused)[0])
    for (_, pid), unmatched in by_worker.items():
        # Only a kill between the record of a start and the actor's first line leaves a row with no log.
        assert all(row.verdict is None and pid in killed for row in unmatched), unmatched

    expected = Counter(row.verdict for row in rows if row.verdict)
    expected |= {
        totals.DEAD_LETTERS: sum(row.dead for row in rows),
        totals.STARTS: sum(bool(row.run_id) for row in rows),
    }
    counted = Counter()
    for (metric, _, _, label), total in repository.read_totals().items():
        counted[{totals.ATTEMPTS: label, totals.RELEASES: "released"}.get(metric, metric)] += total.value
    assert {name: counted[name] for name in expected} == expected
    assert (counted[totals.DROPPED], counted[totals.QUEUED], counted[totals.ROWS]) == (0, 0, len(rows))
    return {
        "jobs": jobs,
        "logged starts": sum(map(len, diaries.values())),
        **expected,
        "inferred timeouts": sum(row.inferred and row.status == "timeout" for row in rows),
        "lost by the broker": sum(row.status == "cancelled" for row in rows),
        "duplicate runs": counted[totals.DUPLICATE_RUNS],
        "kills": len(killed),
    }


def soak(cluster, jobs, seed, kill_every):
    killed, memory = play(cluster, jobs, seed, kill_every)
    figures = compare(cluster, jobs, killed)
    warm = memory[len(memory) // 3]
    assert memory[-1] - warm < (MOST_GROWTH_MB if jobs >= LONG_RUN else MOST_WARM_UP_MB), memory
    return figures | {"MB after a third": round(warm, 1), "MB at the end": round(memory[-1], 1)}


def main():
    kinds = {
        "redis": DurableRedis,
        "rabbitmq": servers.RabbitMQ,
        "postgres": servers.Postgres,
        "mariadb": servers.MariaDB,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--broker", choices=["redis", "rabbitmq"], default="redis")
    parser.add_argument("--database", choices=["sqlite", "postgres", "mariadb"], default="postgres")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["QMON_JOURNAL_DIR"] = str(folder / "journals")
        server = stack.enter_context(kinds[options.database]()) if options.database in kinds else None
        database = server.new_database() if server else f"sqlite:///{folder}/qmon.db"
        cluster = stack.enter_context(
            Cluster(stack.enter_context(kinds[options.broker]()), database, folder, server)
        )
        for name, figure in soak(cluster, options.jobs, options.seed, kill_every=4).items():
            print(f"{name}: {figure:,}")


if __name__ == "__main__":
    main()

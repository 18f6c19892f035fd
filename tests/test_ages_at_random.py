"""A seeded mix of sends, delays, retries, busy threads, kills and purges, against a truth of the test's own.

The truth comes from the test's notes and the actors' diaries, never from the monitor. It is worked out at
the end, when it is known which jobs a purge really took.
"""

import os
import time
from dataclasses import dataclass
from random import Random

import pytest

from .support.ages import QUICK, repeating
from .support.waiting import wait_for

TOLERANCE, SILENCE, PURGE_NOTICED = 2, 4, 15
RETRY_SECONDS = 1.5
SEEDS = os.environ.get("TEST_SEEDS", "1 2").split()


@dataclass
class Wait:
    ready: float
    #: The age must show it from `certain_from` to `certain_until`, and may show it until `possible_until`.
    certain_from: float
    certain_until: float
    possible_until: float


class Story:
    def __init__(self, cluster, random):
        self.cluster, self.random = cluster, random
        self.jobs, self.workers, self.kills, self.purges = [], [], {}, []

    def send(self):
        for _ in range(self.random.randint(1, 6)):
            runs = self.random.choice(
                [["ok"], ["sleep:0.3"], ["sleep:3"], [f"retry:{RETRY_SECONDS * 1000:.0f}", "ok"]]
            )
            delay = self.random.choice([0, 0, 0, 2])
            job = self.cluster.send(*runs, delay=delay * 1000 or None)
            self.jobs.append((job, time.time(), delay))

    def start_worker(self):
        if len(self.workers) < 2:
            self.workers.append(self.cluster.worker(threads=1, env=QUICK, recovers=True))

    def kill_worker(self):
        # RabbitMQ can only assume that the oldest went, which is wrong if held jobs come back at that moment.
        if self.workers and not any(time.time() < purge + 8 for purge in self.purges):
            worker = self.workers.pop(self.random.randrange(len(self.workers)))
            worker.kill()
            self.kills[worker.pid] = time.time()

    def purge(self):
        self.cluster.purge()
        self.purges.append(time.time())

    def waits(self):
        for job, published, delay in self.jobs:
            ready = certain_from = published + delay
            diaries = sorted(self.cluster.folder.glob(f"{job.args[0]}.run*"))
            for number, diary in enumerate(diaries):
                pid, *times = diary.read_text().split()
                yield Wait(ready, certain_from, float(times[0]), float(times[0]) + TOLERANCE)
                if len(times) == 1:
                    ready = self.kills[int(pid)]
                    certain_from = ready + SILENCE + TOLERANCE
                elif number == 0 and job.args[1][0].startswith("retry"):
                    ready = certain_from = float(times[1]) + RETRY_SECONDS
                else:
                    ready = None
                    break
            if ready is not None:
                yield self.never_ran(ready, certain_from)

    def never_ran(self, ready, certain_from):
        """A purge took it, or on Redis took its body, so that it went with the worker that held it."""
        [purge] = self.purges
        later_kills = [kill for kill in self.kills.values() if kill > purge and self.cluster.on_redis]
        return Wait(ready, certain_from, purge, max([purge, *later_kills, ready]) + PURGE_NOTICED)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_published_age_follows_the_truth(cluster, seed):
    story, readings = Story(cluster, Random(seed)), []
    exporter = cluster.inspecting_exporter(env=QUICK)
    wait_for(lambda: exporter.age() == 0)
    actions = [story.send] * 9 + [story.start_worker] * 4 + [story.kill_worker] * 3 + [story.purge]
    actions = story.random.sample(actions, len(actions))

    with repeating(lambda: readings.append((time.time(), exporter.age(), time.time())), 0.25):
        for action in actions:
            action()
            time.sleep(story.random.uniform(0.2, 2.5))
        cluster.worker(threads=16, env=QUICK, recovers=True)
        wait_for(lambda: time.time() > story.purges[0] + PURGE_NOTICED)
        wait_for(lambda: exporter.value("qmon_queue_jobs", queue_name="default") == 0)

    waits = list(story.waits())
    assert max(age for _, age, _ in readings) > 3
    for asked, age, answered in readings:
        least = max(
            [0, *(asked - w.ready for w in waits if w.certain_from <= asked and answered < w.certain_until)]
        )
        most = max([0, *(answered - w.ready for w in waits if asked < w.possible_until)])
        assert least - TOLERANCE <= age <= most + TOLERANCE, f"{asked - readings[0][0]:.1f} s into the story"

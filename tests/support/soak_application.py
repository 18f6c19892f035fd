"""The soak test's actor, which keeps a log of its own. As a script, one of its producers."""

import os
import sys
import time
from pathlib import Path
from random import Random

import dramatiq

from dramatiq_qmon import QueueMonitor

from .application import make_broker

url = os.environ["SOAK_BROKER"]
options = {"heartbeat_timeout": 3000, "maintenance_chance": 50_000} if url.startswith("redis") else {}
broker = make_broker(url, None, **options)
broker.add_middleware(QueueMonitor())
dramatiq.set_broker(broker)
diary = os.open(f"{os.getpid()}.diary", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

#: How each of a job's tries ends, by weight. The last ending repeats.
FATES = {"completed": 80, "slow": 3, "failed completed": 8, "released released completed": 5, "failed": 4}


@dramatiq.actor(max_retries=2, min_backoff=20, max_backoff=100)
def work(job_id, fate):
    token = os.urandom(8).hex()
    os.write(diary, f"start {job_id} {token} {time.time_ns() // 1000}\n".encode())
    endings = fate.split()
    ending = endings[
        min(
            dramatiq.middleware.CurrentMessage.get_current_message().options.get("retries", 0),
            len(endings) - 1,
        )
    ]
    if ending == "slow":
        time.sleep(0.05)
        ending = "completed"
    os.write(diary, f"end {job_id} {token} {ending}\n".encode())
    if ending == "failed":
        raise ValueError(token)
    if ending == "released":
        raise dramatiq.Retry(delay=10)


broker.add_middleware(dramatiq.middleware.CurrentMessage())


def produce(name, count, seed):
    random, began = Random(f"{name}{seed}"), time.monotonic()
    for number in range(count):
        job_id, [fate] = f"{name}{number}", random.choices(list(FATES), FATES.values())
        message = work.message(job_id, fate).copy(message_id=job_id)
        delay = 50 if random.random() < 0.05 else None
        while True:
            try:
                broker.enqueue(message, delay=delay)
                break
            except Exception:
                time.sleep(0.2)
        if number % 100 == 99:
            Path(f"{name}.sent").write_text(str(number + 1))
            # About as fast as four workers on a small machine, so that faults fall all along the way.
            time.sleep(max(0, began + number / 400 - time.monotonic()))


if __name__ == "__main__":
    produce(sys.argv[1], int(sys.argv[2]), sys.argv[3])

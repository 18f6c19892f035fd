"""The time that a job's own thread spends in a middleware's hooks, for a job with no arguments."""

import time
import uuid
from contextlib import ExitStack
from statistics import median

import dramatiq
from dramatiq.brokers.stub import StubBroker

from .common import print_table, private_folder, spread

JOBS, ROUNDS = 2000, 15


def pass_through(
    broker: dramatiq.Broker, middleware: dramatiq.Middleware, proxy: dramatiq.MessageProxy
) -> None:
    """Every hook of a job that succeeds, from sending to acknowledging."""
    middleware.before_enqueue(broker, proxy._message, None)
    middleware.after_enqueue(broker, proxy._message, None)
    middleware.before_process_message(broker, proxy)
    middleware.after_process_message(broker, proxy)
    middleware.before_ack(broker, proxy)
    middleware.after_ack(broker, proxy)


def time_hooks(broker: dramatiq.Broker, middleware: dramatiq.Middleware) -> float:
    """In microseconds of the thread's CPU."""
    actor = broker.get_actor("job")
    messages = [actor.message_with_options(redis_message_id=str(uuid.uuid4())) for _ in range(JOBS)]
    proxies = list(map(dramatiq.MessageProxy, messages))
    began = time.thread_time()
    for proxy in proxies:
        pass_through(broker, middleware, proxy)
    return (time.thread_time() - began) / JOBS * 1e6


def main() -> None:
    with ExitStack() as stack:
        folder = private_folder(stack)
        # It reads its folder as it is imported.
        from dramatiq.middleware.prometheus import Prometheus

        from dramatiq_qmon import QueueMonitor

        monitor = QueueMonitor(database=f"sqlite:///{folder}/qmon.db")
        stack.callback(monitor.close)
        subjects = {"Prometheus middleware": Prometheus(), "dramatiq-qmon": monitor}
        brokers = {name: StubBroker() for name in subjects}
        for name, broker in brokers.items():
            broker.add_middleware(subjects[name])
            dramatiq.actor(lambda: None, broker=broker, actor_name="job")
            subjects[name].after_process_boot(broker)
        times: dict[str, list[float]] = {name: [] for name in subjects}
        for _ in range(ROUNDS):
            for name in subjects:
                monitor.flush()
                times[name].append(time_hooks(brokers[name], subjects[name]))
    theirs = median(times["Prometheus middleware"])
    print_table(
        ["hooks", "µs a job", "ratio"],
        ([name, spread(own, 1), f"{median(own) / theirs:.2f}"] for name, own in times.items()),
    )


if __name__ == "__main__":
    main()

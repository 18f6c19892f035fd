"""The application under test. Worker processes and the tests' own producer both build it."""

import asyncio
import ctypes
import json
import os
import resource
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import dramatiq
from dramatiq import middleware
from dramatiq.brokers.rabbitmq import RabbitmqBroker
from dramatiq.brokers.redis import RedisBroker
from dramatiq.brokers.stub import StubBroker

from dramatiq_qmon import QueueMonitor

QUEUES = ["default", "interactive", "bulk"]


class Gatekeeper(dramatiq.Middleware):
    """Skips a message, or refuses to publish it, when its options say so."""

    def before_process_message(self, broker, message):
        if message.options.get("skip"):
            raise middleware.SkipMessage("not today")

    def before_enqueue(self, broker, message, delay):
        if message.options.get("poison_retry") and message.options.get("retries"):
            # No encoder takes this, so publishing fails after every `before_enqueue` has run.
            message.options["poison"] = object()


def make_broker(url, stack, **options):
    if url is None:
        return StubBroker(stack, **options)
    if url.startswith("redis"):
        return RedisBroker(url=url, middleware=stack, **options)
    return RabbitmqBroker(url=url, middleware=stack, **options)


def build(url, folder, *, position="last", retries=True, use_asyncio=False, broker_options=None, **settings):
    """`position` is where the monitor stands in the middleware: "first", "last" or None for nowhere."""
    folder = Path(folder)
    stack = [
        middleware.AgeLimit(),
        middleware.TimeLimit(interval=50),
        middleware.ShutdownNotifications(),
        middleware.Callbacks(),
        middleware.Pipelines(),
        *([middleware.Retries(min_backoff=100, max_backoff=200)] if retries else []),
        *([middleware.AsyncIO()] if use_asyncio else []),
        Gatekeeper(),
    ]
    monitor = QueueMonitor(**settings) if position else None
    if monitor:
        stack.insert(0 if position == "first" else len(stack), monitor)
    broker = make_broker(url, stack, **(broker_options or {}))

    def claim_run_number(name):
        number = 0
        while True:
            try:
                (folder / f"{name}.run{number}").touch(exist_ok=False)
            except FileExistsError:
                number += 1
            else:
                return number

    def perform(step):
        action, _, argument = step.partition(":")
        if action == "wait":
            while not (folder / f"{argument}.open").exists():
                time.sleep(0.01)
        elif action == "block":
            # No time limit can interrupt this.
            os.system(f"until [ -e '{folder}/{argument}.open' ]; do sleep 0.1; done")
        elif action == "sleep":
            time.sleep(float(argument))
        elif action == "spin":
            until = time.thread_time() + float(argument)
            while time.thread_time() < until:
                pass
        elif action == "fail":
            raise ValueError(argument)
        elif action == "retry":
            raise dramatiq.Retry(delay=int(argument or 10))
        elif action == "limit":
            raise dramatiq.RateLimitExceeded("busy")
        elif action == "skip":
            raise middleware.SkipMessage
        elif action == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        elif action == "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        elif action == "send":
            (folder / f"{argument}.id").write_text(app.noop.send().message_id)
        else:
            assert action == "ok"

    def scripted(name, runs):
        """The nth run of the job does the steps of `runs[n]`, or of the last."""
        number = claim_run_number(name)
        diary = folder / f"{name}.run{number}"
        diary.write_text(f"{os.getpid()} {time.time()}")
        try:
            for step in runs[min(number, len(runs) - 1)].split():
                perform(step)
        finally:
            with diary.open("a") as file:
                file.write(f" {time.time()}")

    def private(name, runs, password):
        scripted(name, runs if password == "hunter2" else ["fail:damaged"])

    def noop(*values):
        pass

    async def napping():
        await asyncio.sleep(0.05)
        perform("send:from-async")

    def tally(chunk, runs=("ok",)):
        """Each chunk is a scripted job, named after its first item."""
        scripted(f"chunk{chunk[0]}", runs[chunk[0] % len(runs)].split(","))

    def completed(batch):
        with (folder / "completions").open("a") as file:
            print(json.dumps(batch), file=file)

    def fan_out(count):
        monitor.send_batch(app.tally, range(count), chunk_size=10, on_complete=app.completed)

    def actor(function, name=None, **options):
        return dramatiq.actor(function, broker=broker, actor_name=name, **options)

    app = SimpleNamespace(
        broker=broker,
        monitor=monitor,
        scripted=actor(scripted),
        noop=actor(noop),
        private=actor(private),
        napping=actor(napping),
        urgent=actor(scripted, "urgent", queue_name="interactive"),
        export=actor(scripted, "export", queue_name="bulk", priority=100),
    )
    app.tally = actor(tally)
    app.completed = actor(completed, queue_name="interactive")
    app.fan_out = actor(fan_out)
    if retries:
        app.expected = actor(scripted, "expected", throws=ValueError)
        app.picky = actor(scripted, "picky", retry_when=lambda retries, error: "again" in str(error))
    return app

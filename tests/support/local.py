"""The application on the stub broker, for behaviour that involves no server and no second process."""

import dramatiq

from .application import build


class LocalApp:
    def __init__(self, folder, **options):
        vars(self).update(vars(build(None, folder, **options)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.monitor.close()

    def actor(self, function, **options):
        return dramatiq.actor(function, broker=self.broker, **options)

    def work(self):
        """Run every job to its end."""
        worker = dramatiq.Worker(self.broker, worker_threads=2, worker_timeout=10)
        worker.start()
        for queue in self.broker.get_declared_queues():
            self.broker.join(queue, fail_fast=False)
        worker.join()
        worker.stop()

    def chain(self, message):
        self.monitor.flush()
        return self.monitor.get_retry_chain(message.message_id)

    def run(self, message):
        self.work()
        return self.chain(message)

    def totals(self):
        self.monitor.flush()
        return {series: total.peak for series, total in self.monitor.repository.read_totals().items()}

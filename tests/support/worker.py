"""What the `dramatiq` command imports."""

import json
import os
import time

import dramatiq

from .application import build

if skew := float(os.environ.get("TEST_CLOCK_SKEW", 0)):
    true_time_ns = time.time_ns
    time.time_ns = lambda: true_time_ns() + int(skew * 1e9)
    time.time = lambda: time.time_ns() / 1e9
if os.environ.get("TEST_PICKLE"):
    dramatiq.set_encoder(dramatiq.PickleEncoder())

app = build(**json.loads(os.environ["TEST_APPLICATION"]))
broker = app.broker

"""What the `dramatiq` command imports."""

import json
import os

from .application import build

broker = build(**json.loads(os.environ["TEST_APPLICATION"])).broker

"""Ages need three witnesses: rows say when each job became ready, heartbeats say what workers hold, and the
broker says what still exists. `docs/ages.md` gives the reasoning.
"""

from .observer import Observer
from .snapshot import QueueState, Snapshot

__all__ = ["Observer", "QueueState", "Snapshot"]

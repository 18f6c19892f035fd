"""For users' tests. `dramatiq_qmon.testing.contract` needs pytest; this module does not."""

from ..storage import InMemoryRepository

__all__ = ["InMemoryRepository"]

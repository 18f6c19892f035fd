"""Pools sort queues by how long their jobs may wait."""

from .table import Pool, PoolTable

__all__ = ["Pool", "PoolTable"]

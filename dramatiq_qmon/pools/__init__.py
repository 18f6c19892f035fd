"""Pools sort jobs by how long they may wait.

    @pools.interactive
    def reset_password(customer: int) -> None: ...

A pool of your own is `pools.named("reports")`.
"""

from .declaring import PoolDecorator as named

__all__ = ["bulk", "interactive", "named", "standard"]

interactive = named("interactive")
standard = named("standard")
bulk = named("bulk")

"""What the attributes of a call mean.

A reader checks them and gives a small record. The type rule, the kernel, the lowering and the cost of an
operator all start from that record.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from relaytext.op.site import Site

T = TypeVar("T")


def reader(read: Callable[[Site], T]) -> Callable[[Site], T]:
    """Have a call keep what is read from it, since a kernel asks again on each run."""

    @wraps(read)
    def kept(call: Site) -> T:
        if read not in call.readings:
            call.readings[read] = read(call)
        found: T = call.readings[read]
        return found

    return kept

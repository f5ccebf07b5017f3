"""Pausing Python's cycle collector, which would go over a growing graph again and again and find nothing.

The collector is the whole process's. So it is paused only where nobody else can tell: in a process with one
thread, and never while a function of the user's runs.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_is_paused = False


def _pause() -> bool:
    global _is_paused
    # Not sys._current_frames(): some releases of Python 3.11 hang in it if a collection starts there.
    is_alone = threading.current_thread() is threading.main_thread() and threading.active_count() == 1
    if not (is_alone and gc.isenabled()):
        return False
    _is_paused = True
    gc.disable()
    return True


def _resume() -> None:
    global _is_paused
    if _is_paused:
        gc.enable()
        _is_paused = False


def pauses_collector(function: F) -> F:
    """For a function that makes a whole graph."""

    @wraps(function)
    def paused(*args: Any, **options: Any) -> Any:
        is_ours = _pause()
        try:
            return function(*args, **options)
        finally:
            if is_ours:
                _resume()

    return cast(F, paused)


def call_back(function: Callable[..., Any], *args: Any) -> Any:
    """Run a function of the user's with the collector as they left it, which ends the pause."""
    _resume()
    return function(*args)

"""Running the user's command on a file, and telling how it failed."""

from __future__ import annotations

import mmap
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, NamedTuple

_TAIL_BYTES = 2000
_ENDING_SIGNALS: list[int] = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Outcome(NamedTuple):
    #: The exit status, minus the number of a signal, or None if the time ran out.
    status: int | None
    matched: bool
    seconds: float
    #: The end of what it wrote.
    tail: str

    def is_like(self, other: Outcome) -> bool:
        return (self.status, self.matched) == (other.status, other.matched)

    def __str__(self) -> str:
        if self.status is None:
            return "runs out of time"
        if self.status >= 0:
            return f"exits with status {self.status}"
        return f"is ended by signal {-self.status} ({signal.strsignal(-self.status)})"


def with_path(command: Sequence[str], path: str) -> list[str]:
    """Put ``path`` for each argument ``{}``. If there is none, put it for ``{}`` within arguments."""
    if "{}" in command:
        return [path if word == "{}" else word for word in command]
    return [word.replace("{}", path) for word in command]


def execute(command: Sequence[str], match: str, limit: float) -> Outcome:
    """Run a command with no shell and no input. Nothing that it starts outlives it."""
    # Output goes to a file, since a pipe would fill our memory and stay open while any child has it.
    with tempfile.TemporaryFile() as output:
        start = time.monotonic()
        with ExitStack() as cleanup:
            with _signals_held():  # or one could end us after the command starts and before we know of it
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
                )
                cleanup.callback(_kill, process)
                # `wait(limit)` polls, which can double a short try.
                waiter = threading.Thread(target=process.wait)
                waiter.start()
            waiter.join(min(limit, threading.TIMEOUT_MAX))
            status = process.returncode
        seconds = time.monotonic() - start
        output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
        tail = output.read().decode(errors="replace")
        is_matched = not match or (bool(tail) and _holds(output, match))
        return Outcome(status, is_matched, seconds, tail)


@contextmanager
def _signals_held() -> Iterator[None]:
    """The signals that ask us to end wait for the end of the block. A command would inherit a signal mask."""
    arrived: list[int] = []
    handlers: dict[int, Any] = {}
    try:
        for number in _ENDING_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if callable(handler := signal.getsignal(number)):
                handlers[number] = handler
                signal.signal(number, lambda number, _: arrived.append(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in arrived:
            signal.raise_signal(number)


def _kill(process: subprocess.Popen[bytes]) -> None:
    with _signals_held(), suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
    process.wait()


def _holds(output: IO[bytes], text: str) -> bool:
    with mmap.mmap(output.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(os.fsencode(text)) >= 0

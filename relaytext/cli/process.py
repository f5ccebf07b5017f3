"""What the command sets up when it has a process to itself: standard streams, signals and the collector."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
from typing import Any, TextIO

#: Collecting finds next to nothing in a short run. A long one, over many files or tries, still gets to it.
_OBJECTS_BETWEEN_COLLECTIONS = 2_000_000


class Output(io.RawIOBase):
    """A standard stream that may fail or be closed without stopping the command's work."""

    def __init__(self, original: TextIO | None) -> None:
        self._descriptor = original.fileno() if original else -1
        #: Why output was lost. A reader that has left, as ``head`` does, has lost none that it wanted.
        self.failure: OSError | None = None

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, data: Any) -> int:
        try:
            return os.write(self._descriptor, data)
        except BrokenPipeError:
            pass
        except OSError as error:
            self.failure = error
        return len(data)

    def as_text(self, by_line: bool) -> TextIO:
        buffer = io.BufferedWriter(self)
        return io.TextIOWrapper(buffer, "utf-8", "backslashreplace", newline="\n", line_buffering=by_line)


def take_over() -> Output:
    """Set the process up, and give its standard output."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python would search the whole program for cycles as it exits
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _unwind)
    output = Output(sys.stdout)
    sys.stdout = output.as_text(by_line=output.isatty() or bool(os.environ.get("PYTHONUNBUFFERED")))
    sys.stderr = Output(sys.stderr).as_text(by_line=True)
    return output


def _unwind(number: int, _frame: object) -> None:
    """End by an exception, so that child processes are stopped and scratch files removed."""
    signal.signal(number, signal.SIG_IGN)
    raise SystemExit(128 + number)

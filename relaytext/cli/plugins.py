"""``--plugin``: importing the user's registrations of operators and target kinds."""

from __future__ import annotations

import runpy
import traceback
from importlib import import_module
from pathlib import Path

from relaytext.errors import RelayValueError
from relaytext.wording import clip


def load_plugin(name: str) -> None:
    """Import a module, or run a Python file. A failure is one line that gives its place."""
    is_file = name.endswith(".py") or Path(name).name != name or Path(name).is_file()
    try:
        if is_file:
            runpy.run_path(name, run_name="relaytext_plugin")
        else:
            import_module(name)
    except (Exception, SystemExit) as error:
        raise RelayValueError(f"--plugin {clip(name, 200)}: {_reason(error, name)}") from error


def _reason(error: BaseException, name: str) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}:{error.offset}: {error.msg}"
    ours = str(Path(__file__).parents[1])
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        frame for frame in frames if frame.name == "<module>" and not frame.filename.startswith((ours, "<"))
    ]
    if theirs:
        return f"{theirs[-1].filename}:{theirs[-1].lineno}: {type(error).__name__}: {clip(str(error), 500)}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    hint = f"; for the file, write {name}.py" if Path(f"{name}.py").is_file() else ""
    return f"{clip(str(error), 500)}{hint}"

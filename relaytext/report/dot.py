"""Writing Graphviz's DOT language, and having Graphviz turn it into an image."""

from __future__ import annotations

import subprocess
from functools import lru_cache
from itertools import count

from relaytext.errors import RelayTextError
from relaytext.wording import clip, printable

# The old ranking fails on some nests of clusters, and without nslimit a large layout is ten times slower.
_HEAD = """digraph program {
graph [fontname="Helvetica", fontsize=10, nodesep=0.25, ranksep=0.2]
graph [labeljust=l, style=rounded, color="#999999", newrank=true, nslimit=2]
node [fontname="Helvetica", fontsize=11, shape=box, style="filled,rounded", color="#555555", height=0.3]
edge [fontname="Helvetica", fontsize=9, color="#555555", fontcolor="#555555", arrowsize=0.6]"""
#: A larger picture is scaled down to this, since its pixels would take gigabytes.
_MAX_PNG_INCHES = 125
#: Beyond this many nodes and edges, centring each node over its neighbours takes Graphviz many seconds.
_MANY_STATEMENTS = 5000
#: Without that step the nodes lie to the left, which reads as well in a picture that is long and narrow.
_HURRY = "graph [nslimit=0]"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


@lru_cache(maxsize=1024)
def quoted(text: str) -> str:
    r"""A DOT string that shows as ``text``. Graphviz would obey backslashes and HTML entities.

    >>> print(quoted('a "b" \\N &lt;\nc'))
    "a \"b\" \\N &amp;lt;\nc"
    """
    return '"' + "\\n".join(printable(line).translate(_ESCAPES) for line in text.split("\n")) + '"'


def _statement(subject: str, look: dict[str, str]) -> str:
    if "tooltip" in look:  # Graphviz reads its backslashes twice
        look = look | {"tooltip": look["tooltip"].replace("\\", "\\\\")}
    attributes = ", ".join([f"{key}={quoted(value)}" for key, value in look.items()])
    return f"{subject} [{attributes}]" if attributes else subject


class Cluster:
    """A box around nodes and other clusters."""

    def __init__(self, label: str = "") -> None:
        self.label = label
        self.contents: list[str | Cluster] = []

    def inner(self, label: str) -> Cluster:
        self.contents.append(cluster := Cluster(label))
        return cluster


class Dot:
    def __init__(self) -> None:
        self.top = Cluster()
        self._numbers = count()
        self._edges: list[str] = []

    def node(self, cluster: Cluster, **look: str) -> int:
        number = next(self._numbers)
        cluster.contents.append(_statement(f"n{number}", look))
        return number

    def edge(self, source: int, destination: int, **look: str) -> None:
        self._edges.append(_statement(f"n{source} -> n{destination}", look))

    def text(self) -> str:
        lines, waiting = [_HEAD], self.top.contents[::-1]
        while waiting:
            if isinstance(item := waiting.pop(), str):
                lines.append(item)
            else:
                lines.append(f"subgraph cluster_{len(lines)} {{ label={quoted(item.label)}")
                waiting += ["}", *reversed(item.contents)]
        if len(lines) + len(self._edges) > _MANY_STATEMENTS:
            lines.insert(1, _HURRY)
        return "\n".join([*lines, *self._edges, "}\n"])


def is_large(dot: str) -> bool:
    return _HURRY in dot


def render(dot: str, image_format: str) -> bytes:
    """The image that Graphviz makes of a graph."""
    command = ["dot", f"-T{image_format}"]
    if image_format == "png":
        command.append(f"-Gsize={_MAX_PNG_INCHES}")
    try:
        done = subprocess.run(command, input=dot.encode(), capture_output=True)
        if done.returncode:  # its routing of curves fails on some large graphs
            done = subprocess.run([*command, "-Gsplines=line"], input=dot.encode(), capture_output=True)
    except FileNotFoundError:
        raise RelayTextError(
            f"writing {image_format.upper()} needs Graphviz, whose dot command was not found: "
            "install it (on Debian, apt install graphviz), or write a .dot file instead"
        ) from None
    if done.returncode or not done.stdout:
        said = clip(done.stderr.decode(errors="replace").strip(), 300) or f"exit status {done.returncode}"
        raise RelayTextError(f"Graphviz could not draw this graph: {said}")
    return done.stdout

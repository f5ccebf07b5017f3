"""What the tests share."""

import json
from pathlib import Path

import pytest

import relaytext as rt

ROOT = Path(__file__).parent.parent
CORPUS = ROOT / "corpus"
TEXTS = sorted(CORPUS.glob("*/*.relay"))

every_text = pytest.mark.parametrize("path", TEXTS, ids=lambda path: f"{path.parent.name}/{path.stem}")


def fixture_text(name):
    return (CORPUS / name).read_bytes().decode()


def main_of(text):
    return rt.parse(text)["main"]


def reprinted(text, style=None):
    return rt.print(rt.parse(text), style=style)


def nodes(root, kind):
    return [node for node in rt.walk(root) if isinstance(node, kind)]


def refusal(text, read=rt.parse):
    with pytest.raises(rt.ParseError) as caught:
        read(text)
    return caught.value


def assert_reads_back(node):
    """Both lossless styles give a text that reads back equal, and that prints the same again."""
    read = rt.parse if isinstance(node, rt.Module) else rt.parse_expr
    for style in (None, "canonical"):
        text = rt.print(node, style=style)
        again = read(text)
        assert rt.structural_equal(again, node, map_free_vars=True), text
        assert rt.structural_hash(again) == rt.structural_hash(node)
        assert rt.print(again, style=style) == text


def with_edited_table(name, edit):
    """A fixture after ``edit`` has changed the JSON of its metadata."""
    code, mark, table = fixture_text(name).partition("#[metadata]\n")
    graph = json.loads(table)
    edit(graph)
    return code + mark + json.dumps(graph, indent=1)

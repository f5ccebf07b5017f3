import ast
import subprocess
import sys
from collections import Counter

import pytest
from support import CORPUS, ROOT

import relaytext as rt

BELOW = {
    "errors": set(),
    "target": {"errors"},
    "ir": {"errors", "target"},
    "op": {"errors", "target", "ir"},
    "syntax": {"errors", "target", "ir", "op"},
    "analysis": {"errors", "target", "ir", "op"},
    "builders": {"errors", "target", "ir", "op", "analysis"},
    "evaluation": {"errors", "target", "ir", "op", "analysis"},
    "transform": {"errors", "target", "ir", "op", "analysis", "evaluation"},
    "export": {"errors", "ir", "op", "analysis", "evaluation", "__version__"},
    "files": {"errors", "target", "ir", "syntax", "transform", "export"},
    "report": {"errors", "target", "ir", "op", "syntax", "files", "analysis", "evaluation"},
    "testing": {
        "errors",
        "target",
        "ir",
        "op",
        "syntax",
        "files",
        "analysis",
        "evaluation",
        "transform",
        "report",
        "builders",
    },
}


def imports_of(layer):
    package = ROOT / "relaytext"
    paths = [*package.glob(f"{layer}.py"), *package.glob(f"{layer}/**/*.py")]
    paths = [path for path in paths if path.parent != package / "transform/patterns"]  # it reads patterns
    assert paths
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (f"{alias.name}." for alias in node.names)


@pytest.mark.parametrize("layer", BELOW)
def test_imports_run_one_way(layer):
    imported = [name.split(".") for name in imports_of(layer)]
    assert {parts[1] for parts in imported if parts[0] == "relaytext"} <= BELOW[layer] | {
        layer,
        "collector",
        "wording",
    }
    assert layer == "syntax" or all(parts[0] != "lark" for parts in imported)


def test_every_public_name_is_there_and_print_is_not_exported():
    assert all(getattr(rt, name) is not None for name in rt.__all__)
    assert "print" not in rt.__all__
    assert "print" in dir(rt)


def test_reading_and_printing_import_nothing_heavy():
    script = "import sys, relaytext as rt; rt.print(rt.load(sys.argv[1])); print(*sys.modules)"
    file = CORPUS / "networks/perceptron-with-weights.relay"
    loaded = subprocess.check_output([sys.executable, "-c", script, file], text=True).split()
    assert not {"numpy", "lark", "hypothesis", "pytest", "tvm"}.intersection(loaded)


def test_no_two_classes_have_one_name():
    trees = [ast.parse(path.read_text("utf-8")) for path in (ROOT / "relaytext").glob("**/*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_a_package_that_the_manual_names_is_there_before_anything_else_has_imported_it():
    script = "import relaytext as rt; print(rt.transform.DeviceConflictError.__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "DeviceConflictError\n"

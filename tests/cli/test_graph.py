import shutil

import pytest


@pytest.fixture
def program(tmp_path):
    (tmp_path / "a.relay").write_text("fn (%x) { exp(%x) }")
    return tmp_path / "a.relay"


def test_dot_goes_to_standard_output_or_a_file(command, program, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, out, _ = command("graph", program)
    assert (status, out.split()[0]) == (0, "digraph")
    assert command("graph", program, "-o", program.with_suffix(".dot")) == (0, "", "")
    assert program.with_suffix(".dot").read_text() == out


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.parametrize(("suffix", "start"), [(".svg", b"<?xml"), (".PNG", b"\x89PNG")])
def test_images_come_from_graphviz(command, program, suffix, start):
    assert command("graph", program, "-o", program.with_suffix(suffix)) == (0, "", "")
    assert program.with_suffix(suffix).read_bytes().startswith(start)


def test_without_graphviz_it_says_so_and_leaves_the_output_alone(command, program, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    image = program.with_suffix(".svg")
    image.write_text("before")
    status, _, err = command("graph", program, "-o", image)
    assert (status, image.read_text()) == (2, "before")
    assert "needs Graphviz" in err


def test_another_kind_of_output_is_refused(command, program):
    status, _, err = command("graph", program, "-o", program)
    assert (status, program.read_text()) == (2, "fn (%x) { exp(%x) }")
    assert "must end in .dot, .svg or .png" in err

import os
import subprocess
import sys

import pytest
from support import CORPUS, fixture_text

import relaytext as rt

UNTIDY = "// kept\ndef @main(%x){exp(%x+1) // also kept\n}"
TIDY = "// kept\ndef @main(%x) {\n  %0 = add(%x, 1);\n  exp(%0) // also kept\n}\n"
RELAYTEXT = [sys.executable, "-m", "relaytext"]


@pytest.fixture
def file(tmp_path):
    def write(content, name="a b.relay"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def test_a_file_is_printed_back(command):
    assert command("fmt", CORPUS / "tvm/device-planned.relay") == (
        0,
        fixture_text("tvm/device-planned.relay"),
        "",
    )


def test_standard_input_in_an_ascii_locale():
    text = fixture_text("tvm/name-non-ascii.relay").encode()
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.run([*RELAYTEXT, "fmt", "-"], input=text, env=env, capture_output=True).stdout == text


def test_a_closed_pipe_is_no_error(file):
    big = file("(" + "f(1), " * 20_000 + ")")
    with subprocess.Popen(
        [*RELAYTEXT, "fmt", big], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_bad_file_is_reported_and_the_others_are_printed(command, file, tmp_path):
    status, out, err = command("fmt", file("f(", "bad.relay"), tmp_path / "none.relay", file(UNTIDY))
    assert (status, out) == (2, TIDY)
    assert "bad.relay:1:3: the text is cut short" in err
    assert "none.relay: No such file" in err


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_file_that_is_not_utf8_says_so(command, file, encoding):
    status, _, err = command("fmt", file("// größe\n1".encode(encoding)))
    assert status == 2
    assert "not UTF-8" in err


def test_the_tvm_style_reports_each_name_it_changes(command):
    status, out, err = command("fmt", "--style", "tvm", CORPUS / "tvm/name-onnx.relay")
    assert (status, err.count("renamed")) == (0, 3)
    assert "name-onnx.relay:2:11: renamed %input.1 to %input_1" in err
    assert "%input_1" in out


def test_check_then_write(command, file):
    path = file(UNTIDY)
    path.chmod(0o640)
    assert command("fmt", "--check", path) == (1, f"would reformat {path}\n", "")
    assert path.read_text() == UNTIDY
    assert command("fmt", "--write", path)[0] == 0
    assert (path.read_text(), path.stat().st_mode & 0o777) == (TIDY, 0o640)
    assert command("fmt", "--check", path) == (0, "", "")


def test_write_keeps_comments_in_any_style(command, file):
    path = file(UNTIDY)
    command("fmt", "--write", "--style", "canonical", path)
    assert path.read_text() == '#[version = "0.0.5"]\n' + TIDY
    assert command("fmt", "--check", "--style", "canonical", path)[0] == 0


def test_write_keeps_line_ends_and_links(command, file, tmp_path):
    path = file(UNTIDY.replace("\n", "\r\n"))
    (link := tmp_path / "link.relay").symlink_to(path)
    command("fmt", "--write", link)
    assert link.is_symlink()
    assert path.read_bytes() == TIDY.replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("fn (%r) {\n%0 = ref_write(%r, 1);\nref_read(%r) }", ":2:1: %0 is never used"),
        ("fn (%x: Tensor[(3, /* rows */ 9), int8]){%x}", ":1:9: a comment within a type or a device"),
        ("f( at=VirtualDevice(device_type=2 // the big card\n))", "a comment within a type or a device"),
        ("free_var %spare; 1", "%spare is never used"),
        ("fn (%x) { let %x = %x; %x }", "%x hides another variable"),
        ("fn (%x) { %x /* ty=what I think */ }", "1:14: this type or span comment would have no place"),
    ],
)
def test_write_leaves_a_file_alone_rather_than_lose_something(command, file, text, reason):
    status, _, err = command("fmt", "--write", path := file(text))
    assert (status, path.read_text()) == (1, text)
    assert reason in err


def test_convert_goes_both_ways(command, tmp_path):
    source = CORPUS / "networks/perceptron-with-weights.relay"
    assert command("convert", source, tmp_path / "a.json")[0] == 0
    assert command("convert", tmp_path / "a.json", tmp_path / "b.relay")[0] == 0
    assert rt.structural_equal(rt.load(tmp_path / "b.relay"), rt.load(source))
    assert command("fmt", "--write", tmp_path / "a.json")[0] == 2


@pytest.mark.parametrize("style", ["canonical", "tvm"])
def test_a_file_in_any_style_passes_and_is_left_alone(command, tmp_path, style):
    text = (
        "def @f(%y) { exp(abs(%y)) } def @main(%x) { meta[relay.Constant][0] - %x * meta[relay.Constant][1] }"
    )
    module = rt.parse(text, meta={"relay.Constant": [[1.0], [2.0]]})
    rt.save(module, path := tmp_path / "golden.relay", style=style)
    stored = path.read_text()
    assert command("fmt", "--check", path)[0] == command("fmt", "--write", path)[0] == 0
    assert path.read_text() == stored
    path.write_text(stored.replace("abs(", "abs( "))
    assert command("fmt", "--check", path)[0] == 1

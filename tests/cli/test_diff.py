import json
import sys

import pytest

import relaytext as rt


@pytest.fixture
def files(tmp_path):
    for name, text in {"a": "fn (%x) {\n  exp(%x)\n}", "b": "\nfn (%y) {\n  log(%y)\n}"}.items():
        (tmp_path / f"{name}.relay").write_text(text)
    return tmp_path / "a.relay", tmp_path / "b.relay"


def test_the_status_tells_whether_they_differ(command, files):
    assert command("diff", files[0], files[0]) == (0, "", "")
    assert command("diff", *files) == (1, "@main, line 2 -> 3: exp -> log\n", "")


def test_json_gives_each_change_with_its_places(command, files):
    status, out, _ = command("diff", "--json", *files)
    report = json.loads(out)
    (change,) = report["changes"]
    assert (status, report["equal"], report["uncompared_constants"]) == (1, False, 0)
    assert (change["kind"], change["function"], change["message"]) == ("changed", "main", "exp -> log")
    assert change["new"] == {"file": str(files[1]), "line": 3, "column": 3}


def test_text_compares_with_json(command, files, tmp_path):
    rt.save(rt.load(files[1]), tmp_path / "b.json")
    assert command("diff", files[0], tmp_path / "b.json") == (1, "@main, line 2: exp -> log\n", "")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_declines(command, files, monkeypatch, no_color, coloured):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    assert ("\x1b[" in command("diff", *files)[1]) == coloured


def test_bad_input_is_an_error_and_not_a_difference(command, files):
    files[1].write_text("fn (%x) { %y }")
    status, out, err = command("diff", *files)
    assert (status, out) == (2, "")
    assert err.startswith(f"{files[1]}:1:11: ")
    assert command("diff", "-", "-")[0] == 2


def test_a_tolerance_lets_floats_differ(command, files):
    for path, number in zip(files, ("0.333333f", "0.33333334f"), strict=True):
        path.write_text(f"fn (%x) {{ add(%x, {number}) }}")
    status, out, _ = command("diff", *files)
    assert status == 1
    assert "--rtol 1e-5" in out
    assert command("diff", "--rtol", "1e-5", *files)[0] == command("diff", "--atol", "1e-6", *files)[0] == 0
    assert command("diff", "--rtol", "nan", *files)[0] == 2

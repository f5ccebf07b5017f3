from pathlib import Path

import pytest

from relaytext.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.relay").write_text("def @main(%x) { exp(%x) }")
    Path("vendor.relay").write_text("def @main(%x) { acme.fft(%x) }")
    Path("broken.relay").write_text("def @main(")
    Path("bad.relay").write_text(
        'def @main(%x <virtual_device="cpu">, virtual_device="cuda") {\n  add(%x)\n}'
    )


def test_a_good_file_is_silent(capsys):
    assert main(["check", "good.relay"]) == 0
    assert capsys.readouterr() == ("", "")


def test_a_note_does_not_fail(capsys):
    assert main(["check", "vendor.relay"]) == 0
    assert capsys.readouterr().out.startswith("vendor.relay:1:17: note: acme.fft is not an operator")


def test_both_checks_run(capsys):
    assert main(["check", "bad.relay"]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "bad.relay:2:3: add takes 2 arguments, not 1",
        "bad.relay:2:3: %x is on cpu, but add(...) needs it on cuda, and there is no copy",
    ]


def test_a_file_that_cannot_be_read_does_not_stop_the_rest(capsys):
    assert main(["check", "broken.relay", "missing.relay", "bad.relay"]) == 2
    out, err = capsys.readouterr()
    assert "bad.relay:2:3" in out
    assert "broken.relay:1:" in err
    assert "missing.relay" in err


def test_strict_fails_on_an_unknown_operator():
    assert main(["check", "vendor.relay"]) == 0
    assert main(["check", "--strict", "vendor.relay"]) == 1
    assert main(["check", "--strict", "good.relay"]) == 0

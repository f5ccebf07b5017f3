import os
import shutil
import signal
import subprocess
import sys

import pytest
from support import nodes

import relaytext as rt
from relaytext.testing.reducer.command import execute

TEXT = "def @main(%x: float32) {\n  exp(erf(abs(%x)) * tanh(%x))\n}\n"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.fixture
def reduce(command, tmp_path, monkeypatch):
    """Reduces a file with a script that has the text of the candidate in ``text``."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.relay").write_text(TEXT)

    def run(script, *options, file="in.relay", out="out.relay"):
        script = f"import os, sys, time; text = open(sys.argv[1]).read(); unused = {{}}\n{script}"
        status, _, log = command(
            "reduce", file, "-o", out, *options, "--", sys.executable, "-Sc", script, "{}"
        )
        return status, log

    return run


def operators(path="out.relay"):
    return sorted(op.name for op in nodes(rt.load(path), rt.Op))


def test_the_exit_status_must_stay_the_same(reduce, tmp_path):
    status, log = reduce("sys.exit(3 if 'erf' in text else 4)")
    assert status == 0
    assert (tmp_path / "out.relay").read_text() == "def @main(%input0: float32) {\n  erf(%input0)\n}\n"
    assert log.startswith("the command exits with status 3 on 5 calls in 1 function\ntry ")
    assert "out.relay has 1 call in 1 function" in log


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_the_text_to_match_must_stay(reduce, stream):
    reduce(f"sys.{stream}.write('(bad) $x' * ('tanh' in text)); sys.exit(1)", "--match", "(bad) $x")
    assert operators() == ["tanh"]


def test_an_input_without_types_gets_a_note(reduce, tmp_path):
    (tmp_path / "in.relay").write_text("fn (%x) { erf(%x) }")
    assert "--match" in reduce("sys.exit('erf' in text)")[1]


@posix
def test_the_signal_must_stay_the_same(reduce):
    _, log = reduce("os.kill(os.getpid(), 9 if 'abs' in text else 15)")
    assert "signal 9" in log
    assert operators() == ["abs"]


def test_a_hang_can_be_reduced(reduce, tmp_path):
    (tmp_path / "in.relay").write_text("fn (%x: float32) {\n  %0 = erf(%x);\n  exp(%0)\n}")
    _, log = reduce("time.sleep(60 * ('erf(%x)' in text))", "--timeout", "0.5")
    assert "runs out of time" in log
    assert operators() == ["erf"]


@posix
def test_an_interrupt_keeps_the_best_so_far(reduce):
    status, log = reduce(
        "if 'erf' in text and text.count('(') < 3: os.kill(os.getppid(), 2); time.sleep(60)\n"
        "sys.exit('erf' in text)"
    )
    assert status == 130
    assert "interrupted; out.relay has" in log
    assert "erf" in operators()
    assert 1 < len(operators()) < 5


def test_json_is_tried_as_json_and_saved_by_the_name_of_the_output(reduce):
    rt.save(rt.load("in.relay"), "in.json")
    reduce("sys.exit(text[0] == '{' and 'tanh' in text)", file="in.json")
    assert operators() == ["tanh"]


def test_a_candidate_gets_the_brackets_that_tvm_needs(reduce, tmp_path):
    (tmp_path / "in.relay").write_text("fn (%x: float32) { let %a = exp((let %b = erf(%x); %b)); %a }")
    reduce("open('seen', 'a').write(text); sys.exit(text.count('let') == 2)")
    assert "let %a = (" in (tmp_path / "out.relay").read_text()
    assert "= let" not in (tmp_path / "seen").read_text()


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("print('all is well')", [], "the command does not fail\n  all is well"),
        ("sys.exit(1)", ["--match", "boom"], "exits with status 1, but does not write that text"),
        ("sys.exit('*' in text)", [], "depends on its spelling"),
        ("sys.exit(1)", ["--timeout", "0"], "more than 0"),
        ("sys.exit(1)", ["-o", "./in.relay"], "this is the input"),
    ],
)
def test_a_refusal_writes_nothing(reduce, tmp_path, script, options, message):
    status, log = reduce(script, *options)
    assert status == 2
    assert message in log
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"in.relay": TEXT}


@pytest.mark.usefixtures("reduce")
def test_a_command_that_cannot_work_is_refused(command):
    assert "needs a {}" in command("reduce", "in.relay", "-o", "out.relay", "--", "false")[2]
    status, _, log = command("reduce", "in.relay", "-o", "out.relay", "--", "./absent", "{}")
    assert (status, log) == (2, "./absent: No such file or directory\n")


@pytest.mark.usefixtures("reduce")
def test_the_arguments_reach_the_command_as_they_are(command):
    shutil.copy("in.relay", "a $(b);.relay")
    script = "import sys; sys.exit(sys.argv[1:3] == ['--', '* -o'] and 'erf' in open(sys.argv[3][5:]).read())"
    words = [sys.executable, "-Sc", script, "--", "* -o", "--in={}"]
    assert command("reduce", "-o", "out.relay", "a $(b);.relay", "--", *words)[0] == 0
    assert operators() == ["erf"]


def test_a_signal_just_as_the_command_starts_still_ends_it(monkeypatch):
    started, start = [], subprocess.Popen

    def start_and_interrupt(*args, **options):
        started.append(start(*args, **options))
        signal.raise_signal(signal.SIGINT)
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", start_and_interrupt)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            execute([sys.executable, "-c", "import time; time.sleep(20)"], "", 30)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert started[0].returncode not in (None, 0)

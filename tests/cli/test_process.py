"""The command as a process of its own: pipes, closed streams and signals."""

import gc
import os
import signal
import subprocess
import sys
import time

import pytest

RELAYTEXT = [sys.executable, "-m", "relaytext"]
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")


def shell(line, folder):
    script = f'python=$1; relaytext() {{ "$python" -m relaytext "$@"; }}; {line}'
    done = subprocess.run(
        ["sh", "-c", script, "sh", sys.executable], cwd=folder, capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


def unheard(*arguments):
    """The status of a command whose output has no reader."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        return subprocess.call([*RELAYTEXT, *arguments], stdout=pipe, stderr=pipe)


def test_a_closed_pipe_changes_neither_the_verdict_nor_the_work(tmp_path):
    files = [tmp_path / f"{'n' * 100}{number}.relay" for number in range(120)]
    for file in files:
        file.write_text("fn(%x){exp(%x,%x)}")
    assert unheard("check", *files) == unheard("fmt", "--check", *files) == 1
    assert unheard("fmt", "--write", *files) == 0
    assert {file.read_text() for file in files} == {"fn (%x) {\n  exp(%x, %x)\n}"}


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("relaytext fmt - <&-", 2, "standard input is closed\n"),
        ("relaytext fmt a.relay >&-", 2, "cannot write to standard output: Bad file descriptor\n"),
        ("relaytext check a.relay >&-", 0, ""),
        ("relaytext fmt none.relay 2>&-", 2, ""),
        ("relaytext reduce - -o a.relay -- false {} < a.relay", 2, "a.relay: this is the input, which would"),
    ],
)
def test_closed_and_redirected_streams(tmp_path, line, status, message):
    (tmp_path / "a.relay").write_text("exp(1f)")
    found, out, err = shell(line, tmp_path)
    assert (found, out, err[: len(message) or None]) == (status, "", message)
    assert (tmp_path / "a.relay").read_text() == "exp(1f)"


def test_standard_output_by_name_is_appended_to(tmp_path):
    (tmp_path / "a.relay").write_text("exp(1f)")
    shell("echo first > all; { relaytext convert a.relay /dev/stdout; echo last; } >> all", tmp_path)
    assert (tmp_path / "all").read_text() == "first\nexp(1f)last\n"


def test_ctrl_c_during_start_up(tmp_path):
    (tmp_path / "argparse.py").write_text("raise KeyboardInterrupt")
    assert shell("relaytext fmt -", tmp_path) == (130, "", "")


def test_sigterm_ends_the_users_command_and_removes_the_scratch_folder(tmp_path):
    (tmp_path / "a.relay").write_text("exp(1f)")
    hang = ["sh", "-c", 'echo $$ "$0" > note; mv note started; exec sleep 60', "{}"]
    with subprocess.Popen(
        [*RELAYTEXT, "reduce", "a.relay", "-o", "b.relay", "--", *hang], cwd=tmp_path
    ) as run:
        while not (tmp_path / "started").exists() and run.poll() is None:
            time.sleep(0.02)
        run.terminate()
    child, candidate = (tmp_path / "started").read_text().strip().split(maxsplit=1)
    assert run.returncode == 128 + signal.SIGTERM
    assert not os.path.exists(os.path.dirname(candidate))
    with pytest.raises(ProcessLookupError):
        os.kill(int(child), 0)


def test_a_call_with_arguments_leaves_the_process_as_it_is(command):
    before = gc.get_threshold(), signal.getsignal(signal.SIGTERM), sys.stdout
    command("target", "llvm")
    assert (gc.get_threshold(), signal.getsignal(signal.SIGTERM), sys.stdout) == before

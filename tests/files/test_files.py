import os
import subprocess
import sys

import pytest

import relaytext as rt
from relaytext.files.disk import write_files

NOTED = "// why\ndef @main(%x){exp(%x)}"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX owners and limits")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.relay").write_text(NOTED)
    return tmp_path / "a.relay"


def test_a_hard_link_stays_one_file(command, path):
    os.link(path, twin := path.with_name("twin.relay"))
    assert command("fmt", "--write", path)[0] == 0
    assert twin.samefile(path)
    assert twin.read_text() == "// why\ndef @main(%x) {\n  exp(%x)\n}\n"


@posix
def test_a_file_keeps_its_owner(path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(path, 4321, 8765)
    rt.save(rt.parse("1"), path)
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == ("1", 4321, 8765)


def test_a_read_only_file_is_refused(command, path):
    path.chmod(0o444)
    assert command("fmt", "--write", path) == (2, "", f"{path}: this file is read-only\n")
    with pytest.raises(PermissionError):
        rt.save(rt.parse("1"), path)
    assert path.read_text() == NOTED


@posix
@pytest.mark.parametrize("linked", [False, True])
def test_a_write_that_fails_leaves_the_old_content(path, linked):
    if linked:
        os.link(path, path.with_name("twin.relay"))
    script = (
        "import resource, sys, relaytext as rt; big = rt.parse('(' + '1, ' * 999 + ')'); save = rt.save;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); save(big, sys.argv[1])"
    )
    done = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True)
    assert "File too large" in done.stderr
    assert [file.read_text() for file in path.parent.iterdir()] == [NOTED] * (1 + linked)


def test_a_program_written_over_its_own_file_keeps_its_comments(command, path):
    assert command("convert", path, path, "--style", "canonical")[0] == 0
    assert "// why" in path.read_text()
    rt.save(rt.load(path), path, style="tvm")
    assert "// why" in path.read_text()


def test_no_part_of_the_programs_own_file_is_dropped(command, path):
    path.write_text(text := "def @main(%x) {\n  %0 = log(%x);\n  exp(%x)\n}\n")
    status, _, err = command("convert", path, path)
    assert (status, "%0 is never used" in err) == (2, True)
    with pytest.raises(rt.RelayTextError, match="left alone"):
        rt.save(rt.load(path), path)
    assert path.read_text() == text


@pytest.mark.parametrize(("words", "name"), [("convert {} {}", "b.json"), ("graph {} -o {}", "b.dot")])
def test_no_other_output_replaces_the_input(command, path, words, name):
    (link := path.with_name(name)).symlink_to(path)
    files = iter([path, link])
    status, _, err = command(*(next(files) if word == "{}" else word for word in words.split()))
    assert (status, "this is the input" in err, path.read_text()) == (2, True, NOTED)


LEFT_BEHIND = [
    "def @main(%x: float32) {\n  // spare\n  %5 = log(%x);\n  exp(%x)\n}\n",
    "def @main(%x: Tensor[(2 /* rows */), int8]) {\n  abs(%x)\n}\n",
]
PASSES = [
    rt.infer_types,
    lambda mod: mod.with_function("f", rt.parse_expr("fn () { 1 }")),
    lambda mod: rt.Module.from_expr(rt.Call(rt.Op("negative"), [mod["main"].body])),
]


@pytest.mark.parametrize("change", PASSES)
@pytest.mark.parametrize("text", LEFT_BEHIND)
def test_no_pass_drops_what_reading_left_behind(path, text, change):
    path.write_text(text)
    with pytest.raises(rt.RelayTextError, match="left alone"):
        rt.save(change(rt.load(path)), path)
    assert path.read_text() == text


def test_an_edit_may_take_a_statement_out_of_its_own_file(path):
    path.write_text("def @main(%x) {\n  %0 = log(%x);  // goes\n  exp(%0)  // stays\n}\n")
    main = rt.load(path)["main"]
    rt.save(main.replace(body=main.body.replace(args=main.params)), path)
    assert ("log" in path.read_text(), "// stays" in path.read_text()) == (False, True)


@pytest.mark.parametrize("name", ["w.params", "w.NPZ", "x.npy", "m.tar", "m.relay.gz", "p.svg"])
def test_a_program_does_not_go_under_a_name_that_is_for_something_else(command, path, name):
    output = path.with_name(name)
    reduce = ("reduce", path, "-o", output, "--", "false", "{}")
    for status, _, err in (command("convert", path, output), command(*reduce)):
        assert (status, "another suffix" in err, output.exists()) == (2, True, False)


@pytest.mark.parametrize("held", ["w.params", "w.npz", b"\x08\x07\0onnx"])
def test_a_program_does_not_replace_a_file_that_holds_something_else(path, held):
    if isinstance(held, str):
        rt.save_params({"w": [1]}, path.with_name(held))
        held = path.with_name(held).read_bytes()
    (other := path.with_name("data.bin")).write_bytes(held)
    with pytest.raises(rt.RelayTextError, match="would be lost"):
        rt.save(rt.load(path), other)
    assert other.read_bytes() == held


def test_files_that_belong_together_are_written_all_or_none(path):
    with pytest.raises(FileNotFoundError, match="missing"):
        write_files({path: [b"1"], path.parent / "missing" / "b.relay": [b"2"]}, (), "a program")
    assert [file.read_text() for file in path.parent.iterdir()] == [NOTED]

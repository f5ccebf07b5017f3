import pytest

BODIES = ["exp(add(%x, 0))", "exp(add(%x, 0))", "exp(%x)"]


@pytest.fixture
def log(tmp_path):
    def write(when, bodies=BODIES):
        passes = zip(["Parse", "InferType", "Simplify"], bodies, strict=True)
        (tmp_path / "run.log").write_text(
            "".join(f"{when} {p}\ndef @main(%x) {{\n  {b}\n}}\n" for p, b in passes)
        )
        return tmp_path / "run.log"

    return write


def test_the_dumps_are_listed(command, log):
    status, out, _ = command("log", log("After"))
    assert status == 0
    assert " ".join(out.splitlines()[2].split()) == "3 line 10 1 function, 1 call After Simplify"


@pytest.mark.parametrize(("when", "culprit"), [("After", "Simplify"), ("Before", "InferType")])
def test_changed_names_the_pass_that_did_it(command, log, when, culprit):
    row, operators = command("log", "--changed", log(when))[1].splitlines()
    assert (row.split()[-1], operators.strip()) == (culprit, "-1 add")


def test_show_and_diff(command, log):
    assert command("log", "--show", 3, log("After")) == (0, "def @main(%x) {\n  exp(%x)\n}\n", "")
    assert command("log", "--diff", 2, log("After"))[0] == 0
    status, out, _ = command("log", "--diff", 3, log("After"))
    assert status == 1
    assert "line 7" in out
    assert "add" in out
    assert command("log", "--show", 4, log("After")) == (
        2,
        "",
        "there is no dump 4; the log has dumps 1 to 3\n",
    )


def test_a_broken_dump_is_listed_with_its_error(command, log):
    status, out, _ = command("log", log("After", ["%y", "1", "2"]))
    assert (status, len(out.splitlines())) == (1, 4)
    assert "run.log:3:3: %y is not defined" in out


def test_a_text_without_dumps(command, tmp_path):
    (tmp_path / "empty.log").write_text("nothing here\n")
    assert command("log", tmp_path / "empty.log")[::2] == (
        2,
        f"{tmp_path / 'empty.log'}: found no Relay dump\n",
    )

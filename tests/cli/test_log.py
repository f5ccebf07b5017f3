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


A, B, C = (f"def @main(%x: int8) -> int8 {{\n  {op}(%x)\n}}" for op in ("abs", "negative", "sign"))
UNTYPED = A.replace(" -> int8", "")
FOLDED, PART = "def @main() {\n  add(1, 2)\n}", "def @_tmp(%x: int8) {\n  %x\n}\n" + A
AFTER = (
    "After Running Pass: The meta data of the pass - pass name: {}, opt_level: 0, required passes: []".format
)


@pytest.mark.parametrize(
    ("dumps", "causes"),
    [
        ([(AFTER("One"), A), (AFTER("InferType"), B), (AFTER("Two"), B)], ["Two"]),
        ([(AFTER("One"), A), (AFTER("InferType"), B), (AFTER("InferType"), C), (AFTER("Two"), C)], ["Two"]),
        ([(AFTER("One"), UNTYPED), (AFTER("InferType"), A), (AFTER("Two"), A)], ["InferType"]),
        ([(AFTER("One"), A), (AFTER("InferType"), B)], ["a pass after One that has no dump of its own"]),
        ([(AFTER("One"), A), (AFTER("InferType"), PART), (AFTER("Two"), A)], []),
        ([(AFTER("One"), A), (AFTER("FuseOps"), FOLDED), (AFTER("FoldConstant"), B)], ["FoldConstant"]),
        ([(AFTER("One"), A), (AFTER("BindAll"), FOLDED)], ["BindAll"]),
        ([("before One", A), ("before InferType", A), ("before InferType", B), ("before Two", B)], ["One"]),
        ([("Print IR after: One", A), ("Print IR before: Two", B)], ["between One and Two"]),
        ([("after One", A), ("after Two", "def @main( {\n}"), ("after Three", B)], ["between One and Three"]),
    ],
)
def test_the_pass_that_made_a_change_is_named(command, tmp_path, dumps, causes):
    (path := tmp_path / "run.log").write_text("".join(f"{banner}\n{text}\n\n" for banner, text in dumps))
    rows = [line for line in command("log", "--changed", path)[1].splitlines() if " -> " in line]
    assert [row.split("call")[1].lstrip("s ") for row in rows] == causes
    for row in rows:
        assert command("log", "--diff", row.split()[0], path)[0] == 1


def test_bytes_that_are_not_utf8(command, tmp_path):
    (path := tmp_path / "run.log").write_bytes(b"caf\xe9\n" + A.encode() + b'\nnext\nfn (%x) { f(a="\xe9") }')
    status, out, _ = command("log", path)
    assert (status, "1 call" in out, "6:16: this dump is not UTF-8 (byte 0xE9)" in out) == (1, True, True)
    path.write_bytes(A.encode("utf-16"))
    assert "not UTF-8" in command("log", path)[2]


def test_the_groups_that_a_pass_made_are_counted(command, log):
    fused = "%0 = fn (%p, Primitive=1) { exp(%p) }; %0(%x)"
    out = command("log", "--changed", log("After", ["exp(%x)", "exp(%x)", fused]))[1]
    assert out.splitlines()[1].strip() == "made 1 Primitive group"

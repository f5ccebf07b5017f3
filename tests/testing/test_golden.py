import sys

import pytest

import relaytext as rt
import relaytext.testing.ledger  # pytester would forget what a run was the first to import

LEAKY = "fn (%x: float32) { nn.leaky_relu(exp(%x), alpha=0.125f) }"


@pytest.fixture
def project(pytester, monkeypatch):
    """A project of its own, with only the plugins that are asked for."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "relaytext.testing.plugin")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return pytester


def checking(project, *texts):
    checks = "".join(f"    relay_golden.check({text!r})\n" for text in texts)
    project.makepyfile(test_a=f"def test_it(relay_golden):\n{checks}")
    return project.path / "goldens/test_a/test_it.relay"


def goldens(project):
    return sorted(path.relative_to(project.path).as_posix() for path in project.path.rglob("*.relay"))


def update(project, *arguments):
    result = project.runpytest("--relay-update", *arguments)
    return [line.strip() for line in result.outlines if line.startswith(("relay goldens", "  unused"))]


def failure(project, *arguments):
    (report,) = project.inline_run(*arguments).getfailures()
    return str(report.longrepr).splitlines()


def test_a_golden_is_missed_then_written_then_compared(project):
    golden = checking(project, LEAKY)
    assert failure(project) == [
        "The golden goldens/test_a/test_it.relay does not exist.",
        "Run pytest --relay-update to create it.",
    ]
    assert not (project.path / "goldens").exists()
    assert update(project) == ["relay goldens: 1 created, 0 updated, 0 unchanged"]
    assert golden.read_text() == rt.print(rt.parse(f"def @main{LEAKY[3:]}"), style="canonical")
    project.runpytest().assert_outcomes(passed=1)

    checking(project, LEAKY.replace("0.125", "0.5"))
    head, change, _ = failure(project)
    assert head == "1 change from the golden goldens/test_a/test_it.relay:"
    assert change.endswith("nn.leaky_relu alpha 0.125 -> 0.5")
    assert update(project) == ["relay goldens: 0 created, 1 updated, 0 unchanged"]
    project.runpytest().assert_outcomes(passed=1)


def test_an_equal_golden_is_left_alone_and_line_ends_are_kept(project):
    golden = checking(project, LEAKY)
    golden.parent.mkdir(parents=True)
    golden.write_bytes(mine := f"// mine\r\n{LEAKY.replace('%x', '%y')}\r\n".encode())
    assert update(project) == ["relay goldens: 0 created, 0 updated, 1 unchanged"]
    assert golden.read_bytes() == mine
    checking(project, "1")
    update(project)
    assert golden.read_bytes().endswith(b"{\r\n  1\r\n}\r\n")
    project.runpytest().assert_outcomes(passed=1)


@pytest.mark.parametrize("damage", [b"def @main() {\n<<<<<<< ours", b"\n\xff"])
def test_a_damaged_golden_is_located_and_can_be_rewritten(project, damage):
    golden = checking(project, LEAKY)
    update(project)
    golden.write_bytes(damage)
    assert failure(project)[1].startswith("goldens/test_a/test_it.relay:2:1: ")
    assert update(project) == ["relay goldens: 0 created, 1 updated, 0 unchanged"]


def test_a_long_report_is_cut_short_unless_verbose(project):
    def module(first):
        return " ".join(f"def @f{i}() {{ {first + i} }}" for i in range(50))

    checking(project, module(0))
    update(project)
    checking(project, module(100))
    assert failure(project)[-2] == "... and 10 more; -v shows all"
    assert sum(line.startswith("@f") for line in failure(project, "-v")) == 50


def test_every_check_gets_a_safe_file_of_its_own(project):
    source = """
        import pytest
        IDS = ["a", "A", "a/b", "a_b", "a-b", "a.b", "../..", "", "é", "2", "x" * 400, "x" * 401, "a]", "*:?"]

        @pytest.mark.parametrize("n", range(len(IDS)), ids=IDS)
        def test_it(relay_golden, n):
            relay_golden.check(str(n))

        def test_names(relay_golden):
            for n, name in enumerate([None, None, *IDS]):
                relay_golden.check(str(n), name)

        class TestA:
            def test_it(self, relay_golden):
                relay_golden.check(f"{len(__name__ + type(self).__name__)}")

        class TestAB(TestA):
            pass
    """
    project.makepyfile(test_a=source, test_ab=source)
    assert update(project) == ["relay goldens: 64 created, 0 updated, 0 unchanged"]
    names = goldens(project)
    assert len({name.lower() for name in names}) == 64
    assert all(name.count("/") == 2 and len(name) < 120 and name.isascii() for name in names)
    plain = ("test_it-a-b", "test_names", "test_names.2", "test_names.a_b")
    assert {f"goldens/test_a/{stem}.relay" for stem in plain} < set(names)
    project.runpytest().assert_outcomes(passed=34)


def test_two_checks_under_one_name_must_agree(project):
    project.makepyfile(
        "def test_it(relay_golden):\n for text in '1', '(1)', '2': relay_golden.check(text, 'n')"
    )
    assert "same name" in failure(project, "--relay-update")[-1]
    assert rt.structural_equal(rt.load(goldens(project)[0]), rt.parse("1"))


def test_any_form_of_a_program_is_taken(project):
    project.makepyfile("""
        import pytest, relaytext as rt
        TEXT = "free_var %x: int8; abs(%x)"

        def test_it(relay_golden):
            module = rt.parse(TEXT)
            for form in TEXT, module, module["main"], rt.parse_expr(TEXT):
                relay_golden.check(form, "all")
            with pytest.raises(TypeError, match="not bytes"):
                relay_golden.check(b"1")
    """)
    project.runpytest("--relay-update").assert_outcomes(passed=1)


SUITE = """
    import os, pytest

    def test_one(relay_golden):
        relay_golden.check("1")

    def test_two(relay_golden):
        exec(os.environ.get("TROUBLE", ""))
        relay_golden.check("2")

    class TestMore:
        def pytest_generate_tests(self, metafunc):
            exec(os.environ.get("COLLECTING", ""))

        def test_three(self, relay_golden):
            relay_golden.check("3")
"""


def test_a_partial_run_calls_no_golden_of_another_test_unused(project, monkeypatch):
    project.makepyfile(test_a=SUITE, test_b=SUITE)
    update(project)
    for arguments in (["-k", "one"], ["test_a.py"], ["test_a.py::test_one"], ["--setup-only"], ["--co"]):
        assert len(update(project, *arguments)) == 1
    for trouble in ("pytest.skip()", "pytest.xfail()", "1 / 0"):
        monkeypatch.setenv("TROUBLE", trouble)
        assert len(update(project)) == len(update(project, "-x")) == 1
    monkeypatch.delenv("TROUBLE")
    assert len(update(project, "--lf")) == 1
    monkeypatch.setenv("COLLECTING", "1 / 0")
    assert len(update(project, "--continue-on-collection-errors")) == 1


@pytest.mark.parametrize("arguments", [[], ["-p", "xdist.plugin", "-n2"]], ids=["alone", "xdist"])
def test_unused_goldens_are_listed_and_kept(project, monkeypatch, arguments):
    if arguments:
        pytest.importorskip("xdist")
    project.makepyfile(test_a=SUITE)
    stale = ["test_a/test_gone.relay", "test_a/test_one.2.relay", "test_deleted/test_it.relay"]
    for name in [*stale, "test_a/test_two.relay", "inputs/mine.relay"]:
        (project.path / "goldens" / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / "goldens" / name).write_text("0")
    monkeypatch.setenv("TROUBLE", "pytest.skip()")
    assert update(project, *arguments) == [
        "relay goldens: 2 created, 0 updated, 0 unchanged, 3 unused",
        *(f"unused: goldens/{name}" for name in stale),
    ]
    assert len(goldens(project)) == 7


def test_the_installed_plugin_imports_nothing_until_it_is_used(pytester):
    pytester.makepyfile("""
        import sys

        def test_it(request):
            ours = {name for name in sys.modules if name.startswith("relaytext")}
            assert ours == {"relaytext", "relaytext.testing", "relaytext.testing.plugin"}
            assert request.getfixturevalue("relay_golden").check
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_a_tolerance_lets_a_float_drift_and_leaves_the_golden_alone(project):
    golden = checking(project, LEAKY)
    update(project)
    drifted = LEAKY.replace("0.125", "0.1251")
    project.makepyfile(test_a=f"def test_it(relay_golden):\n    relay_golden.check({drifted!r}, rtol=0.01)")
    assert update(project) == ["relay goldens: 0 created, 0 updated, 1 unchanged"]
    assert "0.125f" in golden.read_text()


@pytest.mark.parametrize(
    ("stored", "same", "other"),
    [
        ("def @main(%u, %v) { divide(%u, %v) }", "free_var %u; free_var %v; %u / %v", ("%u / %v", "%v / %u")),
        (
            "def @main() { exp(meta[relay.Constant][0] /* ty=Tensor[(2), int8] */) }",
            "exp(meta[relay.Constant][0] /* ty=Tensor[(2), int8] */)",
            ("(2)", "(3)"),
        ),
    ],
)
def test_a_golden_holds_free_names_and_the_types_of_absent_constants(project, stored, same, other):
    golden = checking(project, same)
    update(project)
    assert golden.read_text().split() == f'#[version = "0.0.5"] {stored}'.split()
    project.runpytest().assert_outcomes(passed=1)
    checking(project, same.replace(*other))
    project.runpytest().assert_outcomes(failed=1)

import pytest

import relaytext as rt
from relaytext.cli import main

HINTED = 'def @main(%x: float32) { exp(on_device(%x, virtual_device="cpu")) }'
TARGETS = ["--target", "llvm", "--target", "cuda"]


@pytest.fixture
def plan(tmp_path, capsys):
    def run(text, *options):
        path = tmp_path / "model.relay"
        path.write_text(text)
        return main(["plan", str(path), *options]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("style", [[], ["--style", "canonical"], ["--style", "tvm"]])
@pytest.mark.parametrize("fallback", ["cuda", "2"])
def test_the_planned_module_is_printed(plan, style, fallback):
    status, out, _ = plan(HINTED, *TARGETS, "--fallback", fallback, *style)
    wanted = rt.plan_devices(rt.parse(HINTED), rt.CompilationConfig(["llvm", "cuda"], "cuda"))
    assert status == 0
    assert rt.structural_equal(rt.parse(out), wanted)


def test_a_conflict_is_a_problem_found(plan):
    status, out, err = plan('def @main(%x <virtual_device="cpu">, virtual_device="cuda") { %x }', *TARGETS)
    assert (status, out) == (1, "")
    assert "%x would have to be on both cpu and cuda" in err


def test_a_missing_target_is_an_error(plan):
    status, out, err = plan(HINTED, "--target", "cuda")
    assert (status, out) == (2, "")
    assert "model.relay:1:30: there is no target for cpu" in err

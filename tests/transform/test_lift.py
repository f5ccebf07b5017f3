import subprocess
import sys

import pytest

import relaytext as rt

CONFIG = rt.CompilationConfig(["llvm", "cuda"], fallback_device_type="cuda")


def lift(text, plan=True):
    mod = rt.parse(text)
    lifted = rt.lambda_lift(rt.plan_devices(mod, CONFIG) if plan else mod)
    assert rt.check(lifted) == rt.check_devices(lifted) == []
    assert rt.lambda_lift(lifted) is lifted
    return lifted, {name: f for name, f in lifted.functions.items() if name not in mod}


USE = 'fn (%y, virtual_device="cuda:0") { add(%y, on_device(%v, virtual_device="cpu:0")) }'


@pytest.mark.parametrize(
    "text",
    [
        f"def @main(%v) {{ {USE} }}",
        f"def @main(%a) {{ let %v = exp(%a); {USE} }}",
        f"""def @main(%a, virtual_device="cpu:0") {{ match (%a) {{
          (%v, _) => {{ let %f = {USE}; %a }} }} }}""",
    ],
    ids=["parameter", "let", "pattern"],
)
def test_a_capture_keeps_its_device(text):
    (closure,) = lift(text)[1].values()
    assert [f"{var} {var.virtual_device}" for var in closure.params] == ["%v cpu:0"]
    assert (closure.attrs["Closure"], str(closure.virtual_device)) == (1, "cuda:0")


def test_a_closed_function_becomes_a_global_as_it_is():
    mod, new = lift("def @main(%a) { fn (%x) { exp(%x) }(%a) }", plan=False)
    assert rt.structural_equal(new[mod["main"].body.op.name_hint], rt.parse_expr("fn (%x) { exp(%x) }"))


@pytest.mark.parametrize(("device", "count"), [("cpu:0", 1), ("cuda:0", 2)])
def test_twins_share_a_global_only_on_one_device(device, count):
    text = f"""def @main() {{
      let %f = fn (virtual_device="cpu:0") {{ 1 }}; let %g = fn (virtual_device="{device}") {{ 1 }}; 2 }}"""
    assert len(lift(text)[1]) == count


def test_twins_that_are_given_different_functions_stay_apart():
    text = """def @main() {
      let %f = fn (%k) { 1 };
      let %g = fn (%k) { 1 };
      add(%f(fn (%x <virtual_device="cpu:0">) { 1 }), %g(fn (%x <virtual_device="cuda:0">) { 1 })) }"""
    assert len(lift(text)[1]) == 4


@pytest.mark.parametrize("use", ["%f(%x)", "@apply(%f, %x)", "fn () { %f(%x) }()"])
def test_a_function_does_not_capture_itself(use):
    text = f"""def @apply(%k, %v) {{ %k(%v) }}
    def @main(%c) {{ let %f = fn (%x) {{ if (%c) {{ {use} }} else {{ %x }} }}; %f(%c) }}"""
    mod, _ = lift(text)
    assert repr(mod["main"].body.value.args) == repr(mod[mod["main"].body.value.op].params) == "(%c,)"


def test_a_closure_on_another_device_says_so():
    mod, _ = lift('def @main(%a <virtual_device="cpu:0">) { let %f = fn () { %a }; 1 }')
    pin = mod["main"].body.value
    assert (pin.op.name, str(pin.attrs.virtual_device), pin.attrs.constrain_result) == (
        "on_device",
        "cpu:0",
        True,
    )


def test_free_type_variables_become_type_parameters():
    mod, new = lift("def @k[A](%a: A) { fn (%x: A) -> A { %x } }", plan=False)
    (closure,) = new.values()
    assert (closure.type_params, closure.params, mod["k"].body.args) == ((rt.TypeVar("A"),), (), ())


def test_a_capture_takes_its_inferred_type():
    _, new = lift("def @main(%a) { let %v = exp(%a) /* ty=int8 */; fn () { %v } }", plan=False)
    assert [f.params[0].type_annotation for f in new.values()] == [rt.TensorType((), "int8")]


def test_primitive_and_external_functions_stay():
    mod = rt.parse('def @e(Compiler="c") { fn () { 1 } } def @main() { fn (Primitive=1) { fn () { 1 }() } }')
    assert rt.lambda_lift(mod) is mod


def test_names_are_the_same_in_another_run():
    text = "def @main(%a) { fn (%x) { add(%x, %a) } }"
    script = "import relaytext as r, sys; print(*r.lambda_lift(r.parse(sys.argv[1])).functions)"
    other = subprocess.run([sys.executable, "-c", script, text], capture_output=True, text=True, check=True)
    assert other.stdout.split() == list(lift(text, plan=False)[0].functions)

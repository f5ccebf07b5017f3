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


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (
            (
                "def @main(%gain: float32) { fn (%v: Tensor[(2, ?), float32]) { nn.softmax(%v * %gain,"
                " axis=0) } }"
            ),
            "lifted_name9306401787454960357",
        ),
        (
            ("def @main[T](%seed: T) { fn [U](%u: U, %k: fn [V](V, T) -> V) -> (T, U) { (%seed, %u) } }"),
            "lifted_name18167417435796605718",
        ),
        (
            (
                "type Pair { Both(int32, int32), Neither } def @main(%p: Pair) { fn () { match? (%p) {"
                " Both(%l, _) => (%l, 2i64).0, } } }"
            ),
            "lifted_name4932428755711290703",
        ),
        (
            (
                'def @main(%n <virtual_device="cuda:1">: int32) { let %f = fn (%i: int32, Inline=1) { '
                "if (%i < %n) { %f(%i + 1) } else { let %r = ref(%i); ref_write(%r, "
                "meta[relay.Constant][3]); ref_read(%r) } }; %f(0) }"
            ),
            "lifted_name17459180030699935314",
        ),
        (
            "def @main(%w) { fn (%v) { (nn.dense(%v, %w), transpose(%v, axes=None), "
            "cumsum(%v, exclusive=False), cumprod(%v, exclusive=0), qnn.dequantize(%v, 1f, 0)) } }",
            "lifted_name331623577260271733",
        ),
    ],
)
def test_the_names_that_stored_goldens_hold_do_not_change(text, name):
    assert name in rt.lambda_lift(rt.parse(text))


def references(node):
    return [each for each in rt.walk(node) if isinstance(each, rt.RefCreate)]


@pytest.mark.parametrize("plan", [False, True])
@pytest.mark.parametrize(
    "rest",
    [
        "let %bump = fn () { ref_write(%0, 2) }; %bump(); ref_read(%0)",
        "(fn () { ref_write(%0, 2) }, fn () { ref_read(%0) })",
        "(%0, fn (%a) { fn (%b) { ref_write(%0, add(%a, %b)) } })",
        "let %loop = fn (%n) { ref_write(%0, %loop(%n)); %n }; (%loop, %0)",
    ],
)
def test_a_value_from_outside_is_captured_and_not_copied(rest, plan):
    lifted, added = lift(f"def @main() {{ %0 = ref(1); {rest} }}", plan)
    assert len(references(lifted["main"])) == 1
    assert [references(function) for function in added.values()] == [[]] * len(added)


def test_a_value_that_only_the_closure_uses_is_computed_there():
    lifted, _ = lift("def @main() { %0 = ref(1); fn () { (%0, %0) } }", plan=False)
    assert references(lifted["main"]) == []


def test_closures_over_one_chain_stay_small():
    chain = " ".join(f"%{i + 1} = exp(%{i});" for i in range(200))
    closures = ", ".join(f"fn () {{ %{i + 1} }}" for i in range(200))
    lifted, _ = lift(f"def @main(%x) {{ %0 = exp(%x); {chain} (%200, {closures}) }}", plan=False)
    assert len(list(rt.walk(lifted))) < 2000


def test_functions_that_share_a_global_keep_their_comments():
    mod = rt.parse("""def @main(%x) {
      let %f = fn (%v) { abs(%v) };  // one
      let %g = fn (%v) {
        exp(%v)  // two
      };
      let %h = fn (%v) {
        exp(%v)  // three
      };
      %f(%g(%h(%x)))
    }""")
    lifted = rt.lambda_lift(mod)
    assert len(lifted.functions) == 3
    assert [str(lifted).count(f"// {word}") for word in ("one", "two", "three")] == [1, 1, 1]

import subprocess
import sys
from itertools import islice

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import CORPUS, nodes

import relaytext as rt
from relaytext import Call, Function, Let, Module, Op, Var
from relaytext.analysis.types import inference
from relaytext.testing import reduce, reductions, strategies

ROW = "Tensor[(4), float32]"


def operators(module):
    return {op.name for op in nodes(module, Op)}


def errors(module):
    return [str(p) for p in (*rt.check(module), *rt.check_devices(module)) if p.severity == "error"]


def reduced(module, *needed, also=lambda candidate: True):
    """The result, and all that was tried, for a failure that needs some operators."""
    tried = []

    def still_fails(candidate):
        tried.append(candidate)
        return operators(candidate) >= set(needed) and also(candidate)

    result = reduce(rt.parse(module) if isinstance(module, str) else module, still_fails)
    assert not [error for candidate in tried for error in errors(candidate)]
    return result, tried


def assert_is(module, text):
    rt.assert_structural_equal(module, rt.parse(text))


def test_a_node_is_cut_out_with_its_types():
    result, _ = reduced(
        f"""def @main(%x: Tensor[(2, 2), float32], %w: {ROW}) -> bool {{
          %0 = reshape(%x, newshape=[4]) /* ty={ROW} */;
          %1 = argmax(%0) /* ty=int32 */;
          equal(%1, 0) /* ty=bool */
        }}""",
        "argmax",
    )
    assert_is(result, f"def @main(%x: {ROW}) -> int32 {{ argmax(%x) }}")


def test_what_lies_between_two_needed_nodes_goes():
    def feeds(module):
        return any(repr(c.op) == "exp" and "abs" in operators(c) for c in nodes(module, Call))

    result, _ = reduced(f"fn (%x: {ROW}) {{ sin(exp(tanh(%x + abs(cos(%x))))) }}", also=feeds)
    assert_is(result, f"fn (%x: {ROW}) {{ exp(abs(%x)) }}")


@pytest.mark.parametrize(
    "body",
    [
        "if (True) { %x } else { erf(%x) }",
        "if (less(erf(%x), 0f)) { %x } else { 1f }",
        "let %unused = erf(%x); 1",
        "let %f = fn (%y: float32) { erf(%y) }; (%f(%x), %f(1f))",
        "let %f = fn (%y: float32) -> float32 { %f(erf(%y)) }; %f(%x)",
        "fn (%p: float32, Primitive=1) { exp(erf(abs(%p))) }(%x)",
        "match (Some(%x)) { Nothing => 0f, Some(%y: float32) => erf(%y) }",
        "ref_read(ref(erf(%x)))",
        "@wrap(%x) } def @wrap(%y: float32) { @inner(%y) } def @inner(%z: float32) { exp(erf(%z))",
    ],
)
def test_an_operator_is_found_in_any_block(body):
    result, _ = reduced(f"type Maybe {{ Nothing, Some(float32) }} def @main(%x: float32) {{ {body} }}", "erf")
    assert [repr(call.op) for call in nodes(result, Call)] == ["erf"]
    assert len(list(rt.walk(result["main"]))) <= 4
    assert not result.type_definitions


def test_a_primitive_function_that_is_needed_stays_closed():
    def primitives(module):
        return [f for f in nodes(module, Function) if f.attrs and "erf" in operators(f)]

    inner = f"fn (%p: {ROW}, %q: {ROW}, Primitive=1) {{ exp(erf(sum(%p * %q) /* ty=float32 */)) }}"
    result, tried = reduced(f"fn (%x: {ROW}) {{ {inner}(abs(%x), %x) }}", also=primitives)
    assert not any(rt.free_vars(f) for candidate in tried for f in primitives(candidate))
    assert operators(result) == {"erf"}


def test_lets_stay_if_the_failure_needs_them():
    def in_normal_form(module):
        return {let.value for let in nodes(module, Let)} == set(nodes(module, Call))

    lets = "".join(f"let %v{i + 1} = {'erf' if i == 70 else 'abs'}(%v{i});" for i in range(200))
    result, tried = reduced(f"fn (%v0: float32) {{ {lets} %v200 }}", "erf", also=in_normal_form)
    assert_is(result, "fn (%a: float32) { let %b = erf(%a); %b }")
    assert len(tried) < 40


def test_a_planned_program_stays_planned():
    result, _ = reduced(
        """fn (%x <virtual_device="cpu:0">: float32, virtual_device="cpu:0") {
          %0 = device_copy(abs(%x), src_virtual_device="cpu:0", dst_virtual_device="cuda:0");
          exp(device_copy(erf(%0), src_virtual_device="cuda:0", dst_virtual_device="cpu:0"))
        }""",
        "erf",
    )
    assert_is(result, 'fn (%x <virtual_device="cuda:0">: float32, virtual_device="cuda:0") { erf(%x) }')


def test_without_types_nodes_give_way_to_their_operands():
    result, tried = reduced(f"fn (%x: {ROW}, %w) {{ c(b(a(%x, %w).1), %w) }}", "b")
    assert_is(result, f"fn (%x: {ROW}) {{ b(%x) }}")
    for main in (candidate["main"] for candidate in tried):  # TVM could infer no type for an unused one
        assert all(p.type_annotation or p in rt.walk(main.body) for p in main.params)


def test_main_is_never_dropped():
    result, tried = reduced("def @f() { abs(1) } def @main(%x: int8) { (@f(), %x) }", "abs")
    assert all("main" in candidate for candidate in tried)
    assert len(nodes(result, Call)) == 1


@pytest.mark.parametrize("path", sorted(CORPUS.glob("networks/*.relay")), ids=lambda path: path.stem)
def test_a_network_comes_down_to_one_call(path):
    module = rt.load(path)
    names = sorted(operators(module))
    result, tried = reduced(module, names[len(names) // 2])
    assert len(nodes(result, Call)) == 1
    assert len(tried) < 100


@pytest.mark.parametrize("with_lets", [False, True])
def test_a_long_program_takes_few_tries(with_lets):
    value = x = Var("x", rt.TensorType([4]))
    bindings = []
    for i in range(3000):
        value = Call(Op("erf" if i == 1234 else "exp"), [value])
        if with_lets:
            bindings.append((Var("v"), value))
            value = bindings[-1][0]
    for var, bound in reversed(bindings):
        value = Let(var, bound, value)
    result, tried = reduced(Module({"main": Function([x], value)}), "erf")
    assert_is(result, f"fn (%x: {ROW}) {{ erf(%x) }}")
    assert len(tried) < 50


def test_no_candidate_is_nested_too_deep_to_print():
    def still_fails(candidate):
        return rt.print(candidate).count("if") == 510

    lets = "".join(f"let %v{i + 1} = if (%c) {{ %v{i} }} else {{ %v0 }};" for i in range(510))
    _, smaller = islice(reductions(rt.parse(f"fn (%c, %v0) {{ {lets} %v510 }}"), still_fails), 2)
    assert 0 < len(nodes(smaller, Let)) < 510


def test_an_input_that_does_not_fail_is_refused():
    with pytest.raises(ValueError, match="nothing to reduce"):
        reduce(rt.parse("1"), lambda module: False)


@settings(max_examples=60)
@given(strategies.modules(well_typed=True))
def test_a_well_typed_program_loses_all_other_operators(module):
    needed = sorted(operators(module))[-1:]
    assert operators(reduced(module, *needed)[0]) - {"on_device", "device_copy"} <= set(needed)


def stripped(module):
    """Without the types that inference finds again, those of weights among them."""
    calls = [call for call in nodes(module, Call) if call.op_name in ("nn.bias_add", "nn.batch_norm")]
    inferable = {arg for call in calls for arg in call.args[1:] if arg is not call.args[0]}
    inferable = inferable & set(module["main"].params) | {let.var for let in nodes(module, Let)}

    def rule(old, new):
        if old in inferable:
            return new.replace(type_annotation=None, checked_type=None)
        return new.remade(new.children()) if new.checked_type else new

    return rt.ir.remake(module, rule)


@settings(max_examples=60)
@given(strategies.modules(well_typed=True), st.booleans(), st.randoms(use_true_random=True))
def test_every_candidate_of_a_well_typed_program_is_well_typed(module, is_typed, random):
    module = module if is_typed else stripped(module)
    assume(None not in inference(module).types.values())

    def still_fails(candidate):
        assert not rt.check(candidate), rt.print(candidate)  # which also notes a ty= comment that is untrue
        assert None not in inference(candidate).types.values(), rt.print(candidate)
        return candidate is module or random.random() < 0.3

    reduce(module, still_fails)


def test_a_parameter_is_annotated_when_the_call_that_told_its_type_goes():
    result, tried = reduced(f"fn (%x: {ROW}, %b) {{ (nn.bias_add(%x, %b, axis=0), %b + %b) }}", "add")
    assert all(None not in inference(candidate).types.values() for candidate in tried)
    assert_is(result, f"fn (%b: {ROW}) {{ %b + %b }}")


@pytest.mark.parametrize("middle", ["npu.scale(%x)", "add(%x, 1)"], ids=["unknown", "ill-typed"])
def test_what_follows_a_call_without_a_type_is_reduced_too(middle):
    module = rt.parse(f"fn (%x: {ROW}) {{ sin(nn.relu(erf(nn.dropout(abs({middle})).0))) }}")
    result = reduce(module, lambda candidate: "erf" in operators(candidate))
    assert_is(result, f"fn (%x: {ROW}) {{ erf(%x) }}")


@given(strategies.modules())
def test_any_module_is_reduced_without_new_mistakes(module):
    kinds = {type(node) for node in rt.walk(module)} & {rt.If, rt.Match, Let, rt.RefWrite, rt.Constructor}

    def still_fails(candidate):
        assert len(errors(candidate)) <= len(errors(module))
        return kinds <= {type(node) for node in rt.walk(candidate)}

    assert still_fails(reduce(module, still_fails))


def test_reducing_needs_neither_pytest_nor_hypothesis():
    script = "import sys; from relaytext.testing import reduce; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pytest", "hypothesis"}.intersection(loaded)

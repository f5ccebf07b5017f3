"""After any edit, a type that is shown is the one that inference gives."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import nodes

import relaytext as rt
from relaytext import op
from relaytext.analysis.types import inference
from relaytext.testing import strategies


def bare(module):
    return rt.ir.remake(module, lambda _, new: new.remade(new.children()) if new.checked_type else new)


def assert_true_types(module):
    fresh = bare(module)
    types = inference(fresh).types
    for shown, twin in zip(rt.walk(module), rt.walk(fresh), strict=True):
        assert shown.checked_type is None or shown.checked_type == types.get(twin), rt.print(module)


def unannotated(module):
    """Without annotations on lets and results, a change of type spreads instead of being a mistake."""
    lets = {let.var for let in nodes(module, rt.Let) if not isinstance(let.value, rt.Function)}

    def rule(old, new):
        if old in lets:
            return new.replace(type_annotation=None, checked_type=new.checked_type)
        return (
            new.replace(ret_type=None, checked_type=new.checked_type) if isinstance(new, rt.Function) else new
        )

    return rt.ir.remake(module, rule, keeps_types=True)


EDITS = [
    op.copy,
    lambda node: op.cast(node, dtype="float16"),
    lambda node: op.expand_dims(node, axis=0),
    lambda node: rt.Tuple([node]),
    lambda node: rt.TupleGetItem(rt.Tuple([rt.const(1), node]), 1),
    lambda node: rt.const(np.ones((2, 1), "float32")),
    lambda node: node.replace(op=rt.Op("shape_of"), args=node.args[:1], attrs={"dtype": "int32"}),
    lambda node: node.args[0] if node.args else node,
]


@given(strategies.modules(well_typed=True), st.booleans(), st.data())
def test_types_are_true_after_a_random_rewrite(module, is_annotated, data):
    typed = rt.infer_types(module) if is_annotated else unannotated(rt.infer_types(module))
    calls = nodes(typed, rt.Call)
    edits = (
        data.draw(st.dictionaries(st.sampled_from(calls), st.sampled_from(EDITS), max_size=3))
        if calls
        else {}
    )
    edited = rt.rebuild(typed, lambda old, new: edits[old](new) if old in edits else new)
    assert_true_types(edited)
    if not inference(edited).problems:
        assert all(call.checked_type for call in nodes(edited, rt.Call))


@given(strategies.modules(well_typed=True))
def test_every_pass_keeps_a_program_typed(module):
    typed = rt.infer_types(module)
    planned = rt.plan_devices(typed, rt.CompilationConfig(["llvm", "cuda"]))
    wrapped = rt.DFPattern("%x + %y", "%f(%x)").partition(typed, {"Composite": "any"})
    for result in (
        planned,
        rt.lambda_lift(typed),
        rt.lambda_lift(planned),
        wrapped,
        rt.split_params(typed)[0],
    ):
        assert_true_types(result)
        assert [node for node in rt.walk(result) if not node.is_atom and not node.checked_type] == []


def test_a_rule_can_ask_for_the_types_of_its_operands():
    typed = rt.infer_types(rt.parse("fn (%x: Tensor[(6), float32]) { sum(exp(abs(%x))) }"))
    seen = []

    def halve(node):
        if not isinstance(node, rt.Call):
            return node
        seen.append(rt.type_of(node.args[0]).shape)
        return op.strided_slice(node, begin=[0], end=[3], strides=[1]) if node.op_name == "abs" else node

    rt.rewrite(typed, halve)
    assert seen == [(6,), (3,), (3,)]


def test_an_unknown_operator_loses_its_type_only_if_its_operand_changes_its_own():
    module = rt.parse(
        "fn (%x: int8) { let %v /* ty=int8 */ = abs(%x) /* ty=int8 */; acme.f(%v) /* ty=bool */ }"
    )
    for edit, wanted in ((op.copy, rt.TensorType((), "bool")), (lambda n: op.cast(n, dtype="int16"), None)):
        new = rt.rewrite(module, lambda node: edit(node) if getattr(node, "op_name", "") == "abs" else node)  # noqa: B023
        assert new["main"].body.body.checked_type == wanted


def test_an_untyped_program_stays_untyped():
    new = rt.DFPattern("exp(%x)").rewrite(rt.parse("fn (%a: float32) { exp(%a) }"), "log(%x)")
    assert "ty=" not in str(new)


def test_bind_types_what_it_changes():
    main = rt.infer_types(rt.parse("fn (%x: Tensor[(?), int8], %y: int8) { %x + %y }"))["main"]
    bound = rt.Bind(main.replace(ret_type=None), {"x": np.ones(5, "int8")})
    assert bound.body.checked_type == rt.TensorType((5,), "int8")
    assert rt.Bind(main, {"y": 1}).checked_type.arg_types == (main.params[0].type_annotation,)


def test_the_callers_of_a_function_that_changes_its_type_lose_theirs():
    typed = rt.infer_types(rt.parse("def @f() { 1 } def @main() { abs(@f()) }"))
    assert typed.with_function("f", rt.infer_types(rt.parse_expr("fn () { 2 }")))["main"] is typed["main"]
    assert typed.with_function("f", rt.parse_expr("fn () { 2f }"))["main"].body.checked_type is None
    mixed = rt.Module({"main": typed["main"], "f": rt.infer_types(rt.parse_expr("fn () { 2f }"))})
    assert mixed["main"].body.checked_type is None
    assert rt.Module(dict(typed.functions))["main"] is typed["main"]


def test_so_do_the_callers_of_those():
    text = "def @a() { 1 /* ty=int32 */ } def @b() { @a() /* ty=int32 */ } def @c() { @b() /* ty=int32 */ }"
    assert "ty=" not in str(rt.parse(text).with_function("a", rt.parse_expr("fn () { True }")))


def test_callers_that_share_a_closure_still_share_it():
    typed = rt.infer_types(rt.parse("def @f() { 1 } def @g() { fn (%x: int8) { @f() } }"))
    typed = typed.with_function("h", rt.Function([], typed["g"].body))
    changed = typed.with_function("f", rt.parse_expr("fn () { 2f }"))
    assert changed["g"].body is changed["h"].body
    assert changed["g"].body.body.checked_type is None


def test_a_variable_loses_its_type_with_its_value():
    module = rt.parse("fn (%x: int8) { let %v /* ty=int8 */ = abs(%x) /* ty=int8 */; %v }")
    assert "ty=" not in str(rt.DFPattern("abs(%x)").rewrite(module, "acme.f(%x)"))


def test_a_global_loses_its_type_when_its_function_becomes_ill_typed():
    typed = rt.infer_types(rt.parse("def @g(%x: float32) { abs(%x) } def @main(%y: float32) { @g(%y) }"))
    edited = rt.DFPattern("abs(%x)").rewrite(typed, 'cast(%x, dtype="float16")')
    assert edited["main"].body.op.checked_type is None
    assert_true_types(edited)


def test_bind_puts_an_expression_in_as_it_is():
    main = rt.infer_types(rt.parse("fn (%x: Tensor[(2i64), int8]) { abs(%x) }"))["main"]
    value = op.negative(rt.Var("y", rt.TensorType((2,), "int8")))
    bound = rt.Bind(main, {main.params[0]: value})
    assert bound.body.args[0] is value
    assert bound.body.checked_type.shape == (2,)

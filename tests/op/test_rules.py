import random
import subprocess
import sys

import pytest
from op_calls import CALLS, every_call, spelled
from support import main_of

import relaytext as rt
from relaytext.analysis.types import inference
from relaytext.ir.ops import operators
from relaytext.op.registry import find_op
from relaytext.op.rules import rule_for


@every_call
def test_a_call_gets_its_type_or_is_refused(text, result, tvm_is_wrong):
    module = rt.parse(text)
    if result.startswith("!"):
        with pytest.raises(rt.TypeCheckError) as caught:
            rt.infer_types(module)
        (problem,) = caught.value.problems
        assert problem.message.startswith(f"{module['main'].body.op_name}: ")
        assert result[1:] in problem.message
    else:
        wanted = main_of(f"fn (%x: {spelled(result)}) {{ %x }}").params[0].type_annotation
        assert rt.infer_types(module)["main"].ret_type == wanted


def test_every_operator_has_a_rule_for_its_number_of_arguments():
    rules = {name: rule_for(find_op(name)) for name in operators()}
    without = {name for name, rule in rules.items() if rule is None}
    assert without == {"meta_schedule_layout_transform", "parser.MetaRef", "scatter"}
    for name in rules.keys() - without:
        assert operators()[name].num_inputs in (-1, len(rules[name].roles)), name


def test_an_argument_that_is_inferred_gets_the_shape_that_the_call_is_known_to_take():
    inferred = set()
    for case in CALLS:
        call = main_of(case.values[0]).body
        given = [(at, arg) for at, arg in enumerate(call.args) if at and isinstance(arg, rt.Var)]
        for at, arg in given if not case.values[1].startswith("!") else ():
            bare = rt.Var("bare")
            found = inference(call.replace(args=[*call.args[:at], bare, *call.args[at + 1 :]])).types[bare]
            if isinstance(found, rt.TensorType):
                inferred.add(case.id)
                # A depthwise weight has two layouts, which have the same elements.
                has_multiplier = call.attrs.get("groups") and found.shape[1] == 1
                assert found.shape == arg.type_annotation.shape or has_multiplier, case.values[0]
    assert inferred >= {"nn.conv1d_transpose", "nn.conv2d", "nn.dense", "nn.matmul", "nn.batch_norm"}


def test_every_rule_has_a_call_that_pins_its_type():
    pinned = {case.id for case in CALLS if not case.values[1].startswith("!")}
    assert {name for name in operators() if rule_for(find_op(name))} - pinned == set()


ODD_VALUES = [
    None, True, 0, 1, -1, 2, -7, 2**62, 1.5, float("nan"), float("inf"), "", "NCHW", "NCHW4c", "int8", "ij",
    [], [0], [1, 1], [2, 2, 2], [-1, 2**62], [None], [[1, 1]], [[1], []], ["a"], [1.5], [rt.Any()],
    {"k": 1}, rt.const(1), rt.MetaRef("Array", 0), rt.TensorType((2,)),
]  # fmt: skip


def odd_type(draw):
    if draw.random() < 0.15:
        return rt.TupleType([odd_type(draw) for _ in range(draw.randrange(3))])
    sizes = [0, 1, 2, 2, 4, 4, -1, 2**62, rt.Any(), rt.MetaRef("tir.SizeVar", 0)]
    return rt.TensorType(
        draw.choices(sizes, k=draw.randrange(6)), draw.choice(["float32", "int32", "int8", ""])
    )


def types_or_refuses(call):
    try:
        result = rt.infer_types(call).checked_type
    except rt.TypeCheckError as error:
        return all(call.op_name in problem.message for problem in error.problems)
    return result is None or isinstance(result, rt.Type)


def test_no_rule_breaks_on_arguments_or_attributes_of_any_kind():
    draw = random.Random(0)
    for name, operator in operators().items():
        for _ in range(25):
            args = [rt.Var("x", odd_type(draw)) for _ in range(max(operator.num_inputs, 0))]
            attrs = {key: draw.choice(ODD_VALUES) for key in operator.fields if draw.random() < 0.4}
            assert types_or_refuses(rt.Call(rt.Op(name), args, attrs))


def test_no_rule_breaks_on_one_odd_part_of_a_good_call():
    draw = random.Random(0)
    for case in CALLS:
        call = main_of(case.values[0]).body
        for key in operators()[call.op_name].fields:
            for value in draw.sample(ODD_VALUES, 6):
                assert types_or_refuses(call.replace(attrs=call.attrs | {key: value}))
        for at in [*range(len(call.args))] * 4:
            args = [*call.args[:at], rt.Var("x", odd_type(draw)), *call.args[at + 1 :]]
            assert types_or_refuses(call.replace(args=args))


def test_rules_are_imported_only_when_they_are_needed():
    script = """
import sys, relaytext as rt
module = rt.parse("fn (%x: int8) { abs(%x) }")
rt.print(module, style="tvm"); print(*sys.modules)
rt.infer_types(module); print(*sys.modules)"""
    printing, inferring = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert "relaytext.op.rules" not in printing
    assert "relaytext.op.rules.elementwise" in inferring
    assert "relaytext.op.rules.vision" not in inferring

import numpy as np
import pytest
from support import CORPUS

import relaytext as rt


def test_walk_gives_each_expression_once_after_its_children():
    expr = rt.parse_expr("fn (%x, %unused) { %0 = f(%x, k='g'); match (%0) { (%y) => %0 } }")
    kinds = [type(node).__name__ for node in rt.walk(expr)]
    assert kinds == ["Var", "Var", "Op", "Call", "Var", "Match", "Function"]


def test_rewrite_keeps_sharing_and_what_it_does_not_touch():
    expr = rt.parse_expr("%0 = f(1); (%0, %0, g())")
    result = rt.rewrite(expr, lambda node: rt.const(2) if isinstance(node, rt.Constant) else node)
    assert result.fields[0] is result.fields[1] is not expr.fields[0]
    assert result.fields[2] is expr.fields[2]


def test_a_rewrite_that_changes_nothing_returns_the_module():
    module = rt.load(CORPUS / "tvm/match-typed.relay")
    assert rt.rewrite(module, lambda node: node) is module


def test_rewrite_refuses_to_bind_what_is_not_a_variable():
    with pytest.raises(rt.RelayTextError, match=r"Function\.params takes Var, not Constant"):
        rt.rewrite(rt.parse("fn (%x) { %x }"), lambda node: rt.const(1) if isinstance(node, rt.Var) else node)


def test_attributes_do_not_change_with_what_they_were_made_from():
    given = {"axis": [np.int64(1)]}
    call = rt.Call(rt.Op("sum"), [], given)
    given["axis"].append(2)
    assert call.attrs == {"axis": (1,)}
    with pytest.raises(TypeError):
        call.attrs["axis"] = 0


def test_a_constant_with_new_data_forgets_its_entry():
    constant = rt.load(CORPUS / "tvm/constant-shared.relay")["main"].body.args[1]
    assert rt.parse_expr(rt.print(constant.replace(data=np.ones(2)))).numpy().tolist() == [1, 1]


def test_bfloat16_comes_as_float32():
    assert rt.Tensor("bfloat16", (2,), b"\x80\x3f\x20\xc0").numpy().tolist() == [1, -2.5]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: rt.TensorType((1,), "flaot32"), "did you mean float32"),
        (lambda: rt.TensorType(("n",)), "a size is an integer"),
        (lambda: rt.Var("x", "float32"), "Var.type_annotation takes Type, not str"),
        (lambda: rt.const(300, "int8"), "does not fit in int8"),
        (lambda: rt.Constant(np.array(["text"])), "cannot hold"),
        (lambda: rt.Attrs({"k": object()}), "cannot hold a"),
        (lambda: rt.Function([], rt.const(1), attrs={"virtual_device": "cpu"}), "not among its attributes"),
        (lambda: rt.Module({"main": rt.const(1)}), "must be a Function"),
    ],
)
def test_what_could_not_be_printed_cannot_be_built(build, message):
    with pytest.raises(rt.RelayTextError, match=message):
        build()

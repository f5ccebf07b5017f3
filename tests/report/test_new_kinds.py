"""The reports follow the declaration of a node, so a new kind needs no code in them."""

import relaytext as rt
from relaytext import Call, Expr, Function, Module, Op, Var
from relaytext.ir.declare import binder, block, field, operand
from relaytext.report.graph import to_dot


def test_a_new_kind_that_binds_a_variable_is_compared_placed_and_drawn():
    class Each(Expr):
        items: Expr = operand()
        var: Var = binder()
        body: Expr = block()
        step: int = field("data", int, default=1)

    def program(name="exp", step=1):
        x, item = Var("x", virtual_device="cuda:0"), Var("item")
        return Module.from_expr(Function([x], Each(x, item, Call(Op(name), [item]), step)))

    assert [change.message for change in rt.diff(program(), program("log", 2))] == [
        "exp -> log",
        "each step 1 -> 2",
    ]
    mod = program()
    assert str(rt.placement(mod)[mod["main"].body.body]) == "cuda:0"
    assert all(f'label="{word}"' in to_dot(mod) for word in ("each", "%item", "exp"))

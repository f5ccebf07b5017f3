"""What follows from declaring a kind of node, and that no kind lacks a part."""

import copy
import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import main_of

import relaytext as rt
from relaytext.ir import Graph
from relaytext.ir.declare import binder, block, field, operand
from relaytext.syntax.print.layout import PRINTERS
from relaytext.syntax.print.lines import ONE_LINE

EVERYTHING = """
type Box[A] { Full(A), Empty }
def @main[T](%x: Tensor[(2, ?), float32], %f: fn (T) -> ref((Box[T],)), Inline=1) {
  let %r = ref((%x, 1.5f).0);
  ref_write(%r, sum(%x, axis=[0i64]));
  match (Full(@main)) { Full((%y, _)) => if (True) { ref_read(%r) } else { %y }, }
}"""


class Repeat(rt.Expr):
    """A kind that the library has never heard of."""

    counter: rt.Var = binder()
    start: rt.Expr = operand()
    body: rt.Expr = block()
    times: int = field("data", int, default=1)


def repeat(times=3, name="i"):
    counter = rt.Var(name)
    return Repeat(counter, rt.const(0), rt.Call(rt.Op("add"), [counter, OUTER]), times)


OUTER = rt.Var("outer")


def test_a_new_kind_is_compared_by_its_fields():
    assert rt.structural_equal(repeat(), repeat(name="j"))
    assert rt.structural_hash(repeat()) == rt.structural_hash(repeat(name="j"))
    assert not rt.structural_equal(repeat(), repeat(4))
    assert rt.structural_hash(repeat()) != rt.structural_hash(repeat(4))


def test_a_new_kind_binds_its_variable():
    node = repeat()
    assert (rt.free_vars(node), rt.bound_vars(node)) == ([OUTER], [node.counter])
    assert not Graph(node).out_of_scope
    assert list(Graph(node.replace(start=node.counter)).out_of_scope) == [node.counter]
    assert rt.Bind(node, {OUTER: 2}).body.args[1].numpy() == 2


def test_a_new_kind_is_copied():
    node = rt.Tuple([repeat(5)])
    assert rt.structural_equal(copy.deepcopy(node), node, map_free_vars=True)
    assert rt.rewrite(node, lambda n: rt.const(1) if n is OUTER else n).fields[0].times == 5


def test_every_kind_has_a_printer():
    kinds = [kind for kind in map(rt.__getattr__, rt.__all__) if isinstance(kind, type)]
    compound = {kind for kind in kinds if issubclass(kind, rt.Expr) and not kind.is_atom} - {rt.Expr}
    assert compound == {*PRINTERS, *ONE_LINE}, (
        "give each kind of expression an entry in syntax/print/layout.py"
    )


def parts(module):
    yield from (module, module.attrs, *module.type_definitions.values())
    for node in rt.walk(module):
        values = [node, *getattr(node, "clauses", ()), *node.arguments().values()]
        yield from (
            value for value in values if isinstance(value, (rt.Expr, rt.Clause, rt.Type, rt.Attrs, rt.Tensor))
        )


def test_nothing_can_be_assigned_or_deleted():
    for part in [*parts(rt.parse(EVERYTHING)), rt.IntImm("int64", 1), rt.MetaRef("relay.Constant", 0)]:
        for name in ("span", "dtype", "anything"):
            with pytest.raises(AttributeError, match="never changes"):
                setattr(part, name, None)
            with pytest.raises(AttributeError, match="never changes"):
                delattr(part, name)


def test_nothing_mutable_is_exposed_or_kept():
    module = rt.parse(EVERYTHING)
    for part in parts(module):
        public = [getattr(part, name) for name in getattr(part, "declared", ())]
        assert not [value for value in public if isinstance(value, (list, dict, set))]
    args, types = [OUTER], [rt.TensorType([1])]
    call = rt.Call(rt.Op("f"), args, type_args=types)
    args.clear()
    types.clear()
    assert (len(call.args), len(call.type_args)) == (1, 1)
    assert rt.structural_equal(pickle.loads(pickle.dumps(module)), module)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: rt.Call("exp", [OUTER]),
        lambda: rt.Call(rt.Op("exp"), [3.5]),
        lambda: rt.Call(rt.Op("exp"), OUTER),
        lambda: rt.Call(rt.Op("exp"), [OUTER], 7),
        lambda: rt.Function([OUTER], OUTER, "int8"),
        lambda: rt.Let("v", OUTER, OUTER),
        lambda: rt.Match(OUTER, [OUTER]),
        lambda: rt.TupleGetItem(OUTER, "0"),
        lambda: rt.TupleType(["int8"]),
        lambda: rt.TensorType([2], 8),
        lambda: rt.TensorType([10**30]),
        lambda: rt.Var("v", checked_type="int8"),
        lambda: rt.Tuple([OUTER]).with_children([]),
        lambda: OUTER.replace(nam_hint="y"),
        lambda: rt.Module({3: rt.Function([], OUTER)}),
        lambda: rt.const([2.0], "flot"),
        lambda: rt.const([[1], [1, 2]]),
        lambda: rt.const(7**9000, "int8"),
        lambda: rt.IntImm("int16", 7**9000),
        lambda: rt.FloatImm("float64", "x"),
        lambda: rt.bound_vars(rt.Module()),
        lambda: rt.users("text"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made(mistake):
    with pytest.raises(rt.RelayTextError):
        mistake()


@pytest.mark.parametrize("name", ["depth", "size", "record", "written", "exprs", "parts", "spelling"])
def test_no_attribute_is_hidden(name):
    assert getattr(rt.parse_expr(f"f({name}=[40, 2])").attrs, name) == (40, 2)


def test_an_attribute_falls_back_to_its_default():
    call = rt.parse_expr("nn.max_pool2d(1, pool_size=[3, 3])")
    assert (call.op_name, call.attr("pool_size"), call.attr("layout")) == ("nn.max_pool2d", (3, 3), "NCHW")
    assert call.op == rt.Op("nn.max_pool2d")
    assert rt.parse_expr("@f(1)").op_name is None
    with pytest.raises(AttributeError, match=r"call\.attr\('layout'\)"):
        _ = call.attrs.layout
    with pytest.raises(rt.RelayTextError, match="did you mean strides"):
        call.attr("stride")


def test_users_count_each_use_and_no_binding():
    main = main_of("fn (%x, %idle) { %0 = exp(%x); add(%0, %0) }")
    users = rt.users(main)
    assert users[main.body.args[0]] == [main.body, main.body]
    assert users[main.params[1]] == users[main] == []


def test_a_copy_keeps_its_type_only_while_that_is_true():
    call = main_of("fn (%x: int8, %y: int8, %z: bool) { sum(%x) /* ty=int8 span=a:1:2 */ }").body
    assert call.replace(span=None).checked_type == call.checked_type
    assert call.replace(args=[rt.const(1, "int8")]).checked_type == call.checked_type
    assert call.replace(args=[rt.const(True)]).checked_type is None
    assert call.replace(attrs={"keepdims": True}).checked_type is None
    assert call.replace(op=rt.Op("all")).checked_type is None


def test_str_is_the_text_without_its_metadata():
    module = rt.Module.from_expr(rt.Call(rt.Op("exp"), [rt.const([1.0, 2.0])]))
    assert str(module) == rt.print(module).partition("\n#[metadata]")[0]
    assert str(module["main"]).endswith("exp(meta[relay.Constant][0])\n}")
    assert repr(module) == "<Module of @main>"


def test_the_collector_stays_on_for_other_threads():
    text, seen = "(" + "exp(1), " * 3000 + ")", set()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(2) as pool:
            jobs = [
                pool.submit(lambda: rt.structural_equal(rt.parse(rt.print(rt.parse(text))), rt.parse(text)))
                for _ in "ab"
            ]
            while not all(job.done() for job in jobs):
                seen.add(gc.isenabled())
    finally:
        sys.setswitchinterval(interval)
    assert all(job.result() for job in jobs)
    assert seen == {True}


def test_a_collection_can_start_at_any_point_before_the_pause():
    script = """
import gc, threading, relaytext
for threshold in range(1, 60):
    gc.collect()
    gc.set_threshold(threshold)
    garbage = [threading.local()]  # freeing one takes the interpreter's lock on its list of threads
    garbage.append(garbage)
    del garbage
    relaytext.parse("1")
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_the_collector_is_as_it_was_in_a_callback_and_afterwards():
    script = """
import gc, relaytext as rt
seen = []
rt.register_op("acme.probe", infer=lambda args, attrs: seen.append(gc.isenabled()) or args[0])
for switch in (gc.enable, gc.disable):
    switch()
    rt.rewrite(rt.infer_types(rt.parse("acme.probe(1)")), lambda node: seen.append(gc.isenabled()) or node)
    print(*{*seen, gc.isenabled()})
    seen.clear()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]


def test_a_class_has_one_open_twin():
    node = rt.Tuple([rt.const(1)])
    node.replace(fields=[]), node.with_children([rt.const(2)]), rt.Tuple.make(())
    assert len(rt.Tuple.__subclasses__()) == 1

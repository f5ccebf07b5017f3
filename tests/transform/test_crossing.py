"""Every transformation on every awkward kind of program keeps it sound, with its comments and its values."""

import re
from functools import cache

import pytest
from hypothesis import given, settings
from support import nodes

import relaytext as rt
from relaytext import DFPattern
from relaytext.analysis import is_planned
from relaytext.testing import strategies

CONFIG = rt.CompilationConfig(["llvm", "cuda"])
T = "Tensor[(2, 3), float32]"
NET = f"""def @main(%x: {T}, %k: {T}) {{
  %0 = add(%x, %k);
  %1 = nn.relu(%0);
  %2 = nn.softmax(%1, axis=0);
  %3 = add(exp(%2), sqrt(4f));
  nn.relu(%3 + exp(%2))
}}"""
PROGRAMS = {
    "effects": f"""def @bump(%cell, %by) {{
      let %done = ref_write(%cell, ref_read(%cell) + %by);
      ref_read(%cell)
    }}
    def @main(%x: {T}, %k: {T}) {{
      %0 = ref(%x);
      let %twice = fn (%by: {T}) {{ @bump(%0, %by) * 2f }};
      let %unused = @bump(%0, %k);
      let %early = nn.relu(ref_read(%0) + %k);
      %1 = add(ref_read(%0), nn.relu(%twice(%k)));
      (%1, exp(ref_read(%0)), %twice(%k), exp(ref_read(%0)), nn.relu(%early))
    }}""",
    "lowered": f"""type Storage {{}}
    def @main(%x: {T}, %k: {T}) -> {T} {{
      let %storage: Storage[] = memory.alloc_storage(24i64, 6i64, 64i64, dtype="float32") /* ty=Storage[] */;
      let %out: {T} = memory.alloc_tensor(%storage, 0i64, 6i64, assert_shape=[2, 3]) /* ty={T} */;
      let %before = vm.shape_of(%x, dtype="int64");
      let %run: () = vm.invoke_tvm_op(@kernel, (%x, %k), (%out,)) /* ty=() */;
      let %again: () = vm.invoke_tvm_op(@kernel, (%x, %k), (%out,)) /* ty=() */;
      let %freed: () = memory.kill(%x);
      %out
    }}

@kernel = primfn(a: handle, b: handle, c: handle) -> ()
  attr = {{"global_symbol": "kernel"}} {{
  c[0] = a[0]
}}
""",
    "with hints": NET.replace("nn.relu(%0)", 'on_device(nn.relu(%0), virtual_device="cuda")'),
    "fused": f"""def @main(%x: {T}, %k: {T}) {{
      %0 = fn (%p0: {T}, %p1: {T}, Primitive=1) -> {T} {{ nn.relu(add(%p0, %p1 * 2f)) }};
      %1 = fn (%q0: {T}, Primitive=1) -> ({T}, {T}) {{ (exp(%q0), nn.softmax(%q0, axis=0)) }};
      %2 = %1(%0(%x, %k));
      nn.relu(add(%2.0, %2.1))
    }}""",
    "in lets": f"""def @main(%x: {T}, %k: {T}) {{
      let %two = 2f;
      let %a = add(%x, %k);
      let %b = nn.relu(%a);
      let %c = nn.softmax(%k, axis=0);
      let %idle = exp(%c);
      let %pair = (%b, %c * %two);
      let %d = add(%pair.0, %pair.1);
      let %e = exp(%d);
      nn.relu(%e + exp(%d))
    }}""",
    "with control": f"""type List {{ Nil, Cons({T}, List[]) }}
    def @total(%items: List[], %sum: {T}) -> {T} {{
      match (%items) {{ Nil => nn.relu(%sum), Cons(%head, %tail) => @total(%tail, nn.relu(%sum + %head)) }}
    }}
    def @apply[A](%f: fn (A) -> A, %v: A) -> A {{ let %once: A = %f(%v); %f(%once) }}
    def @main(%x: {T}, %k: {T}) {{
      %0 = add(%x, %k);
      %1 = if (sum(%0) < 0f) {{ nn.relu(%0) }} else {{ exp(nn.relu(%k + %0)) }};
      @total(Cons(%1, Cons(@apply(fn (%v: {T}) {{ nn.relu(%v + %0) }}, %1), Nil)), %x)
    }}""",
    "absent constants": NET.replace("add(%x, %k)", f"add(%x, meta[relay.Constant][3] /* ty={T} */) * %k"),
    "a fork's operator": NET.replace("nn.softmax(%1, axis=0)", f"fork.swish(%1, beta=2f) /* ty={T} */"),
    "comments": f"""// the head of the file

    // about the helper
    def @helper(%v: {T}) {{
      // within the helper
      %v
    }}
    // about main
    def @main(
      %x: {T},
      %k: {T} // the weight
    ) {{
      // a sum
      %0 = add(%x, %k); // beside the sum
      // an activation
      %1 = nn.relu(%0);
      // a hint
      %2 = on_device(%1, virtual_device="cpu");
      // a dead let
      let %dead = exp(%k);
      // a constant
      let %two = sqrt(4f);
      // a closure
      let %scale = fn (%v: {T}) {{
        // within the closure
        %v * %two
      }};
      // one of two
      %3 = exp(%2);
      // the other of two
      %4 = exp(%2);
      // a call
      %5 = @helper(%scale(%3 + %4));
      // the result
      nn.relu(%5)
    }}""",
}
LAYER = DFPattern("nn.relu(%a + %b)")
DERIVED = {
    "typed": lambda: rt.infer_types(program("with control")),
    "planned": lambda: rt.plan_devices(program("with hints"), CONFIG),
    "planned in lets": lambda: rt.plan_devices(rt.infer_types(program("in lets")), CONFIG),
    "partitioned": lambda: rt.partition_graph(
        LAYER.partition(rt.parse(NET), {"Composite": "dsp.add"}), "dsp"
    ),
}
CANNOT_RUN = ("lowered", "absent constants", "a fork's operator")


@cache
def program(kind):
    return DERIVED[kind]() if kind in DERIVED else rt.parse(PROGRAMS[kind])


def bind_the_last(mod):
    params = mod["main"].params[-1:]
    values = {
        p: rt.random_inputs(mod)[p.name_hint] for p in params if isinstance(rt.type_of(p), rt.TensorType)
    }
    return mod.with_function("main", rt.Bind(mod["main"], values))


def extract_the_result(mod):
    result = mod["main"].body
    while isinstance(result, rt.Let):
        result = result.body
    return rt.extract(mod, result)


def split_and_bind(mod):
    split, weights = rt.split_params(mod)
    return split.with_function("main", rt.Bind(split["main"], weights))


def build_anew(node):
    return (
        rt.Call(node.op, node.args, node.attrs, checked_type=node.checked_type)
        if type(node) is rt.Call
        else node
    )


TRANSFORMATIONS = {
    "Bind": bind_the_last,
    "lambda_lift": rt.lambda_lift,
    "plan_devices": lambda mod: rt.plan_devices(mod, CONFIG),
    "rewrite": lambda mod: rt.rewrite(mod, build_anew),
    "rewrite by a text": lambda mod: DFPattern("nn.relu(%a + %b)").rewrite(mod, "maximum(%b + %a, 0f)"),
    "rewrite in another order": lambda mod: DFPattern("%a + %b").rewrite(mod, "negative(negative(%b) - %a)"),
    "rewrite to the same": lambda mod: DFPattern("%f(%a)").rewrite(mod, "%f(%a)"),
    "partition": lambda mod: DFPattern("either(nn.relu(%a), exp(%a)) + %b", *LAYER.texts, "%f(%a)").partition(
        mod, {"Composite": "npu.layer"}
    ),
    "extract": extract_the_result,
    "split_params": split_and_bind,
    "inline": rt.inline,
    "fold_constants": rt.fold_constants,
    "eliminate_common_subexpr": rt.eliminate_common_subexpr,
    "eliminate_dead_code": rt.eliminate_dead_code,
    "simplify": rt.simplify,
    "partition_graph": lambda mod: rt.partition_graph(
        mod, "npu", ["add", "nn.relu", "multiply", "concatenate"]
    ),
    "offload all": lambda mod: rt.partition_graph(LAYER.partition(mod, {"Composite": "npu.a"}), "npu", bool),
    "print": lambda mod: rt.parse(rt.print(mod)),
    "print canonical": lambda mod: rt.parse(rt.print(mod, style="canonical")),
    "print for TVM": lambda mod: rt.parse(rt.print(mod, style="tvm")),
}
REFUSED = {
    ("print for TVM", "lowered"): "TVM",
    ("print for TVM", "absent constants"): "meta",
    ("print for TVM", "a fork's operator"): "fork.swish",
}
#: A part has no comments of what it leaves out.
LOST_COMMENTS = {"extract": {"// a dead let"}}


def errors(mod):
    return [str(found) for found in (*rt.check(mod), *rt.check_devices(mod)) if found.severity == "error"]


def comments(mod):
    return set(re.findall(r"// .*", rt.print(mod).partition("#[metadata]")[0]))


def buffer_steps(mod):
    """In lowered code, which cannot be run, the calls that make, fill and free buffers."""
    names = [call.op_name or "" for call in nodes(rt.inline(mod)["main"], rt.Call)]
    return [name for name in names if name.startswith("memory.") or name == "vm.invoke_tvm_op"]


def assert_same_values(name, before, after):
    drops_parameters = name in ("Bind", "extract")
    rt.assert_same_values(before, after, rt.random_inputs(before) if drops_parameters else None)


@pytest.mark.parametrize("kind", [*PROGRAMS, *DERIVED])
@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_a_transformation_keeps_the_meaning(name, kind):
    before = program(kind)
    assert errors(before) == []
    if (name, kind) in REFUSED:
        with pytest.raises(rt.RelayTextError, match=REFUSED[name, kind]):
            TRANSFORMATIONS[name](before)
        return
    after = TRANSFORMATIONS[name](before)
    assert errors(after) == errors(rt.parse(rt.print(after))) == []
    assert is_planned(after) or not is_planned(before)
    if not name.startswith("print "):
        assert comments(before) - comments(after) == LOST_COMMENTS.get(name, set()) & comments(before)
    assert buffer_steps(after) == buffer_steps(before)
    assert ("Constant][3]" in str(after)) == ("Constant][3]" in str(before))
    assert ("fork.swish(" in str(after) and "beta=2f" in str(after)) == (kind == "a fork's operator")
    if kind not in CANNOT_RUN:
        assert_same_values(name, before, after)


@pytest.mark.parametrize("name", TRANSFORMATIONS)
@settings(max_examples=12)
@given(strategies.modules(well_typed=True) | strategies.modules(well_typed=True, devices=["cpu", "cuda:0"]))
def test_so_it_does_for_generated_programs(name, before):
    after = TRANSFORMATIONS[name](before)
    assert errors(after) == []
    assert_same_values(name, before, after)

import pickle
import re

import pytest
from hypothesis import given, settings
from support import CORPUS, assert_reads_back, fixture_text, main_of

import relaytext as rt
from relaytext import op
from relaytext.analysis.types import inference
from relaytext.analysis.types.single import NodeSolver
from relaytext.testing import strategies

LIST = "type List[A] { Cons(A, List[A]), Nil }\n"


def spelled(text):
    """``<2, ?>`` stands for a float32 tensor."""
    return re.sub(r"<([\d?, ]*)>", r"Tensor[(\1), float32]", text)


def typed(text, **options):
    return rt.infer_types(rt.parse(spelled(text)), **options)["main"]


def type_(text):
    return main_of(spelled(f"{LIST}def @main(%x: {text}) {{ %x }}")).params[0].type_annotation


def mistakes(text, **options):
    with pytest.raises(rt.TypeCheckError) as caught:
        typed(text, **options)
    return [problem.message for problem in caught.value.problems]


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("fn (%a: <2, ?>, %b: <?, 3>) { if (True) { %a } else { %b } }", "<?, ?>"),
        ("fn (%a: <?>) -> <2> { %a }", "<?>"),
        ("fn (%x: <2>) { let %f = fn (%a) { add(%a, %a) }; %f(%x) }", "<2>"),
        ("fn (%x: <2>) { let %f = fn [A](%a: A) { exp(%a) }; (%f(%x), %f(1)) }", "(<2>, int32)"),
        ("fn (%t) { let %a = %t.1; let %b: (int8, <3>) = %t; %a }", "<3>"),
        ("fn (%x: <2>) { let %r = ref(%x); (ref_write(%r, %x), ref_read(%r)) }", "((), <2>)"),
        ("def @main(%n: int32) { if (True) { 1f } else { add(@main(%n), 2f) } }", "float32"),
        ("def @main(%n: int8) { if (True) { %n } else { @b(%n) } } def @b(%m) { abs(@main(%m)) }", "int8"),
        ("fn (%x: <2>) { let %go = fn (%a: <?>) { if (True) { %a } else { %go(%x) } }; %go(%x) }", "<?>"),
        ("fn (%f: fn (<2>) -> int8, %x: <2>) { call_lowered(%f, (%x,)) }", "int8"),
        (LIST + "def @main(%a: <2>, %b: <?>) { Cons(%a, Cons(%b, Nil)) }", "List[<?>]"),
        (LIST + "def @main(%l: List[(int8, <2>)]) { match? (%l) { Cons((_, %b), _) => %b } }", "<2>"),
        (
            LIST + """def @main() { @map(fn (%x) { cast(%x, dtype="int8") }, Cons(1f, Nil)) }
            def @map[A, B](%f: fn (A) -> B, %l: List[A]) {
              match (%l) { Cons(%h, %t) => Cons(%f(%h), @map(%f, %t)), Nil => Nil }
            }""",
            "List[int8]",
        ),
    ],
)  # fmt: skip
def test_the_type_of_a_program(text, result):
    main = typed(text)
    assert main.ret_type == type_(result)
    assert all(node.checked_type for node in rt.walk(main) if not isinstance(node, rt.Op))


def test_weights_and_arguments_are_inferred_backwards():
    main = typed("fn (%x: <1, 6>, %w, %b) { nn.bias_add(nn.dense(%x, negative(%w), units=4), %b) }")
    assert [param.type_annotation for param in main.params[1:]] == [type_("<4, 6>"), type_("<4>")]


def test_a_branch_is_widened_and_a_parameter_is_not():
    main = typed("fn (%a: <2>, %b: <?>) { if (True) { add(%a, %a) } else { %b } }")
    assert main.body.true_branch.checked_type == type_("<?>")
    assert main.params[0].type_annotation == type_("<2>")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fn (%x: <2>) { let %f = fn (%a) { %a }; (%f(%x), %f(1)) }", "%f: argument 1 must be Tensor"),
        ("fn (%x) { %x(%x) }", "cannot take itself"),
        ("fn (%x: int8) { %x(1) }", "not a function"),
        ("fn (%x: <2>) { let %y: <3> = %x; add(%y, %x) }", "%y is declared as"),
        ("fn (%x: <2>) -> <3> { %x }", "must return"),
        ("fn (%x: <2>) { if (%x) { 1 } else { 2 } }", "scalar bool"),
        ("fn () { if (True) { 1 } else { 2f } }", "give int32 and float32"),
        ("fn () { (1, 2).2 }", "has no field 2"),
        ("fn () { ref_write(ref(1), 1f) }", "holds int32"),
        ("fn [A](%x: A) { add(%x, %x) }", "not the type parameter A"),
        ("fn (%x) { let %y: <3> = add(%x, 1f); let %z: <2> = %x; %y }", "but it is used as"),
        ("fn (%x: <2>) { split(%x, indices_or_sections=2000000000) }", "within the limit"),
        (LIST + "def @main() { Cons(1, Cons(2f, Nil)) }", "must be List[int32], not List[float32]"),
        (LIST + "def @main() { match (1) { Nil => 0 } }", "the match is on int32"),
        (
            LIST + "def @main(%l: List[int8]) { match (%l) { Cons(_, Nil) => 1, Nil => 0 } }",
            "Cons(_, Cons(_, _))",
        ),
        (
            LIST + "def @main(%l: List[int8]) { match ((%l, %l)) { (Nil, _) => 1, (_, Nil) => 0 } }",
            "covers (Cons",
        ),
    ],
)
def test_one_mistake_is_reported_once(text, message):
    (found,) = mistakes(text)
    assert message in found
    assert [problem.message for problem in rt.check(rt.parse(spelled(text)))] == [found]


def test_independent_mistakes_are_all_reported_and_what_follows_from_them_is_not():
    text = (
        "fn (%x: <2>, %y: <3>) -> int8 {\n  %0 = add(%x, %y);\n  (exp(%0).4, divide(%y, %x), sum(%x, %x)).0 }"
    )
    with pytest.raises(rt.TypeCheckError) as caught:
        rt.infer_types(rt.parse(spelled(text), name="a.relay"))
    problems = caught.value.problems
    assert [problem.node.op_name for problem in problems] == ["add", "divide", "sum"]
    assert str(caught.value).splitlines()[:4] == [
        "a.relay:2:8: add: the shapes (2) and (3) do not broadcast",
        "    %0 = add(%x, %y);",
        "         ^",
        "  given Tensor[(2), float32], Tensor[(3), float32]",
    ]
    assert (
        len(pickle.loads(pickle.dumps(caught.value)).problems) == len(rt.check(rt.parse(spelled(text)))) == 3
    )


@pytest.mark.parametrize(
    "call",
    [
        "npu.thing(%x)",
        "meta[relay.Constant][0]",
        "nn.softmax(%x, meta[relay.attrs.SoftmaxAttrs][0])",
        "reshape(%x, newshape=meta[Array][0])",
        "call_lowered(@compiled, (%x,))",
        "nn.pad(%x, pad_width=[[1, 1]], pad_value=1f)",
    ],
)
def test_where_no_rule_applies_the_recorded_type_is_used(call):
    assert typed(f"fn (%x: <2>) {{ sum({call} /* ty=<4, 5> */, axis=[0]) }}").ret_type == type_("<5>")
    main = typed(f"fn (%x: <2>) {{ (exp({call}), exp(%x)) }}")
    assert [field.checked_type for field in main.body.fields] == [None, type_("<2>")]
    assert len(mistakes(f"fn (%x: <2>) {{ (exp({call}), add(%x, 1)) }}")) == 1


def test_an_absent_weight_is_not_guessed():
    main = typed("fn (%x: <1, 6>) { nn.dense(%x, meta[relay.Constant][0], units=4) }")
    assert (main.ret_type, main.body.args[1].checked_type) == (type_("<1, 4>"), None)


def test_the_forms_of_older_releases_need_a_recorded_type():
    for call in ("nn.batch_matmul(%x, %x)", "nn.pad(%x, pad_width=[[0, 0], [0, 0], [0, -1]])"):
        assert typed(f"fn (%x: <1, 2, 3>) {{ {call} /* ty=<1, 2, 2> */ }}").ret_type == type_("<1, 2, 2>")
        assert mistakes(f"fn (%x: <1, 2, 3>) {{ {call} }}")


def test_storage_from_an_older_release_is_a_note_even_without_types():
    call = 'memory.alloc_storage(%n, 64i64, virtual_device="cuda:0")'
    module = rt.parse(f'fn (%n <virtual_device="cpu:0">: int64, virtual_device="cuda:0") {{ {call} }}')
    assert [found.severity for found in (*rt.check(module), *rt.check_devices(module))] == ["note"]


def test_a_constant_of_a_custom_dtype_is_not_held_to_the_name_in_an_annotation():
    x = rt.Var("x", rt.TensorType((1,), "custom[posit]16"))
    assert not inference(op.add(x, rt.Constant(rt.Tensor("custom[150]16", (1,), b"ab")))).problems


def test_an_untrue_comment_is_one_note_and_is_replaced():
    text = "fn (%x: <2>) { abs(exp(%x) /* ty=<3> */) /* ty=<3> */ }"
    assert [(found.severity, found.node.op_name) for found in rt.check(rt.parse(spelled(text)))] == [
        ("note", "exp")
    ]
    assert typed(text).body.checked_type == type_("<2>")


def test_inputs_reach_through_lets_and_functions():
    text = """def @main(%x: <1, 4>, %w: <3, 4>) -> (<1, 3>, <7>) {
      %0 = fn (%p: <1, 4>, %q: <3, 4>, Primitive=1) -> <1, 3> { nn.dense(%p, %q, units=3) };
      let %y: <1, 3> = %0(%x, %w);
      (@part(%y), npu.thing(%w) /* ty=<7> */)
    }
    def @part(%z: <1, 3>) -> <1, 3> { exp(%z) /* ty=<1, 3> */ }"""
    assert typed(text, inputs={"x": (8, 4)}).ret_type == type_("(<8, 3>, <7>)")
    assert typed(text.replace("exp", "npu.exp"), inputs={"x": (8, 4)}).ret_type is None
    assert "reshape" in mistakes("fn (%x: <1, 4>) { reshape(%x, newshape=[2, 2]) }", inputs={"x": (8, 4)})[0]


def test_inputs_keep_the_unknown_sizes_of_a_loop():
    loop = "fn (%a: <?, 4>) -> <?, 4> { if (True) { %a } else { %go(concatenate((%a, %x))) } }"
    assert typed(f"fn (%x: <1, 4>) {{ let %go = {loop}; %go(%x) }}", inputs={"x": (8, 4)}).ret_type == type_(
        "<?, 4>"
    )


@pytest.mark.parametrize("inputs", [{"xx": (1,)}, {"x": 3}, {"x": ("a",)}, {"x": (-1,)}, {"t": (1,)}, [1]])
def test_bad_inputs(inputs):
    with pytest.raises(rt.RelayTextError) as caught:
        typed("fn (%x: <1>, %t: ()) { %x }", inputs=inputs)
    assert not isinstance(caught.value, rt.TypeCheckError)


def test_named_sizes():
    def named():
        shape = main_of(fixture_text("tvm/type-symbolic-size.relay")).params[0].type_annotation.shape
        return next(size for size in shape if isinstance(size, rt.Opaque))

    n, namesake = named(), named()
    x, y, four = (rt.Var("x", rt.TensorType((size,))) for size in (n, namesake, 4))
    assert rt.infer_types(rt.If(rt.const(True), x, four)).checked_type == type_("<4>")
    for wrong in (op.add(x, y), op.add(x, four), rt.If(rt.const(True), x, y)):
        with pytest.raises(rt.TypeCheckError):
            rt.infer_types(wrong)
    longer = op.nn.pad(x, 0, pad_width=[[1, 1]])
    function = rt.infer_types(rt.Function([x], longer))
    assert function.ret_type.shape[0].type_key == "tir.Add"
    assert_reads_back(function)
    assert rt.infer_types(op.add(op.nn.pad(longer, 0, pad_width=[[-2, 0]]), x)).checked_type.shape == (n,)


def test_the_width_of_a_size_is_kept_and_never_disagrees():
    main = typed(
        "fn (%x: Tensor[(5i64), int8], %y: Tensor[(5), int8]) { if (True) { add(%x, %y) } else { %y } }"
    )
    assert main.ret_type.shape[0].dtype == "int64"


@pytest.mark.parametrize("path", sorted(CORPUS.glob("networks/*.relay")), ids=lambda path: path.stem)
def test_a_network_is_typed_as_tvm_typed_it(path):
    module = rt.load(path)
    result = rt.infer_types(module)
    for old, new in zip(rt.walk(module), rt.walk(result), strict=True):
        assert old.checked_type in (None, new.checked_type)
        assert (old.span, old.location) == (new.span, new.location)
    assert result["main"].ret_type
    assert rt.print(rt.infer_types(result)) == rt.print(result)


@settings(max_examples=40)
@given(strategies.modules(well_typed=True))
def test_one_node_gets_the_type_that_the_whole_gives_it(module):
    module = rt.infer_types(module)
    typer = NodeSolver(module)
    for node in inference(module).order:
        assert typer.type_for(node.replace(checked_type=None)) == node.checked_type is not None


@settings(max_examples=60)
@given(strategies.modules())
def test_any_module_is_typed_or_refused(module):
    problems = inference(module).problems
    if problems:
        with pytest.raises(rt.TypeCheckError):
            rt.infer_types(module)
    else:
        assert len(list(rt.walk(rt.infer_types(module)))) == len(list(rt.walk(module)))


@pytest.mark.parametrize("known_first", [True, False])
def test_a_long_chain_does_not_recurse(known_first):
    body = last = rt.Var("v")
    for _ in range(5000):
        before = rt.Var("v")
        body, last = rt.Let(last, op.add(before, before), body), before
    whole = (
        rt.Let(last, rt.const(1), body) if known_first else rt.Call(rt.Function([last], body), [rt.const(1)])
    )
    assert rt.infer_types(whole).checked_type == type_("int32")


@pytest.mark.parametrize("start", [rt.const(1), rt.Var("x")])
@pytest.mark.parametrize("width", [1, 2])
def test_a_type_that_outgrows_the_limits_is_an_error(start, width):
    value = start
    for _ in range(2000):
        value = rt.Tuple([value] * width)
    with pytest.raises(rt.TypeCheckError, match="more than"):
        rt.infer_types(rt.Call(rt.Function([start], value), [rt.const(1)]) if rt.free_vars(value) else value)


def test_the_command(command, tmp_path):
    path = tmp_path / "a.relay"
    path.write_text(spelled("def @main(%x: <1, 4>) { sum(%x, axis=[1]) }"))
    assert spelled("-> <?>") in command("infer", path, "--input", "x=?,4")[1]
    status, out, error = command("infer", path, "--input", "x=4")
    assert (status, out) == (1, "")
    assert error.startswith(f"{path}:1:")
    assert command("infer", path, "--input", "y=4")[0] == 2


@pytest.mark.parametrize(
    "callee",
    [
        "fn (%a: Tensor[(2), int8]) { (%a,) }",
        "fn (%a: Tensor[(2), int8]) { ref(%a) }",
        "fn (%a: Tensor[(?), int8]) { %a }",
        "fn [A](%a: A) { (%a, %a) }",
    ],
)
@pytest.mark.parametrize("body", ["@f(%x)", "let %g = @f; %g(%x)"])
def test_a_new_module_drops_the_types_that_a_new_callee_contradicts(callee, body):
    text = f"def @f(%a: Tensor[(2), int8]) {{ %a }} def @main(%x: Tensor[(2), int8]) {{ {body} }}"
    typed = rt.infer_types(rt.parse(text))
    assert rt.Module(dict(typed.functions))["main"] is typed["main"]
    changed = rt.Module({"main": typed["main"], "f": rt.infer_types(rt.parse(callee))["main"]})
    assert not any(node.checked_type for node in rt.walk(changed["main"]) if isinstance(node, rt.GlobalVar))
    assert changed["main"].body.checked_type is None


@pytest.mark.parametrize(
    "call",
    [
        "call_lowered(@kernel, (%x,))",
        "vm.invoke_tvm_op(@kernel, (%x,), (%out,))",
        "fn (%a: Tensor[(2, 3), int8], Extern=1) { abs(%a) }(%x)",
    ],
)
def test_a_compiled_function_takes_no_other_shape(call):
    module = rt.parse(f"def @main(%x: Tensor[(2, 3), int8], %out: Tensor[(2, 3), int8], %y) {{ {call} }}")
    with pytest.raises(
        rt.TypeCheckError, match=r"was built for Tensor\[\(2, 3\), int8\], not Tensor\[\(5, 3"
    ):
        rt.infer_types(module, inputs={"x": (5, 3)})
    assert rt.infer_types(module, inputs={"y": (4,)})["main"].params[2].checked_type.shape == (4,)


def test_a_let_with_another_value_shows_no_type_of_the_old_one():
    text = "fn (%x: int8) { let %a /* ty=int8 */ = %x; let %b /* ty=int8 */ = abs(%a) /* ty=int8 */; %b }"
    let = rt.parse(text)["main"].body
    assert let.replace(value=rt.const(1, "int8")).body is let.body
    changed = let.replace(value=rt.const(1.5))
    assert [node for node in rt.walk(changed) if node.checked_type] == []
    assert rt.evaluate(changed) == 1.5

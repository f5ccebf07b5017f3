import json
import tracemalloc

import numpy
import pytest
from support import every_text

import relaytext as rt
from relaytext import Call, Constant, Function, Let, MetaRef, Module, Op, Var

LIST = "type L[A] { C(A, L[A]), N, }\n"


def main(body, params="%x, %y"):
    return f"def @main({params}) {{\n{body}\n}}\n"


def changes(a, b, **options):
    return rt.diff(*(rt.parse(side) if isinstance(side, str) else side for side in (a, b)), **options)


def messages(a, b, **options):
    return [change.message for change in changes(a, b, **options)]


def call(name, *args, **attrs):
    return Call(Op(name), args, attrs)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("exp(%x)", "log(%x)", "exp -> log"),
        ("exp(%x)", "exp(%y)", "exp argument 1: %x -> %y"),
        ("exp(%x)", "add(%x, %y)", "exp -> add, + argument 2: %y"),
        ("%x", "exp(%x)", "+ exp(%x), 1 use"),
        ("log(exp(%x))", "log(%x)", "- exp(%x), 1 use"),
        ("add(exp(%x), %x)", "%0 = abs(%x); add(exp(%0), %0)", "+ abs(%x), 2 uses"),
        ("exp(%x)", "exp(abs(%y))", "+ abs(%y), 1 use, in place of %x"),
        ("exp(log(%x))", "exp(sqrt(abs(%x)))", "log(%x) -> sqrt(abs(%x))"),
        (
            "subtract(exp(%x), log(%x))",
            "subtract(log(%x), exp(%x))",
            "subtract argument 1 and argument 2 swapped",
        ),
        ("(%x, %y)", "(%x, exp(%y), %y)", "+ exp(%y), 1 use, as tuple field 1"),
        ("%x.0", "%x.1", "field .0 -> .1"),
        ("add(%x, 1)", "add(%x, 1f)", "constant 1 -> 1f (add argument 2)"),
        ("add(%x, 0f)", "add(%x, -0f)", "constant 0f -> -0f (add argument 2)"),
        (
            "nn.leaky_relu(%x, alpha=0.125f)",
            "nn.leaky_relu(%x)",
            "nn.leaky_relu alpha 0.125 -> 0.25 (the default)",
        ),
        ("nn.softmax(%x)", "nn.softmax(%x, axis=1)", "nn.softmax axis -1 (the default) -> 1"),
        ("mine(%x, a=1)", 'mine(%x, b="c")', 'mine - a=1, + b="c"'),
        ("%0 = exp(%x); add(%0, %0)", "add(exp(%x), exp(%x))", "exp(%x) is computed again instead of shared"),
        ("add(exp(%x), exp(%x))", "%0 = exp(%x); add(%0, %0)", "exp(%x) is now shared"),
        ("add(exp(%x), %y)", "let %a = exp(%x); add(%a, %y)", "+ let %a = exp(...), 1 use"),
        (
            "%0 = (); let %a: () = %0; %0",
            "%0 = (let %b = (); %b); let %a: () = %0; %0",
            "+ let %b = tuple, 2 uses",
        ),
        ("let %a = log(%y); exp(%x)", "exp(%x)", "- let %a = log(%y)"),
        (
            "let %a = exp(%x); let %b = log(%y); add(%a, %b)",
            "let %b = log(%y); let %a = exp(%x); add(%a, %b)",
            "let %a moved, now after let %b",
        ),
        (
            "let %a = exp(%x); if (%y) { %a } else { %x }",
            "if (%y) { let %a = exp(%x); %a } else { %x }",
            "let %a moved, now in if branch",
        ),
        (
            "let %a = exp(%x); let %b = log(%x); if (%y) { %a } else { let %c = abs(%x); (%b, %c) }",
            "let %a = exp(%x); if (%y) { %a } else { let %b = log(%x); let %c = abs(%x); (%b, %c) }",
            "let %b moved to another block",
        ),
        ("let %f = fn (%n) { %f(%n) }; %f", "let %f = fn (%n) { %f(exp(%n)) }; %f", "+ exp(%n), 1 use"),
        ("if (%x) { %x } else { %y }", "if (%x) { %y } else { %x }", "if branch and else branch swapped"),
        ("match (%x) { C(%a, _) => %a }", "match (%x) { C(%a, %b) => %a }", "clause C(%a, _) -> C(%a, %b)"),
        ("match (%x) { N => %x }", "match? (%x) { N => %x }", "match no longer has to be complete"),
        (
            "match (%x) { N => %x }",
            "match (%x) { N => %x, _ => %y }",
            "+ clause _ => %y, 1 use, as match clause 2",
        ),
    ],
)
def test_an_edit_of_a_body_is_one_change(old, new, message):
    assert messages(LIST + main(old), LIST + main(new)) == [message]
    assert len(changes(LIST + main(new), LIST + main(old))) == 1


def on(target):
    return f'%x {{virtual_device=VirtualDevice(device_type=2, virtual_device_id=0, target="{target}")}}'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%x", "%w: int8, %x", "+ parameter %w: int8"),
        ("%x, %y", "%x", "- parameter %y"),
        ("%x, %y, %z", "%y, %z, %x", "parameter %x moved, now after %z"),
        ("%x: int8", "%x: int32", "%x type int8 -> int32"),
        ("%x: int8", "%x", "%x type int8 -> not given"),
        ('%x, virtual_device="cpu:0"', '%x, virtual_device="cuda:0"', "result device cpu:0 -> cuda:0"),
        ("%x", "%x, Primitive=1", "+ Primitive=1"),
        (on("cuda -arch=sm_80"), on("cuda -arch=sm_90"), "%x device cuda:0, target arch sm_80 -> sm_90"),
    ],
)
def test_an_edit_of_a_signature_is_one_change(old, new, message):
    assert messages(main("exp(%x)", old), main("exp(%x)", new)) == [message]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("#[attrs(level=1)]", "#[attrs(level=2)]", "module attribute level 1 -> 2"),
        ("", "def @f(%x) { exp(%x) }", "+ function of 1 parameter and 1 call"),
        (
            "def @f(%x) { @f(%x) } def @h() { @f(1) }",
            "def @g(%x) { @g(%x) } def @h() { @g(1) }",
            "renamed to @g",
        ),
        (LIST, "", "- type L[A] { C(A, L[A]), N }"),
        (LIST, "type L[B] { C(B, L[B]), N, M(int8), }", "type L + M(int8)"),
        (LIST, "type L[A] { C(int8, L[A]), N, }", "type L C(A, L[A]) -> C(int8, L[A])"),
        (LIST, "type L[A] { N, C(A, L[A]), }", "type L constructors reordered: C, N -> N, C"),
        ("def @f[A](%x: A) { %x }", "def @f[B, A](%x: A) { %x }", "type parameters [A] -> [B, A]"),
    ],
)
def test_an_edit_of_a_module_is_one_change(old, new, message):
    assert messages(f"{old}\n{main('%x')}", f"{new}\n{main('%x')}") == [message]


def test_a_change_names_its_function_both_lines_and_its_span():
    old, new = main("exp(%x)"), main("\n\nlog(%x) /* span=/head/Log:0:0 */")
    assert str(changes(old, new)) == "@main, line 2 -> 4 [/head/Log]: exp -> log"


def test_a_node_without_a_line_is_found_by_its_number():
    x = Var("x")
    old, new = (call("f", call("f", call("f", x), k=k)) for k in (1, 2))
    assert str(changes(old, new)) == "f 2 of 3: f k 1 -> 2"


def test_names_and_spelling_do_not_show_beside_a_change():
    old = main("%7 = nn.softmax(%x, axis=-1); let %a = %7 + %y; exp(%a)")
    new = main("let %b = add(nn.softmax(%y), %x); log(%b)", "%y, %x")
    assert messages(old, new) == ["exp -> log"]


def test_a_device_that_many_nodes_use_is_one_change():
    text = main('on_device(exp(%x), virtual_device="GPU")', '%x {virtual_device="GPU"}, virtual_device="GPU"')
    (change,) = changes(text.replace("GPU", "cuda:0"), text.replace("GPU", "cuda:1"))
    assert change.message.startswith("device cuda:0 -> cuda:1, in 3 places: %x, on_device virtual_device")
    assert [place.new.line for place in (change.place, *change.also)] == [1, 2, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ([1, 2, numpy.nan], [1, 0.5, numpy.nan], "float32[3], 1 of 3 values differs, [1] 2.0 -> 0.5"),
        (
            [[0, 0], [0, 0]],
            [[0, 1], [-3, 0]],
            "float32[2, 2], 2 of 4 values differ by up to 3, [0, 1] 0.0 -> 1.0",
        ),
        ([0.0], [-0.0], "float32[1], 1 of 1 value differs, [0] 0.0 -> -0.0"),
        ([0], [0, 0], "float32[1] -> float32[2]"),
        ([0] * 20_000, [0] * 19_999 + [1], "float32[20000], 1 of 20,000 values differs, [19999] 0.0 -> 1.0"),
    ],
)
def test_weights_are_compared_by_value(old, new, message):
    x = Var("x")
    a, b = (call("add", x, rt.const(values, "float32")) for values in (old, new))
    assert messages(a, b) == [f"constant {message} (add argument 2)"]


def test_a_weight_that_changed_under_a_new_operator_is_mentioned():
    old, new = rt.const([0] * 20_000, "int8"), rt.const([1] * 20_000, "int8")
    (message,) = messages(call("exp", old), call("exp", call("abs", new)))
    assert message.endswith("in place of constant int8[20000]")


def absent(index, size=4):
    return f"meta[relay.Constant][{index}] /* ty=Tensor[({size}), float32] */"


def test_absent_constants_are_counted():
    text = main(f"add(add(%x, {absent(0)}), {absent(1)})")
    found = changes(text, text)
    assert (len(found), found.uncompared) == (0, 2)
    assert str(found) == "(2 constants not compared: the data is absent)"


def test_renumbered_metadata_does_not_show_beside_a_change():
    old = main(f"split(add(%x, {absent(0)}), indices_or_sections=meta[runtime.BoxInt][0])")
    new = main(f"split(add(f(%x, {absent(0)}), {absent(1)}), indices_or_sections=meta[runtime.BoxInt][1])")
    assert messages(old, new) == ["+ f(%x, meta[relay.Constant][0]), 1 use"]


def test_renumbering_alone_is_one_change():
    (change,) = changes(*(main(f"({absent(i)}, {absent(i + 1)})") for i in (0, 5)))
    assert change.message.startswith("only the numbering of absent metadata differs")


def test_the_type_and_the_sharing_of_absent_constants_show():
    old = main(f"exp(({absent(0)}, {absent(1)}))")
    assert [c.kind for c in changes(old, main(f"log(({absent(0)}, {absent(0)}))"))] == ["changed", "sharing"]
    resized, _ = messages(old, main(f"log(({absent(0)}, {absent(1, size=8)}))"))
    assert resized.startswith("absent constant Tensor[(4), float32] -> Tensor[(8), float32]")


def test_free_variables_count_unless_they_are_mapped():
    a, b = call("exp", Var("x")), call("exp", Var("x"))
    assert "another free variable" in str(changes(a, b))
    assert not changes(a, b, map_free_vars=True)


def test_whatever_is_unequal_has_a_change():
    x, y, one = Var("x"), Var("y"), rt.const(1)
    for a, b in [
        (Let(x, one, Let(x, one, x)), Let(x, one, Let(y, one, x))),
        (one, Module.from_expr(one)),
        (rt.PrimFunc("primfn() {\n a\n}"), rt.PrimFunc("primfn() {\n b\n}")),
        (call("f", k=Function([x], call("exp", x))), call("f", k=Function([x], call("log", x)))),
        (Constant(MetaRef("relay.Constant", 0)), one),
    ]:
        assert len(changes(a, b)) == 1


def test_a_failed_assertion_carries_the_report():
    old, new = rt.parse(main("exp(%x)")), rt.parse(main("log(%x)"))
    rt.assert_structural_equal(old, rt.parse(main("exp(%a)", "%a, %b")))
    with pytest.raises(AssertionError) as caught:
        rt.assert_structural_equal(old, new)
    assert str(caught.value) == "not structurally equal, 1 change:\n@main, line 2: exp -> log"
    with pytest.raises(ValueError, match=r"Tensor\[\(1\), float32\] -> Tensor\[\(2\), float32\]"):
        rt.assert_structural_equal(rt.TensorType([1]), rt.TensorType([2]))


def test_control_characters_do_not_reach_the_terminal():
    evil, x = "a\x1b[2J\nb", Var("x")
    old = Module({evil: Function([x], call("f", x))})
    new = Module({evil: Function([x], Call(Op(evil), [x], {evil: evil}, span=rt.Span(evil)))})
    assert str(changes(old, new)).isprintable()


def chain(steps, lets):
    x = value = Var("x")
    bindings = []
    for name in steps:
        value = call(name, value) if name == "erf" else call(name, value, x)
        if lets:
            bindings.append((Var("v"), value))
            value = bindings[-1][0]
    for var, bound in reversed(bindings):
        value = Let(var, bound, value)
    return Function([x], value)


@pytest.mark.parametrize("lets", [False, True])
def test_edits_of_a_long_and_repetitive_chain_stay_apart(lets):
    adds = ["add"] * 1000
    old = chain(adds * 4, lets)
    replaced = chain([*adds, "subtract", *adds[1:], "subtract", *adds[1:], "subtract", *adds[1:]], lets)
    assert messages(old, replaced) == ["add -> subtract"] * 3
    inserted = chain([*adds, "erf", *adds, "erf", *adds, "erf", *adds], lets)
    assert [change.kind for change in changes(old, inserted)] == ["added"] * 3
    assert messages(old, chain(["subtract"] * 4000, lets)) == ["add -> subtract"] * 4000


def test_deep_nesting_does_not_recurse():
    def nest(name):
        x = Var("x")
        value = call(name, x)
        for _ in range(2000):
            value = rt.If(x, Function([Var("y")], value), x)
        return Function([x], value)

    assert messages(nest("exp"), nest("log")) == ["exp -> log"]


def test_a_removed_layer_takes_its_weight_along():
    def layers(numbers):
        value = x = Var("x")
        weights = [Var(f"w{number}") for number in numbers]
        for weight in weights:
            value = call("nn.relu", call("nn.dense", value, weight))
        return Function([x, *weights], value)

    (message,) = messages(layers(range(9)), layers([0, 1, 2, 3, 5, 6, 7, 8]))
    assert message.startswith("- ")
    assert "with parameter %w4" in message


@every_text
def test_a_text_differs_from_its_canonical_form_in_nothing_but_an_edit(path):
    old = rt.load(path)
    new = rt.parse(rt.print(old, style="canonical"))
    assert not changes(old, new)
    calls = [node for node in rt.walk(new) if isinstance(node, Call) and isinstance(node.op, Op)]
    for chosen in calls[:: len(calls) // 3 + 1]:
        edited = rt.rewrite(new, lambda node, chosen=chosen: call("mine", node) if node is chosen else node)
        (message,) = messages(old, edited)
        assert message.startswith("+ mine(")


def test_the_recorded_types_of_absent_values_count():
    assert messages(main(absent(0)), main(absent(0, size=8))) == [
        "absent constant Tensor[(4), float32] -> Tensor[(8), float32] (the result)"
    ]
    old, new = (main(f"mine(%x, k=meta[Thing][0]) /* ty={dtype} */") for dtype in ("int8", "int16"))
    assert messages(old, new) == ["mine with absent attributes gives int8 -> int16"]


def test_free_variables_of_the_same_names_are_matched_by_name():
    old, new = (f"free_var %u; free_var %v; {body}" for body in ("%u / %v", "%v / %u"))
    assert messages(old, new) == ["divide argument 1 and argument 2 swapped"]
    assert not changes(old, new, map_free_vars=True)


def with_sizes(*indexes):
    """A function whose parameters have the symbolic sizes of these indexes, all of them called n."""
    size = {"type_key": "tir.SizeVar", "attrs": {"dtype": "int32", "name": "3", "span": "0"}}
    root = {"type_key": "Map", "keys": ["tir.SizeVar"], "data": [2]}
    name = {"type_key": "runtime.String", "repr_str": "n"}
    nodes = [{"type_key": ""}, root, {"type_key": "Array", "data": [4, 5]}, name, size, size]
    table = {"root": 1, "nodes": nodes, "b64ndarrays": [], "attrs": {"tvm_version": "0.19.0"}}
    params = [f"%p{k}: Tensor[(meta[tir.SizeVar][{index}]), int8]" for k, index in enumerate(indexes)]
    return f"{main('exp(%p0)', ', '.join(params))}#[metadata]\n{json.dumps(table)}"


def test_symbolic_sizes_correspond_one_to_one():
    shared, apart = with_sizes(0, 0), with_sizes(0, 1)
    assert not changes(apart, with_sizes(1, 0))
    assert messages(shared, apart) == ["%p1 no longer shares a symbolic size with %p0"]
    assert messages(apart, shared.replace("exp", "log")) == [
        "%p1 now shares a symbolic size with %p0",
        "exp -> log",
    ]


def test_many_type_parameters_are_not_copied_for_each_inner_function():
    def generic(name):
        outer = [rt.TypeVar(f"T{k}") for k in range(1000)]
        inner = [Function([Var("p", each)], rt.Tuple([]), None, [rt.TypeVar("U")]) for each in outer]
        return Function([], call(name, *inner), None, outer)

    old, new = generic("exp"), generic("log")
    tracemalloc.start()
    found = messages(old, new)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == ["exp -> log"]
    assert peak < 20_000_000  # a copy for each takes over 50 MB


def test_a_long_report_begins_with_a_count_by_kind_and_operator():
    def layers(line):
        return rt.parse(f"fn (%x) {{ ({', '.join(line.format(n) for n in range(11))}) }}")

    changes = rt.diff(layers("clip(tag(%x, n={}), a_min=0f)"), layers("clip(abs(tag(%x, n={})), a_min=1f)"))
    head, *counts = str(changes).split("\n\n")[0].splitlines()
    assert head == "22 changes:"
    assert sorted(line.split() for line in counts) == [
        ["11", "added", "abs", "11"],
        ["11", "changed", "clip", "11"],
    ]

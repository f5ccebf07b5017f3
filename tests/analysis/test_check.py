import pytest

import relaytext as rt


def found(text):
    return [(p.severity, p.location.line, p.message) for p in rt.check(rt.parse(text))]


@pytest.mark.parametrize(
    ("text", "severity", "line", "words"),
    [
        ("def @main(%x) {\n nn.rellu(%x) }", "note", 2, "did you mean nn.relu?"),
        ("def @main(%x) {\n nn.softmax(%x, axsi=1) }", "note", 2, "axsi in TVM 0.19; did you mean axis?"),
        ("def @main(%x) {\n add(%x) }", "error", 2, "add takes 2 arguments, not 1"),
        ("def @main(%x) {\n @mian(%x) }", "error", 2, "@mian is not defined; did you mean @main?"),
        ("fn (%x) {\n @elsewhere(%x) }", "note", 2, "@elsewhere is not defined"),
        ("def @main(%x) {\n call_lowered(@fused, (%x,)) }", "note", 2, "@fused is not defined"),
        ("def @main(%x) {\n @main(%x, %x) }", "error", 2, "@main takes 1 argument, not 2"),
        ("def @main(%f: fn () -> int8) {\n %f(1) }", "error", 2, "%f takes 0 arguments, not 1"),
        ("type T { Leaf(int8) }\ndef @main(%x) { Laef(%x) }", "error", 2, "did you mean Leaf?"),
        ("type T { Leaf(int8) }\ndef @main(%x) { Leaf(%x, %x) }", "error", 2, "Leaf takes 1 argument"),
        ("type T { Leaf(int8) }\ndef @main(%x) { match (%x) { Leaf(_, _) => 1 } }", "error", 2, "not 2"),
        ("def @f(%x) { %x }\ndef @g(%x-malformed-ir) { %x }", "error", 2, "%x is bound a second time"),
        ("def @main(%x) {\n %0 = exp(%x); %x }", "error", 2, "%0 is never used"),
        ("def @main() {\n free_var %y; exp(%y) }", "error", 2, "%y is not bound"),
        ("def @main() {\n add(meta[relay.Constant][0], meta[relay.Constant][1]) }", "note", 2, "metadata"),
        ("def @main(\n%x {virtual_device=meta[VirtualDevice][3]}) { %x }", "note", 2, "[3] is not known"),
        ("def @main(%x) {\n on_device(%x, device_type=1) }", "note", 2, "before 2022"),
        ("def @main(%x) {\n on_device(%x, virtual_device=1) }", "error", 2, "needs a device"),
    ],
)
def test_a_problem_is_found_once_and_located(text, severity, line, words):
    ((got_severity, got_line, message),) = found(text)
    assert (got_severity, got_line) == (severity, line)
    assert words in message


def test_an_operator_of_another_release_is_only_noted():
    problems = found("def @main(%x) { nn.pad(%x, pad_value=0f, pad_width=[[1, 1]]) }")
    assert [severity for severity, *_ in problems] == ["note", "note"]


def test_recursion_sharing_and_patterns_are_fine():
    text = """
    type List { Cons(int32, List), Nil }
    def @main(%l, %k) {
      %0 = exp(%k);
      let %sum = fn (%m) { match (%m) { Cons(%h, %t) => add(%h, %sum(%t)), Nil => %0 } };
      add(%sum(%l), %0)
    }"""
    assert found(text) == []


def test_a_shared_node_must_be_in_scope_at_every_use():
    x, y = rt.Var("x"), rt.Var("y")
    shared = rt.Call(rt.Op("exp"), [y])
    inside = rt.Let(y, x, shared)
    for fields in ([inside, shared], [shared, inside]):
        (problem,) = rt.check(rt.Module({"main": rt.Function([x], rt.Tuple(fields))}))
        assert str(problem) == "%y is used outside its scope"
        assert problem.node is shared


def test_a_let_value_that_is_no_function_cannot_use_its_variable():
    y = rt.Var("y")
    (problem,) = rt.check(rt.Module.from_expr(rt.Let(y, rt.Call(rt.Op("exp"), [y]), y)))
    assert "outside its scope" in problem.message


def test_a_long_chain_does_not_recurse():
    lets = "".join(f"let %v{i + 1} = add(%v{i}, %v{i // 2});" for i in range(5000))
    assert found(f"def @main(%v0) {{ {lets} %v5000 }}") == []


def test_only_a_module_is_checked():
    with pytest.raises(TypeError, match="from_expr"):
        rt.check(rt.Var("x"))


def test_a_string_in_single_quotes_is_an_error():
    (found,) = rt.check(rt.parse("fn (%x) { cast(%x, dtype='int8') }"))
    assert (found.severity, "double quotes" in found.message) == ("error", True)


def verdicts(text, **options):
    return [(each.severity, each.message) for each in rt.check(rt.parse(text), **options)]


def test_a_data_type_takes_its_number_of_arguments():
    types = "type Flag { Up, Down } type Box[A] { Full(A) } "
    assert verdicts(types + "def @main(%x: (Box[Flag[]], Flag[int8])) { %x }") == [
        ("error", "Flag takes 0 type arguments, not 1")
    ]
    assert verdicts(types + "type Pair { Both(Box[int8, int8]) } def @main() { 1 }") == [
        ("error", "Box takes 1 type argument, not 2")
    ]
    assert verdicts(types + "def @main(%x: Bax[int8]) -> Bax[int8] { %x }") == [
        ("note", "the data type Bax is not defined; did you mean Box?")
    ]


@pytest.mark.parametrize(
    ("body", "captured"),
    [
        ("fn (%a, Primitive=1) { add(%a, %y) }(%x)", "%y"),
        ("fn (%a, Primitive=1) { %y }(%x)", "%y"),
        ("%0 = exp(%y); fn (%a, Primitive=1) { add(%a, %0) }(%0)", "a value computed from %y"),
        ("fn (%a, Primitive=1) { fn (%b, Primitive=1) { add(%a, %b) }(%a) }(%x)", "%a"),
        ("fn (%a, Primitive=1) { let %b = exp(%a); fn (%c) { add(%b, %c) }(%a) }(%y)", None),
        ("%0 = exp(1f); add(fn (%a, Primitive=1) { add(%a, %0) }(%x), %0)", None),
        ("fn (%a) { add(%a, %y) }(%x)", None),
    ],
)
def test_a_primitive_function_captures_nothing(body, captured):
    wanted = [("error", f"a Primitive function can use only its parameters, not {captured}")]
    assert verdicts(f"def @main(%x: float32, %y: float32) {{ {body} }}") == (wanted if captured else [])


@pytest.mark.parametrize("call", ["nn.sofmax(%x)", "nn.softmax(%x, axes=0)", "Swish(%x)"])
def test_strict_makes_an_unknown_name_an_error(call):
    text = f"def @main(%x: Tensor[(3), float32]) {{ {call} }}"
    assert [severity for severity, _ in verdicts(text)] == ["note"]
    assert [severity for severity, _ in verdicts(text, strict=True)] == ["error"]


def test_an_unknown_attribute_does_not_turn_the_rule_off():
    def checked(comment):
        call = f"nn.dense(%x, %w, unit=5) {comment}"
        return verdicts(f"def @main(%x: Tensor[(1, 4), float32], %w: Tensor[(5, 3), float32]) {{ {call} }}")

    for comment, severity in (("", "error"), ("/* ty=Tensor[(1, 5), float32] */", "note")):
        assert [found for found, message in checked(comment) if "has 4 features" in message] == [severity]

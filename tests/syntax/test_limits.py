import copy
import pickle

import pytest
from support import assert_reads_back, refusal

import relaytext as rt

LENGTH = 100_000


def nest(opening, core, closing, depth):
    return opening * depth + core + closing * depth


NESTINGS = {
    "if": lambda n: nest("if (True) { ", "1", " } else { 2 }", n),
    "fn": lambda n: nest("fn () { ", "1", " }", n),
    "let": lambda n: nest("let %a = ", "1", "; %a", n),
    "match": lambda n: nest("match (1) { _ => ", "1", " }", n),
    "tuple-type": lambda n: f"fn (%x: {nest('(', 'int8', ',)', n)}) {{ %x }}",
    "function-type": lambda n: f"fn (%x: {nest('fn (', 'int8', ') -> int8', n)}) {{ %x }}",
    "list": lambda n: f"fn (k={nest('[', '1', ']', n)}) {{ 1 }}",
    "map": lambda n: f"fn (k={nest('{k=', '1', '}', n)}) {{ 1 }}",
    "pattern": lambda n: f"fn (%y) {{ match (%y) {{ {nest('(', '%x', ')', n)} => %x }} }}",
}


@pytest.mark.parametrize("kind", NESTINGS)
def test_deep_nesting_works_everywhere(kind):
    module = rt.parse(NESTINGS[kind](247))
    assert_reads_back(module)
    twins = pickle.loads(pickle.dumps(module)), copy.deepcopy(module), rt.load_json(rt.save_json(module))
    for twin in (*twins, rt.parse(rt.print(module, style="tvm"))):
        assert not rt.diff(twin, module)
    assert not rt.check_devices(rt.lambda_lift(rt.plan_devices(module, rt.CompilationConfig(["c"]))))
    assert not rt.check(module)


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_past_the_limit_is_refused(kind):
    assert "nested more than" in refusal(NESTINGS[kind](5000)).message


@pytest.mark.parametrize(
    ("start", "wrap", "use"),
    [
        (rt.TupleType([]), rt.RefType, lambda _: None),
        (rt.PatternWildcard(), lambda inner: rt.PatternTuple([inner]), lambda _: None),
        (1, lambda inner: [inner], lambda value: rt.Attrs({"k": value})),
        (1, lambda inner: {"k": inner}, rt.Attrs),
        (rt.const(1), lambda inner: rt.Function([], inner), rt.print),
        (rt.TupleType([]), lambda inner: rt.TupleType([inner, inner]), lambda _: None),
    ],
)
def test_what_is_built_in_python_has_the_same_limits(start, wrap, use):
    def build():
        value = start
        for _ in range(5000):
            value = wrap(value)
        use(value)

    with pytest.raises(rt.RelayTextError, match="more than"):
        build()


@pytest.mark.parametrize("line", ["%{1} = f(%{0});", "let %v{1} = f(%v{0});"], ids=["temps", "lets"])
def test_nothing_recurses_on_a_long_chain(line):
    first, last = ("let %v0 = 1;", f"%v{LENGTH}") if "let" in line else ("%0 = 1;", f"%{LENGTH}")
    module = rt.parse(
        "\n".join(["def @main() {", first, *(line.format(i, i + 1) for i in range(LENGTH)), last, "}"])
    )
    twin = pickle.loads(pickle.dumps(module))
    assert rt.print(twin).count("f(") == LENGTH
    assert rt.structural_equal(twin, module)
    assert rt.structural_hash(twin) == rt.structural_hash(module)
    assert len(repr(module) + repr(module["main"].body)) < 200


def test_brackets_are_no_nesting():
    assert rt.print(rt.parse(nest("(", "1", ")", LENGTH))) == "1"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "(" * LENGTH, "cut short"),
        (lambda: "7" * LENGTH, "more than 400 characters"),
        (lambda: "/* " * LENGTH, "never closed"),
        (lambda: "Tensor[" * LENGTH, "expected"),
        (lambda: "f(d=" + "VirtualDevice(" * LENGTH, "more than 1,000,000 characters"),
        (lambda: "(" + "1," * 1_000_000, "more than 1,500,000 tokens"),
        (lambda: "meta[relay.Constant][99999999]", "within the limit"),
        (lambda: "1\n#[metadata]\n" + "[" * LENGTH, "nested too deep"),
    ],
)
def test_extreme_input_is_refused(make, message):
    assert message in refusal(make()).message

import math
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import Phase, find, given, settings
from support import nodes

import relaytext as rt
from relaytext.ir.attrs import Verbatim
from relaytext.ir.ops import REGISTERED_DEFAULTS
from relaytext.op.sizes import Refusal
from relaytext.testing import strategies
from relaytext.testing.strategies.choices import ByteChooser
from relaytext.testing.strategies.drafts import Draft
from relaytext.testing.strategies.recipes import RECIPES


def examples(strategy, count):
    found = []
    settings(max_examples=count, phases=[Phase.generate])(given(strategy)(lambda x: found.append(x)))()
    return found


def parts_of(module):
    """Every node, pattern, type and attribute value."""
    parts = [*rt.walk(module), module.attrs]
    for part in parts:
        if isinstance(part, rt.Expr):
            parts += [getattr(part, key, None) for key in ("type_annotation", "ret_type", "attrs", "span")]
            parts += [clause.lhs for clause in getattr(part, "clauses", ())]
        elif isinstance(part, (rt.Type, rt.Pattern)):
            parts += part._parts()
        elif type(part) in (rt.Attrs, tuple):
            parts += part.values() if isinstance(part, rt.Attrs) else part
    return parts


def devices_of(module):
    found = {getattr(part, "virtual_device", part) for part in parts_of(module) if type(part) is not rt.Attrs}
    return {each for each in found if isinstance(each, rt.VirtualDevice) and not each.is_fully_unconstrained}


def is_shared(module):
    uses = Counter(child for node in rt.walk(module) for child in node.children() if child.children())
    return max(uses.values(), default=0) > 1


def test_every_kind_of_thing_is_reached():
    modules = examples(strategies.modules(), 1200)
    parts = [part for module in modules for part in parts_of(module)]
    bases = (rt.Expr, rt.Type, rt.Pattern)
    public = [getattr(rt, name) for name in rt.__all__]
    wanted = {kind for kind in public if isinstance(kind, type) and issubclass(kind, bases)} - set(bases)
    wanted |= {rt.IntImm, rt.FloatImm, rt.Any, rt.Tensor, rt.Target, rt.VirtualDevice, rt.Opaque, rt.MetaRef}
    assert wanted | {Verbatim, rt.Span, bool, int, float, str, tuple} <= set(map(type, parts))
    assert any(isinstance(part, float) and math.isnan(part) for part in parts)
    assert any(map(is_shared, modules))
    assert any(module.attrs for module in modules)
    for module in modules:
        graph = rt.ir.Graph(module)
        assert not graph.free
        assert not graph.out_of_scope
        assert all(len(binders) == 1 for binders in graph.binders.values())


def operators(*modules):
    return {op.name for module in modules for op in nodes(module, rt.Op)}


def assert_is_sound(module):
    assert all(node.checked_type for node in rt.walk(module) if not isinstance(node, rt.Op))
    assert not rt.check(module)
    assert not rt.check_devices(rt.plan_devices(module, rt.CompilationConfig(["llvm", "cuda"])))


@pytest.fixture(scope="module")
def modules():
    return examples(strategies.modules(well_typed=True), 600)


def test_well_typed_programs_are_varied_and_can_be_planned(modules):
    for module in modules[:200]:
        assert_is_sound(module)
    assert len(operators(*modules)) >= 120
    assert operators(*modules) >= {"add", "nn.dense", "nn.conv2d", "qnn.conv2d", "on_device", "device_copy"}
    assert {rt.Tuple, rt.Let, rt.If, rt.GlobalVar} <= {
        type(node) for module in modules for node in rt.walk(module)
    }
    assert any("?" in str(module["main"].ret_type) for module in modules)
    assert any(rt.free_vars(function) for module in modules for function in nodes(module, rt.Function))
    assert any(len(module.functions) > 2 for module in modules)
    assert any(map(is_shared, modules))


@pytest.mark.parametrize(
    "text",
    [
        "nn.relu(nn.bias_add(nn.conv2d(%x, %w), %b))",
        "nn.batch_norm(nn.conv2d(%x, %w), %gamma, %beta, %mean, %var).0",
        'nn.conv2d(%x, %w, data_layout="NHWC")',
    ],
)
def test_what_passes_look_for_is_common(modules, text):
    pattern = rt.DFPattern(text)
    assert sum(bool(pattern.find(module)) for module in modules) > len(modules) / 50


def test_every_recipe_makes_calls_that_its_rule_accepts():
    for name, recipe in RECIPES.items():
        chooser, accepted = ByteChooser(name.encode()), 0
        for _ in range(30):
            draft = Draft(chooser, name, recipe.data(chooser))
            recipe.propose(draft)
            with suppress(Refusal):
                accepted += bool(draft.finished(len(draft.roles)))
        assert accepted > 3, name


@pytest.mark.parametrize(
    "ops", [[], ["nn.conv2d"], ["where", "on_device"], ["add", "device_copy"], ["qnn.add", "zeros"]], ids=str
)
def test_only_the_chosen_operators_are_used(ops):
    modules = examples(strategies.modules(ops=ops), 40)
    assert operators(*modules) == set(ops)
    for module in modules:
        assert_is_sound(module)


def test_a_registered_operator_can_be_chosen(monkeypatch):
    def infer(args, attrs):
        if args[0].dtype != "int8" or len(args[0].shape) != 4 or args[0].shape[1] % attrs["tile"]:
            raise ValueError("it takes whole tiles of an int8 image")
        return rt.TensorType((attrs["tile"], *args[0].shape), "int8")

    monkeypatch.setattr("relaytext.op.registry._registered", {})
    monkeypatch.setitem(REGISTERED_DEFAULTS, "npu.pack", {})
    rt.register_op("npu.pack", num_inputs=1, attrs={"tile": 24})
    with pytest.raises(ValueError, match="no type rule"):
        strategies.modules(ops=["npu.pack"])
    rt.register_op("npu.pack", num_inputs=1, attrs={"tile": 24}, infer=infer)
    modules = examples(strategies.modules(ops=["npu.pack", "abs"]), 30)
    assert operators(*modules) == {"npu.pack", "abs"}
    for module in modules:
        assert_is_sound(module)


@pytest.mark.parametrize(
    "texts",
    [
        ['nn.relu(nn.bias_add(nn.conv2d(%x, %w, groups=32, data_layout="NHWC"), %b))'],
        ["free_var %w: Tensor[(64, ?, 7, 7), float16]; nn.conv2d(%x, %w)"],
        ["nn.conv2d(%x, %a) + nn.conv2d(%y, %b)"],
        ["%x * %x + 1f", "1f"],
        ["split(%x, indices_or_sections=5, axis=1).3"],
        ["concatenate((reshape(%x, newshape=[3, 5, 7]), %y))"],
        ["if (%c) { %f(%a) } else { %t.1 }"],
        ['exp(device_copy(on_device(%x), src_virtual_device="cpu:0", dst_virtual_device="cuda:0"))'],
    ],
    ids=lambda texts: texts[0],
)
def test_every_example_holds_the_pattern(texts):
    pattern = rt.DFPattern(*texts)
    for module in examples(strategies.modules(containing=pattern), 25):
        assert pattern.find(module)
        assert_is_sound(module)


@pytest.mark.parametrize("strategy", [strategies.functions, strategies.exprs])
def test_functions_and_expressions_are_steered_too(strategy):
    pattern = rt.DFPattern("%a / sqrt(%b)")
    found = examples(strategy(ops=["exp"], containing=pattern), 25)
    assert all(pattern.find(each) and each.checked_type for each in found)
    assert operators(*found) == {"exp", "divide", "sqrt"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": ["conv2d"]}, "did you mean nn.conv2d"),
        ({"ops": "add"}, "a list of names"),
        ({"ops": ["vm.shape_of"]}, "cannot draw on vm.shape_of"),
        ({"ops": ["add"], "well_typed": False}, "well_typed cannot be False"),
        ({"containing": 1}, "must be a DFPattern"),
        ({"containing": "nn.rleu(%x)"}, "did you mean nn.relu"),
        ({"containing": "nn.conv2d(%x, %w, grups=2)"}, "did you mean groups"),
        ({"containing": "nn.conv2d(nn.batch_flatten(%x), %w)"}, "no well-typed program .* NCHW has 4 axes"),
    ],
)
def test_bad_steering_is_refused_at_once(options, message):
    with pytest.raises(rt.RelayTextError, match=message):
        strategies.modules(**options)


@pytest.mark.parametrize(
    ("options", "most"), [({"well_typed": True}, 1), ({"containing": "exp(abs(%x))"}, 3)]
)
def test_an_example_shrinks_to_the_calls_that_matter(options, most):
    module = find(strategies.modules(**options), lambda module: "nn.relu" in operators(module))
    assert len(nodes(module, rt.Call)) <= most


@pytest.mark.parametrize("well_typed", [False, True])
@pytest.mark.parametrize("devices", [[], ["metal:3", "opencl"]])
def test_only_the_chosen_devices_are_used(well_typed, devices):
    modules = examples(strategies.modules(well_typed=well_typed, devices=devices), 60)
    assert set().union(*map(devices_of, modules)) == set(map(rt.VirtualDevice.parse, devices))


@pytest.mark.parametrize("devices", ["cuda", False, ["cudda"], [rt.VirtualDevice()]])
def test_bad_devices_are_refused_at_once(devices):
    with pytest.raises(rt.RelayTextError, match="device"):
        strategies.modules(well_typed=True, devices=devices)


@pytest.mark.parametrize("well_typed", [False, True])
def test_an_example_shrinks_to_a_few_lines(well_typed):
    module = find(strategies.modules(well_typed=well_typed), lambda module: nodes(module, rt.TupleGetItem))
    assert len(rt.print(module).splitlines()) <= 9


@given(strategies.functions() | strategies.functions(well_typed=True))
def test_a_function_stands_alone(function):
    assert not rt.free_vars(function)
    assert not nodes(function, (rt.GlobalVar, rt.Constructor))


@given(strategies.types(), strategies.virtual_devices(), strategies.targets())
def test_the_parts_read_back(type_, device, target):
    var = rt.Var("x", type_, device)
    assert rt.structural_equal(rt.parse_expr(rt.print(var)), var, map_free_vars=True)
    assert rt.Target(str(target)) == target


def examples_of(strategy, count=15):
    found = []
    settings(max_examples=count)(given(strategy)(lambda module: found.append(module)))()
    return found


@pytest.mark.parametrize(
    "check",
    [
        lambda found: found["x"].checked_type.shape[-1] % 32 == 0,
        lambda found: isinstance(found["w"], rt.Constant) and found.root.checked_type.dtype == "float16",
    ],
)
def test_each_example_has_a_match_that_passes_the_check(check):
    pattern = rt.DFPattern("tanh(nn.dense(%x, %w))")
    for module in examples_of(strategies.modules(containing=(pattern, check))):
        assert pattern.partition(module, {"Composite": "k"}, check) is not module


def test_a_check_that_nothing_passes_is_an_error(monkeypatch):
    monkeypatch.setattr("relaytext.testing.strategies.instances._MAX_CALLS", 200)
    with pytest.raises(ValueError, match="the check turned down every match"):
        strategies.modules(containing=("exp(%x)", lambda found: False))


@pytest.mark.parametrize(
    "text",
    [
        "nn.softmax",
        "nn.conv2d(%x, is_constant(%w))",
        'abs(has_dtype(%x, dtype="int64")) + %y',
        'erf(%f(%x, %y, Composite="npu.pair"))',
    ],
)
def test_each_form_of_pattern_steers(text):
    for module in examples_of(strategies.modules(containing=text)):
        assert rt.DFPattern(text).find(module)
        assert not rt.check(module)


def test_each_alternative_of_a_pattern_comes_up():
    pattern = rt.DFPattern("sin(either(cos(%x), tan(%x), atan(%x)))")
    modules = examples_of(strategies.modules(containing=pattern, ops=["add"]), 30)
    assert {pattern.find(module)[0].calls[0].op_name for module in modules} == {"cos", "tan", "atan"}

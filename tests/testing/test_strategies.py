import math
from collections import Counter

import pytest
from hypothesis import Phase, find, given, settings
from support import nodes

import relaytext as rt
from relaytext.ir.attrs import Verbatim
from relaytext.testing import strategies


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
        assert not [p for p in rt.check(module) if "bound" in p.message or "scope" in p.message]


def test_well_typed_programs_are_varied_and_can_be_planned():
    modules = examples(strategies.modules(well_typed=True), 150)
    config = rt.CompilationConfig(["llvm", "cuda"])
    for module in modules:
        assert not rt.check(module)
        assert not rt.check_devices(rt.plan_devices(module, config))
    operators = {op.name for module in modules for op in nodes(module, rt.Op)}
    assert operators >= {"add", "nn.dense", "nn.conv2d", "on_device", "device_copy"}
    assert any(rt.free_vars(function) for module in modules for function in nodes(module, rt.Function))
    assert any(len(module.functions) > 2 for module in modules)
    assert any(map(is_shared, modules))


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

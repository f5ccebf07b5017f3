from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

import relaytext as rt
from relaytext.analysis import is_planned
from relaytext.testing import strategies
from relaytext.transform import DeviceConflictError

SHARED = rt.VirtualDevice("cuda", 0, memory_scope="shared")
configs = st.sampled_from([rt.CompilationConfig(["llvm", "cuda"], fallback) for fallback in ("cuda", "cpu")])
plannable = strategies.modules(well_typed=True) | strategies.modules(
    well_typed=True, devices=["cpu", "cuda:0", "cuda:1"]
)


def calls(node, *names):
    return isinstance(node, rt.Call) and isinstance(node.op, rt.Op) and node.op.name in names


def numbered(mod):
    """Each node gets a span, by which it can be found after a pass."""
    numbers = count()
    return rt.rewrite(mod, lambda node: node.replace(span=rt.Span(str(next(numbers)))))


def without_devices(mod):
    def erase(node):
        if calls(node, "on_device", "device_copy"):
            return node.args[0]
        return node.replace(virtual_device=None) if isinstance(node, (rt.Var, rt.Function)) else node

    return rt.rewrite(mod, erase)


def demands(mod):
    """The nodes that an annotation places, with their devices."""
    for node in rt.walk(mod):
        if isinstance(node, (rt.Var, rt.Function)):
            yield node, node.virtual_device
        elif calls(node, "device_copy") and not calls(node.args[0], "on_device", "device_copy"):
            yield node.args[0], node.attrs["src_virtual_device"]
        elif calls(node, "on_device") and not calls(node.args[0], "on_device", "device_copy"):
            yield node.args[0], node.attrs["virtual_device"]


@settings(max_examples=200)
@given(plannable, configs)
def test_a_plan_is_sound_and_honours_every_annotation(mod, config):
    mod = numbered(mod)
    planned = rt.plan_devices(mod, config)
    assert is_planned(planned)
    assert rt.check(planned) == rt.check_devices(planned) == []
    assert rt.structural_equal(without_devices(planned), without_devices(mod))
    places = {node.span: device for node, device in rt.placement(planned).devices.items()}
    for node, device in demands(mod):
        assert places[node.span].join(device) == places[node.span]


@settings(max_examples=200)
@given(plannable | strategies.modules(well_typed=True, devices=["cpu:0", SHARED]), configs)
def test_planning_twice_changes_nothing(mod, config):
    planned = rt.plan_devices(mod, config)
    assert rt.plan_devices(planned, config) is planned


@settings(max_examples=200)
@given(plannable, configs)
def test_lifting_keeps_a_plan_sound(mod, config):
    lifted = rt.lambda_lift(rt.plan_devices(mod, config))
    assert is_planned(lifted)
    assert rt.check(lifted) == rt.check_devices(lifted) == []
    assert rt.vm_param_devices(lifted, config).indexes.keys() == lifted.functions.keys()
    for function in lifted.functions.values():
        nested = [node for node in rt.walk(function.body) if isinstance(node, rt.Function)]
        assert nested == ([function.body] if "Closure" in function.attrs else [])


@settings(max_examples=200)
@given(strategies.modules(devices=["cpu:0", "cuda:0"]), configs)
def test_any_module_is_planned_soundly_or_refused(mod, config):
    try:
        planned = rt.plan_devices(mod, config)
    except rt.RelayTextError as error:
        assert isinstance(error, DeviceConflictError) or "cannot be interpreted" in str(error)  # noqa: PT017
    else:
        assert rt.check_devices(planned) == rt.check_devices(rt.lambda_lift(planned)) == []
        assert rt.plan_devices(planned, config) is planned


@settings(max_examples=200)
@given(strategies.modules() | plannable)
def test_lifting_leaves_no_free_variable(mod):
    assert not any(rt.free_vars(function) for function in rt.lambda_lift(mod).functions.values())


@given(strategies.modules())
def test_any_module_can_be_checked_and_placed(mod):
    assert not [found for found in rt.check(mod) if "scope" in found.message or "bound" in found.message]
    assert set(rt.placement(mod).devices) == set(rt.walk(mod))
    assert all(found.node in rt.placement(mod) for found in rt.check_devices(mod))


@settings(max_examples=200)
@given(strategies.functions() | strategies.functions(well_typed=True), st.data())
def test_bind_leaves_a_closed_function_closed(function, data):
    choices = st.none() | strategies.exprs() | st.sampled_from([rt.Var("new"), *function.params])
    values = {param: value for param in function.params if (value := data.draw(choices)) is not None}
    bound = rt.Bind(function, values)
    kept = tuple(param for param in function.params if param not in values)
    assert rt.free_vars(bound) == []
    assert bound.params[: len(kept)] == kept
    assert (bound.virtual_device, bound.attrs) == (function.virtual_device, function.attrs)

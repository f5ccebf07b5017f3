import pytest
from support import assert_reads_back, fixture_text, main_of, nodes

import relaytext as rt


def device_in(text):
    return rt.parse_expr(f"on_device(1, virtual_device={text})").attrs.virtual_device


@pytest.mark.parametrize("form", ["relay", "str.relay"])
@pytest.mark.parametrize(
    ("place", "name", "device"), [("let", "tmp", 2), ("pattern", "head", 1), ("free-variable", "a", 4)]
)
def test_a_variable_has_its_device_wherever_it_is_bound(place, name, device, form):
    variables = nodes(rt.parse(fixture_text(f"tvm/device-{place}.{form}")), rt.Var)
    placed = {
        var.name_hint: var.virtual_device
        for var in variables
        if not var.virtual_device.is_fully_unconstrained
    }
    assert {key: value.device_type for key, value in placed.items()} == {name: device}


def test_parameter_and_result():
    function = main_of(
        "fn (%x {virtual_device=VirtualDevice(device_type=1)}, "
        "virtual_device=VirtualDevice(memory_scope='l2')) { %x }"
    )
    assert function.params[0].virtual_device == rt.VirtualDevice("cpu")
    assert function.virtual_device == rt.VirtualDevice(memory_scope="l2")
    assert not function.attrs


def test_boxed_integers_are_hexadecimal_and_nothing_else_is():
    device = device_in(
        "VirtualDevice(device_type=2, virtual_device_id=12, target=Target(id=1e10, kind='cuda', attrs={"
        "'a': runtime.BoxInt(100), 'b': [runtime.BoxInt(fffffffffffffffe)], 'c': 10, "
        "'d': runtime.BoxFloat(1.5)}, "
        "host=Target(id=2f, kind='llvm', attrs={'num-cores': runtime.BoxInt(20)})), memory_scope='bank-10')"
    )
    assert dict(device.target.attrs) == {"a": 256, "b": (-2,), "c": 10, "d": 1.5}
    assert (device.virtual_device_id, device.target.host.attrs["num-cores"], device.memory_scope) == (
        12,
        32,
        "bank-10",
    )


@pytest.mark.parametrize(("fields", "value"), [("id=1f, {}", 0x40), ("{}, id=77", 40), ("{}", 40)])
def test_unboxed_integers_are_hexadecimal_after_an_address(fields, value):
    target = fields.format("kind='npu', attrs={'lanes': 40}")
    assert device_in(f"VirtualDevice(target=Target({target}))").target.attrs["lanes"] == value


def test_targets_within_a_target_are_option_strings():
    target = main_of(fixture_text("tvm/device-composite-target.str.relay")).params[0].virtual_device.target
    assert [each.kind.name for each in target.attrs["devices"]] == ["cuda", "c"]
    assert target.attrs["devices"][0].attrs["thread_warp_size"] == 32


def test_a_scope_in_single_quotes_is_not_escaped():
    assert device_in("VirtualDevice(memory_scope='o'clock\\n')").memory_scope == "o'clock\\n"


def test_every_spelling_gives_the_same_device():
    gpu = rt.VirtualDevice("cuda", 1)
    text = """#[device gpu = "cuda:1"]
        fn (%a <virtual_device=gpu>, %b {virtual_device="cuda:1"}, %c <virtual_device=meta[VirtualDevice][0]>,
            %d {virtual_device=VirtualDevice(device_type=2, virtual_device_id=1)}) { () }"""
    function = rt.parse_expr(text, meta={"VirtualDevice": [gpu]})
    assert {param.virtual_device for param in function.params} == {gpu}
    assert '(%a <virtual_device=gpu>, %b {virtual_device="cuda:1"}, %c <virtual_device=meta[' in rt.print(
        function
    )
    assert_reads_back(function)


def test_an_inline_device_is_respaced():
    text = "f(d=VirtualDevice( device_type = 1 ,\n target=Target(id=a0,kind='c',attrs={'x':\"y\"})))"
    assert (
        rt.print(rt.parse(text))
        == "f(d=VirtualDevice(device_type=1, target=Target(id=a0, kind='c', attrs={'x': \"y\"})))"
    )


def test_a_line_break_in_a_devices_string_is_not_indented():
    assert_reads_back(rt.parse('fn () { f(d=VirtualDevice(memory_scope="a\nb")) }'))


def test_a_device_without_its_table_is_still_a_device():
    function = main_of(fixture_text("written/device-without-its-table.relay"))
    assert not function.params[0].virtual_device.is_fully_unconstrained
    assert function.params[0].virtual_device != function.virtual_device


def test_two_texts_may_declare_one_name_for_different_devices():
    a, b = (
        rt.parse_expr(f'#[device d = "{kind}"] on_device(1, virtual_device=d)') for kind in ("cpu", "cuda")
    )
    assert_reads_back(rt.Tuple([a, b]))


def test_a_string_that_names_no_device_is_not_printed():
    with pytest.raises(rt.RelayTextError, match="unknown device"):
        rt.print(rt.Call(rt.Op("on_device"), [rt.const(1)], {"virtual_device": "nowhere"}))


def hosted(depth):
    return rt.Target("c", hosted(depth - 1) if depth else None)


@pytest.mark.parametrize(
    "target",
    [
        rt.Target({"kind": "c", "model": 'it\'s (a) "test", really', "workspace-byte-alignment": -(2**63)}),
        rt.Target({"kind": "composite", "devices": [rt.Target("cuda -arch=sm_90", "c")], "tag": "a', b"}),
        rt.Target.verbatim(
            "never heard of it", keys=("a)", ""), attrs={"it's": {"deep": [0.5, True]}, "e": {}}
        ),
        rt.Target.verbatim("Target(id=", attrs={"n": 10}),
        *map(hosted, range(2, 8)),
    ],
)
def test_a_module_keeps_any_target_through_printing(target):
    x = rt.Var("x", virtual_device=rt.VirtualDevice(target=target))
    module = rt.Module({"main": rt.Function([x], x)})
    assert rt.parse(rt.print(module))["main"].params[0].virtual_device.target == target
    assert_reads_back(module)

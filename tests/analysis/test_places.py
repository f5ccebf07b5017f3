import pytest

import relaytext as rt
from relaytext.analysis import is_planned

HEAD = '#[device cpu = "cpu:0"]\n#[device gpu = "cuda:0"]\n'
CPU, GPU = rt.VirtualDevice("cpu", 0), rt.VirtualDevice("cuda", 0)
CONFIG = rt.CompilationConfig(["llvm", "cuda"])


def parse(text):
    return rt.parse(HEAD + text)


def copying(annotation):
    return parse(f"""def @main(%x <virtual_device=cpu>{annotation}, virtual_device=gpu) {{
      exp(device_copy(%x, src_virtual_device=cpu, dst_virtual_device=gpu)) }}""")


def test_every_expression_has_a_place():
    mod = copying("")
    places, main = rt.placement(mod), mod["main"]
    assert set(places.devices) == set(rt.walk(mod))
    assert (places[main.params[0]], places[main.body], places[main]) == (CPU, GPU, GPU)
    assert [copy[:3] for copy in places.copies] == [(main.body.args[0], CPU, GPU)]


@pytest.mark.parametrize(
    ("annotation", "size"),
    [
        (": Tensor[(2, 3), float16]", 12),
        (": (bool, Tensor[(2), int8x4])", 9),
        (": Tensor[(?, 3), float32]", None),
        (": (int8, Tensor[(?), int8])", None),
        ("", None),
    ],
)
def test_the_size_of_a_copy(annotation, size):
    assert rt.placement(copying(annotation)).copies[0].bytes == size


def test_a_primitive_body_is_on_the_device_of_its_call():
    mod = parse(
        "def @main(%x <virtual_device=gpu>, virtual_device=gpu) { fn (%p, Primitive=1) { exp(%p) }(%x) }"
    )
    assert is_planned(mod)
    assert rt.placement(mod)[mod["main"].body.op.body] == GPU


def test_what_an_unplanned_module_leaves_open_is_unconstrained():
    mod = parse("def @main(%x) { exp(on_device(%x, virtual_device=gpu)) }")
    places = rt.placement(mod)
    assert not is_planned(mod)
    assert places[mod["main"].params[0]] == GPU
    assert places[mod["main"].body].is_fully_unconstrained


def test_each_use_on_another_device_is_reported():
    mod = parse("""def @main(%x <virtual_device=cpu>, virtual_device=gpu) {
      let %y = on_device(exp(%x), virtual_device=cpu, constrain_result=True);
      %0 = negative(%y);
      %1 = sqrt(%y);
      add(%0, %1)
    }""")
    assert [str(problem).split(": ", 1)[1] for problem in rt.check_devices(mod)] == [
        "%y is on cpu:0, but negative(...) needs it on cuda:0, and there is no copy",
        "%y is on cpu:0, but sqrt(...) needs it on cuda:0, and there is no copy",
    ]


@pytest.mark.parametrize(
    "body",
    [
        "%x",
        "@f(%x)",
        "(%x,)",
        "if (%x) { 1 } else { 2 }",
        "fn (virtual_device=gpu) { exp(%x) }()",
        "fn (%p, Primitive=1) { exp(%p) }(%x)",
        "fn (%k <virtual_device=gpu>, virtual_device=gpu) { %k(%x) }(@f)",
        "device_copy(%x, src_virtual_device=gpu, dst_virtual_device=gpu)",
        "exp(on_device(exp(%x), virtual_device=cpu, constrain_result=True))",
    ],
)
def test_a_missing_copy_is_found(body):
    mod = parse(f"""def @f(%a <virtual_device=gpu>, virtual_device=gpu) {{ %a }}
    def @main(%x <virtual_device=cpu>, virtual_device=gpu) {{ {body} }}""")
    assert [problem.severity for problem in rt.check_devices(mod)] == ["error"]


def test_a_copy_that_planning_would_add_is_a_note():
    mod = parse(
        "def @main(%x <virtual_device=cpu>, virtual_device=gpu) { exp(on_device(%x, virtual_device=cpu)) }"
    )
    assert [problem.severity for problem in rt.check_devices(mod)] == ["note"]


def test_devices_in_absent_metadata_may_be_equal():
    text = "fn (%x {virtual_device=meta[VirtualDevice][0]}, virtual_device=meta[VirtualDevice][1]) { %x }"
    assert [problem.severity for problem in rt.check_devices(rt.parse(text))] == ["note"]


def test_captures_come_before_parameters_in_the_vm():
    mod = parse("""def @main(%k <virtual_device=cpu>) {
      fn (%v <virtual_device=gpu>) { add(%v, on_device(%k, virtual_device=cpu)) } }""")
    table = rt.vm_param_devices(rt.lambda_lift(rt.plan_devices(mod, CONFIG)), CONFIG)
    assert table.devices[0] == CONFIG.host_virtual_device
    assert [str(device) for device in table.devices] == ["cpu:0", "cuda:0"]
    assert list(table.indexes.values()) == [[0], [0, 1]]


def test_a_second_cpu_has_its_own_entry():
    mod = parse('def @main(%a <virtual_device=cpu>, %b <virtual_device="cpu:1">, virtual_device=cpu) { %a }')
    assert rt.vm_param_devices(mod, CONFIG).indexes == {"main": [0, 1]}


def test_the_vm_needs_a_planned_module():
    with pytest.raises(rt.RelayTextError, match=r":3:11: %a has no device"):
        rt.vm_param_devices(parse("def @main(%a) { %a }"), CONFIG)


def test_functions_are_grouped_by_the_value_of_their_target():
    def on(target, **attrs):
        return rt.Function([], rt.const(1), attrs=attrs, virtual_device=rt.VirtualDevice(target=target))

    functions = {"a": on("cuda"), "b": on("llvm"), "c": on("cuda"), "d": on("ext_dev"), "e": on(None)}
    mod = rt.Module(functions | {"f": on("llvm", Compiler="vendor")})
    assert rt.functions_by_target(mod) == {
        rt.Target("cuda"): ["a", "c"],
        rt.Target("llvm"): ["b"],
        None: ["d", "e", "f"],
    }

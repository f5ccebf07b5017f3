import re

import pytest

import relaytext as rt
from relaytext.transform import DeviceConflictError

CONFIG = rt.CompilationConfig(["llvm", "cuda"], fallback_device_type="cuda")
HEAD = """#[device cpu = "cpu:0"]
#[device gpu = "cuda:0"]
#[device shared = VirtualDevice(device_type=2, virtual_device_id=0, memory_scope="shared")]
"""
SHORTHANDS = {
    r"\bon\(": "on_device(",
    r"\bcopy\(": "device_copy(",
    r", (\w+) to (\w+)\)": r", src_virtual_device=\1, dst_virtual_device=\2)",
    r"at (\w+)!": r"at \1, constrain_result=True",
    r"\bat (\w+)": r"virtual_device=\1",
}


def parse(text):
    for short, long in SHORTHANDS.items():
        text = re.sub(short, long, text)
    return rt.parse(HEAD + text)


def outline(mod):
    """The text, with each device by its short name."""
    text = rt.print(mod, style="canonical")
    for name, spelling in re.findall(r"#\[device (\w+) = (.*)\]", text):
        short = "shared" if "shared" in spelling else "cpu" if "device_type=1" in spelling else "gpu"
        text = re.sub(rf"={name}\b", f"={short}", text)
    return [line for line in text.splitlines() if not line.startswith("#")]


PLANS = {
    "default": ("def @main(%a) { exp(%a) }", "def @main(%a <at gpu>, at gpu) { exp(%a) }"),
    "hint": (
        "def @main(%a) { negative(on(exp(%a), at cpu)) }",
        "def @main(%a <at cpu>, at gpu) { negative(copy(on(exp(%a), at cpu!), cpu to gpu)) }",
    ),
    "let keeps its value where it is": (
        "def @main(%a) { let %b = on(exp(%a), at cpu); negative(%b) }",
        "def @main(%a <at cpu>, at cpu) { let %b = on(exp(%a), at cpu!); negative(%b) }",
    ),
    "hint on a variable": ("def @main(%a) { on(%a, at cpu) }", "def @main(%a <at cpu>, at cpu) { %a }"),
    "hint on a variable that lives elsewhere": (
        "def @main(%a <at gpu>) { on(%a, at cpu) }",
        "def @main(%a <at gpu>, at cpu) { copy(%a, gpu to cpu) }",
    ),
    "device on a let variable": (
        "def @main(%a) { let %b <at cpu> = %a; %b }",
        "def @main(%a <at cpu>, at cpu) { let %b <at cpu> = %a; %b }",
    ),
    "nested hints": (
        "def @main(%a) { exp(on(on(%a, at cpu), at gpu)) }",
        "def @main(%a <at cpu>, at gpu) { exp(copy(%a, cpu to gpu)) }",
    ),
    "only the field is copied": (
        "def @main(%t) { exp(on(%t, at cpu).0) }",
        "def @main(%t <at cpu>, at gpu) { exp(copy(on(%t.0, at cpu!), cpu to gpu)) }",
    ),
    "shared argument": (
        "def @main(%a) { add(on(exp(%a), at gpu), on(log(%a), at cpu)) }",
        """def @main(%a <at gpu>, at gpu) {
          add(exp(%a), copy(on(log(copy(%a, gpu to cpu)), at cpu!), cpu to gpu)) }""",
    ),
    "one hint for users on two devices": (
        "def @main(%a, at gpu) { %0 = on(%a, at cpu); let %b = on(exp(%0), at cpu); log(%0) }",
        "def @main(%a <at cpu>, at gpu) { let %b = on(exp(%a), at cpu!); log(copy(%a, cpu to gpu)) }",
    ),
    "copy to the same device": (
        "def @main(%a) { copy(%a, cpu to cpu) }",
        "def @main(%a <at cpu>, at cpu) { %a }",
    ),
    "chain of copies": (
        "def @main(%a) { copy(copy(%a, cpu to gpu), gpu to cpu) }",
        "def @main(%a <at cpu>, at cpu) { copy(on(copy(%a, cpu to gpu), at gpu!), gpu to cpu) }",
    ),
    "argument on another device than its call": (
        "def @f(%x) { copy(%x, cpu to gpu) } def @main(%a) { @f(exp(%a)) }",
        """def @f(%x <at cpu>, at gpu) { copy(%x, cpu to gpu) }
        def @main(%a <at cpu>, at gpu) { @f(on(exp(%a), at cpu!)) }""",
    ),
    "function as an argument": (
        "def @id(%x) { %x } def @main(%a <at cpu>) { @id(fn (%y) { exp(%y) })(%a) }",
        """def @id(%x <at cpu>, at cpu) { %x }
        def @main(%a <at cpu>, at cpu) { @id(fn (%y <at cpu>, at cpu) { exp(%y) })(%a) }""",
    ),
    "a function is never copied": (
        "def @main(%a) { on(fn (%y) { exp(%y) }, at cpu)(%a) }",
        "def @main(%a <at cpu>, at cpu) { fn (%y <at cpu>, at cpu) { exp(%y) }(%a) }",
    ),
    "primitive": (
        "def @main(%a <at cpu>, %b) { fn (%p, Primitive=1) { add(%p, %b) }(%a) }",
        "def @main(%a <at cpu>, %b <at cpu>, at cpu) { fn (%p, Primitive=1) { add(%p, %b) }(%a) }",
    ),
    "external": (
        'def @ext(%x, Compiler="c") { exp(%x) } def @main(%a) { @ext(%a) }',
        'def @ext(%x, Compiler="c") { exp(%x) } def @main(%a <at gpu>, at gpu) { @ext(%a) }',
    ),
}


@pytest.mark.parametrize(("text", "wanted"), PLANS.values(), ids=PLANS)
def test_plan(text, wanted):
    planned = rt.plan_devices(parse(text), CONFIG)
    assert outline(planned) == outline(parse(wanted))
    assert rt.check_devices(planned) == []
    assert rt.plan_devices(planned, CONFIG) is planned


def test_a_scope_that_arrives_late_does_not_wait_for_a_second_planning():
    mod = parse("""def @f(%unused) { 1f }
    def @g(%x) { let %y = @f(2f); %y }
    def @main(%a, at shared) { let %z = @g(%a); %a }""")
    planned = rt.plan_devices(mod, CONFIG)
    assert planned["f"].params[0].virtual_device.memory_scope == "shared"
    assert rt.plan_devices(planned, CONFIG) is planned


def test_shapes_are_on_the_host():
    main = rt.plan_devices(parse("def @main(%a <at gpu>) { vm.shape_of(%a) }"), CONFIG)["main"]
    assert main.virtual_device == CONFIG.host_virtual_device


def test_a_conflict_shows_both_annotations():
    mod = parse("def @main(\n%a <at cpu>,\n%b) {\nlet %c = on(add(%a, %b), at gpu);\n%c }")
    with pytest.raises(DeviceConflictError) as caught:
        rt.plan_devices(mod, CONFIG)
    assert sorted(node.location.line for node in caught.value.annotations) == [5, 7]
    assert "%a <virtual_device=cpu>," in str(caught.value)
    assert "on_device(add(%a, %b), virtual_device=gpu)" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('def @main(%a <virtual_device="metal">) { %a }', "4:11: there is no target for metal"),
        ("def @main(%a {virtual_device=meta[VirtualDevice][0]}) { %a }", "metadata is missing"),
        ("def @main(%a) { on_device(%a, device_type=1) }", "cannot be interpreted"),
        ("def @main(%a) { on_device(%a, constrain_result={value=True}) }", "cannot be interpreted"),
        ("def @main(%a) { on_device(%a, meta[relay.attrs.OnDeviceAttrs][0]) }", "cannot be interpreted"),
    ],
)
def test_a_device_that_cannot_be_honoured_is_refused(text, words):
    with pytest.raises(rt.RelayTextError, match=words):
        rt.plan_devices(parse(text), CONFIG)


@pytest.mark.parametrize(
    "body", [rt.on_device(rt.const(1), "cpu"), rt.const([1, 2])], ids=["with devices", "with constants"]
)
def test_devices_go_into_the_metadata_of_a_text_that_has_it(body):
    mod = rt.parse(rt.print(rt.Module.from_expr(body), style="tvm"))
    planned = rt.plan_devices(mod, CONFIG)
    text = rt.print(planned)
    assert "meta[VirtualDevice]" in text
    assert "VirtualDevice(" not in text
    assert rt.structural_equal(rt.parse(text), planned)


def test_long_chains_and_deep_blocks_do_not_recurse():
    chain = "".join(f"let %v{i + 1} = exp(on(%v{i}, at {'cpu' if i % 2 else 'gpu'}));" for i in range(3000))
    nest = "fn () {" * 450 + "%v3000" + "}" * 450
    planned = rt.plan_devices(parse(f"def @main(%v0) {{ {chain} {nest} }}"), CONFIG)
    lifted = rt.lambda_lift(planned)
    assert (len(rt.placement(lifted).copies), len(lifted.functions)) == (3000, 451)
    assert rt.check_devices(lifted) == []


def test_a_tir_function_with_memory_scopes_is_refused():
    text = """@tir = primfn(a: handle) -> ()
  buffers = {A: Buffer(A_1: Pointer(SCOPE float32), float32, [4], [], scope="SCOPE")}
  buffer_map = {a: A} {
  0
}
def @main(%a) { call_lowered(@tir, (%a,)) }"""
    assert rt.check_devices(rt.plan_devices(parse(text.replace("SCOPE", "global")), CONFIG)) == []
    with pytest.raises(rt.RelayTextError, match="buffers of @tir have memory scopes"):
        rt.plan_devices(parse(text.replace("SCOPE", "shared")), CONFIG)


def test_a_shared_argument_stays_where_a_hint_has_it_if_its_first_user_cannot_keep_it():
    mod = rt.parse("""def @main(%x: float32) {
      %0 = (on_device(%x, virtual_device="cuda"), 1f).0;
      on_device(%x - %0, virtual_device="cpu")
    }""")
    planned = rt.plan_devices(mod, rt.CompilationConfig(["llvm", "cuda"]))
    assert (str(planned["main"].params[0].virtual_device), rt.check_devices(planned)) == ("cuda:0", [])
    assert rt.evaluate(planned, {"x": 3}) == 0


def test_a_hint_on_one_result_of_a_region_places_the_region():
    mod = rt.parse("""def @main(%x: float32) {
      %0 = abs(on_device(%x, virtual_device="cpu"));
      (on_device(%0 + %x, virtual_device="cuda"), %0)
    }""")
    planned = rt.plan_devices(rt.partition_graph(mod, "npu", ["abs", "add"]), CONFIG)
    assert (str(planned["main"].params[0].virtual_device), rt.check_devices(planned)) == ("cpu:0", [])
    assert rt.evaluate(planned, {"x": 3}) == (6, 3)


def test_a_hint_reaches_through_a_let_to_an_argument_that_two_devices_share():
    mod = rt.parse("""def @main(%x: float32) {
      %0 = (let %a = on_device(exp(%x), virtual_device="cpu"); on_device(%a, virtual_device="cpu") + %x);
      on_device(%0, virtual_device="cuda")
    }""")
    planned = rt.plan_devices(mod, rt.CompilationConfig(["llvm", "cuda"]))
    assert not rt.check_devices(planned)
    rt.assert_same_values(mod, planned)

from collections import Counter

import pytest
from hypothesis import given
from support import nodes

import relaytext as rt
from relaytext.testing import strategies

T = "Tensor[(4), float32]"
SUPPORTED = ["abs", "add", "concatenate", "split"]


def operators(node):
    return [call.op_name for call in nodes(node, rt.Call) if call.op_name]


def regions(mod):
    return [function for function in mod.functions.values() if function.attrs.get("Compiler") == "npu"]


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("abs(%x) + abs(%y)", ["abs abs add"]),
        ("(abs(%x), exp(%x), abs(%y))", ["abs abs"]),
        ("%0 = abs(%x); %0 + exp(%0)", ["abs", "add"]),
        ("abs(%y) + exp(abs(%x))", ["abs", "abs add"]),
        ("%0 = abs(%x); (%0, %0 + exp(stack((%x, %y))))", ["abs add"]),
        ("%0 = (abs(%x), %y); (concatenate(%0), stack(%0))", ["abs concatenate"]),
        ("%0 = split(%x, indices_or_sections=2); (%0.0 + %0.1, exp(%0.1))", ["split add"]),
        ("let %a = abs(%x); let %b = exp(%y); let %c = %a + %b; (%a, %c)", ["abs add"]),
        ("let %unused = abs(%x); %y", ["abs"]),
        ("%0 = abs(%x); (%0, if (True) { %0 + %y } else { abs(abs(%y)) })", ["abs", "add", "abs abs"]),
        ("let %a = abs(%x); let %f = fn () { %a + %y }; %f()", ["abs", "add"]),
        ("let %r = ref(%x); let %a = abs(%y); let %w = ref_write(%r, %y); %a + ref_read(%r)", ["abs", "add"]),
        ('(abs(%x), on_device(abs(exp(1f)), virtual_device="cuda"))', ["abs", "abs"]),
        ("fn (%v, Primitive=1) { abs(%v) }(%x)", []),
        ('fn (%v, Composite="dsp.abs") { abs(%v) }(%x)', []),
        ('let %f = fn (%v, Composite="npu.exp") { exp(%v) }; abs(%f(%x))', ["exp abs"]),
    ],
)
def test_what_goes_together(body, wanted):
    mod = rt.parse(f"def @main(%x: {T}, %y: {T}) {{ {body} }}")
    parted = rt.partition_graph(mod, "npu", SUPPORTED)
    assert sorted(" ".join(operators(region)) for region in regions(parted)) == sorted(wanted)
    assert Counter(operators(parted)) == Counter(operators(mod))
    assert rt.check(parted) == []
    assert rt.partition_graph(parted, "npu", SUPPORTED) is parted
    rt.assert_same_values(mod, parted)


def test_a_region_takes_and_gives_tensors_and_holds_its_constants():
    mod = rt.parse(f"""def @main(%x: {T}) {{
      let %one = 1f;
      %0 = split(concatenate((exp(%x), %x + %one)), indices_or_sections=2);
      log(%0.0) * %0.1
    }}""")
    parted = rt.partition_graph(mod, "npu", SUPPORTED)
    (region,) = regions(parted)
    tensor = mod["main"].params[0].type_annotation
    assert [param.type_annotation for param in region.params] == [tensor, tensor]
    assert region.ret_type == rt.TupleType([tensor, tensor])
    assert nodes(parted["main"], (rt.Let, rt.Constant)) == []


def test_names_stay_apart_when_a_module_is_partitioned_again():
    mod = rt.partition_graph(rt.parse(f"fn (%x: {T}) {{ exp(abs(%x)) }}"), "my-npu", ["abs"])
    again = rt.partition_graph(mod, "my-npu", ["exp"])
    assert list(again.functions) == ["main", "tvmgen_default_my_npu_main_0", "tvmgen_default_my_npu_main_1"]


@given(strategies.modules(well_typed=True))
def test_every_supported_call_is_offloaded_once(mod):
    parted = rt.partition_graph(mod, "npu", lambda call: len(call.op_name) % 3)
    inside = Counter(name for region in regions(parted) for name in operators(region))
    assert Counter(operators(parted)) == Counter(operators(mod))
    assert inside == Counter(name for name in operators(mod) if len(name) % 3 and "device" not in name)


@pytest.mark.parametrize(
    ("compiler", "supported", "words"),
    [
        ("npu", "abs", "a list of names"),
        ("npu", ["nn.rellu"], "did you mean nn.relu"),
        ("n p u", [], "a word such as npu"),
    ],
)
def test_a_mistake_is_named(compiler, supported, words):
    with pytest.raises(rt.RelayTextError, match=words):
        rt.partition_graph(rt.parse("fn (%x) { abs(%x) }"), compiler, supported)


def test_the_command_makes_composites_and_regions(command, tmp_path):
    (path := tmp_path / "net.relay").write_text(
        f"def @main(%x: {T}) {{ tanh(abs(clip(exp(%x), a_min=0f, a_max=6f))) }}"
    )
    composites = ["--composite", "exp6=clip(exp(%a), a_max=6f)", "--composite", "npu.log=log(%a)"]
    status, out, err = command("partition", path, "--compiler", "npu", "--ops", "abs, add", *composites)
    assert (status, operators(rt.parse(out)["main"])) == (0, ["tanh"])
    assert 'Composite="npu.exp6"' in out
    assert err == f"{path}: note: no npu.log was made: there is no call of log\n"
    assert "nothing was offloaded" in command("partition", path, "--compiler", "npu")[2]
    assert (
        "takes NAME=PATTERN"
        in command("partition", path, "--compiler", "npu", "--composite", "sum(%a, axis=1)")[2]
    )


def test_a_test_that_needs_an_unknown_type_is_told_where():
    mod = rt.parse("def @main(%x: float32) {\n  abs(npu.secret(%x))\n}")
    with pytest.raises(rt.RelayTextError, match=r":2:7: supported needs the types of npu.secret"):
        rt.partition_graph(mod, "npu", lambda call: call.checked_type.dtype == "float32")


@pytest.mark.parametrize("value", ["abs(%x)", "1f"])
def test_the_device_of_a_let_is_kept(value):
    mod = rt.parse(f'def @main(%x: {T}) {{ let %a <virtual_device="cuda"> = {value}; abs(%a) + %x }}')
    parted = rt.partition_graph(mod, "npu", SUPPORTED)
    assert operators(parted["main"]) == []
    config = rt.CompilationConfig(["llvm", "cuda"], fallback_device_type="cpu")
    before, after = (rt.plan_devices(each, config)["main"].virtual_device for each in (mod, parted))
    assert after == before


def test_a_region_does_not_take_the_symbol_of_an_inner_function():
    old = f'fn (%v: {T}, Compiler="npu", global_symbol="tvmgen_default_npu_main_0") {{ exp(%v) }}'
    parted = rt.partition_graph(rt.parse(f"def @main(%x: {T}) {{ abs({old}(%x)) }}"), "npu", SUPPORTED)
    assert sorted(parted.functions) == ["main", "tvmgen_default_npu_main_1"]


def test_a_region_of_a_generic_function_binds_its_type_variables():
    mod = rt.parse(f"def @same[A](%v: A) -> A {{ copy(%v) }} def @main(%x: {T}) {{ @same(%x) }}")
    parted = rt.partition_graph(mod, "npu", ["copy"])
    (region,) = regions(parted)
    assert [each.name_hint for each in region.type_params] == ["A"]
    rt.assert_same_values(mod, parted)

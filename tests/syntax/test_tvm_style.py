import pytest
from hypothesis import given
from support import fixture_text, reprinted

import relaytext as rt
from relaytext.testing import strategies


def code_for_tvm(text):
    return reprinted(text, "tvm").partition("#[metadata]")[0]


@given(strategies.modules(well_typed=True))
def test_the_text_is_the_same_program(module):
    assert rt.structural_equal(rt.parse(rt.print(module, style="tvm")), module)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("fn (%in.1, %in_1, %type) { () }", "(%in_11, %in_1, %vtype)"),
        ("def @a.b() { 1 } def @a_b() { @a.b() }", "def @a_b() {\n  @a_b_()\n}"),
        ("type interval { A } def @f(%x: interval) { %x }", "%x: vinterval[]"),
        ('fn (%x <virtual_device="cpu">) { %x }', "%x {virtual_device=meta[VirtualDevice][0]}"),
        ("let %a = let %b = 1; %b; %a", "let %a = (\n  let %b = 1;\n  %b\n);"),
        ("abs(match (1) { _ => 2 })", "%0 = (match (1) {"),
        ("%0 = fn () { %f() }; let %f = on_device(%0); %f", "let %f = (\n  %0 = fn () {"),
        (
            "fn (%x: bfloat16) { (nanf, inff) }",
            "(%x: Tensor[(), bfloat16]) {\n  (meta[relay.Constant][0], inff)",
        ),
        ("qnn.dequantize(1, 2, 3)", 'qnn.dequantize(1, 2, 3, out_dtype="float32")'),
        ("nn.dense(1, 2)", "nn.dense(1, 2, units=None)"),
        ("clip(1, a_min=0, a_max=1e99f)", "clip(1, meta[relay.attrs.ClipAttrs][0])"),
        ("trilu(1, 2, upper=False)", "trilu(1, 2, meta[relay.attrs.TriluAttrs][0])"),
        (
            'fn (a.b=1, flag=True, s="\\"") { 1 }',
            "(flag=meta[IntImm][0], s=meta[runtime.String][0], a.b=1)",
        ),
    ],
)
def test_what_tvm_cannot_read_is_respelled(text, wanted):
    assert " ".join(wanted.split()) in " ".join(code_for_tvm(text).split())


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("tvm/device-let", "the device of %tmp, which is not a parameter"),
        ("tvm/module-with-tir", "a TIR function"),
        ("tvm/type-reference", "the type of a reference"),
        ("tvm/type-incomplete", r"meta\[IncompleteType\]"),
        ("written/module-attributes", "the attributes of a module"),
        ("written/names-in-quotes", "the attributes odd key of vendor op"),
    ],
)
def test_what_cannot_be_respelled_is_named(name, reason):
    with pytest.raises(rt.RelayTextError, match=f"{reason}.*save_json"):
        code_for_tvm(fixture_text(f"{name}.relay"))


def test_absent_metadata_is_named():
    with pytest.raises(rt.RelayTextError, match=r"meta\[relay.Constant\]\[0\] has no value"):
        code_for_tvm(fixture_text("tvm/constant-shared.str.relay"))


def test_the_least_float32_is_printed_in_digits_that_do_not_exceed_it():
    least = rt.parse_expr("-3.4028235e+38f")
    assert float(rt.print(least, style="tvm").split()[-1].removesuffix("f")) == least.data.item()


@pytest.mark.parametrize(
    ("call", "written"),
    [
        ("strided_slice(%x, begin=[0], end=[1], axes=None)", "strides=[1]"),
        ("argsort(%x)", 'dtype="int32"'),
        ("image.resize2d(%x, size=[2, 2])", "roi=[0f, 0f, 0f, 0f]"),
        ("nn.conv2d_transpose(%x, %x, groups=2)", "channels=8, kernel_size=[3, 3]"),
        ("qnn.conv2d(%x, %x, 0, 0, 1f, 1f)", "padding=[0, 0, 0, 0], channels=4, kernel_size=[3, 3]"),
    ],
)
def test_what_we_assume_and_tvm_does_not_is_written_out(tmp_path, call, written):
    module = rt.parse(f"def @main(%x: Tensor[(4, 4, 3, 3), int8]) {{ {call} }}")
    assert written in rt.print(module, style="tvm")
    assert written not in rt.print(module)
    rt.save(module, tmp_path / "a.json", style="tvm")
    assert rt.structural_equal(rt.load(tmp_path / "a.json"), rt.parse(rt.print(module, style="tvm")))

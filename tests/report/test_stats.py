import json

import numpy
import pytest
from hypothesis import given
from op_calls import program

import relaytext as rt
from relaytext.testing.strategies import modules

HEAD = "def @main(%x: Tensor[(2, 8), int8], %w: Tensor[(8, 8), int8], %c: bool)"
DENSE = 2 * 8 * 8
TWICE = "def @twice(%f, %a) { %f(%f(%a)) }"
QUANTIZED = "i[] i[] f[] f[]"


def stats(body, more=""):
    return rt.stats(rt.parse(f"{HEAD} {{ {body} }} {more}"))


@pytest.mark.parametrize(
    ("args", "name", "attrs", "macs"),
    [
        ("f[2,4,7] f[6,4,3]", "nn.conv1d", "", 2 * 6 * 5 * 4 * 3),
        ("f[1,4,9,9] f[6,2,3,3]", "nn.conv2d", "strides=[2, 2], groups=2", 6 * 4 * 4 * 2 * 9),
        ("f[1,5,5,4] f[3,3,4,6]", "nn.conv2d", 'data_layout="NHWC", kernel_layout="HWIO"', 6 * 9 * 4 * 9),
        ("f[1,4,5,5] f[4,2,3,3]", "nn.conv2d", "groups=4, channels=8, kernel_size=[3, 3]", 8 * 9 * 9),
        ("f[1,2,4,4,4] f[3,2,1,2,2]", "nn.conv3d", "", 3 * 4 * 9 * 2 * 4),
        ("f[1,4,5,5] f[4,3,2,2]", "nn.conv2d_transpose", "strides=[2, 2], groups=2", 100 * 3 * 4),
        (f"b[2,8] b[5,8] {QUANTIZED}", "qnn.dense", 'units=5, out_dtype="int32"', 80),
        ("f[8,2] f[8,5]", "nn.matmul", "transpose_a=True", 80),
        ("f[3,2,8] f[1,5,8]", "nn.batch_matmul", "transpose_b=True", 240),
        ("f[2,8] f[3,8,4]", "nn.contrib_dense_pack", 'weight_layout="NC4n"', 2 * 12 * 8),
        ("(f[2,8],f[8,5])", "einsum", 'equation="ij,jk->ik"', 80),
        ("(f[2,8],)", "einsum", 'equation="ij->ji"', 0),
        ("f[2,8] f[7] i[7] i[6]", "nn.sparse_dense", "", 14),
        ("f[2,8] f[2,8]", "multiply", "", 0),
        ("f[?,8] f[5,8]", "nn.dense", "", None),
    ],
)
def test_the_macs_of_a_call(args, name, attrs, macs):
    assert rt.stats(rt.parse(program(args, name, attrs))).macs == macs


@pytest.mark.parametrize(
    ("body", "more", "runs", "note"),
    [
        (
            "@f(@f(%x, %w), %w)",
            "def @f(%a, %b) { @g(@g(%a, %b), %b) } def @g(%a, %b) { nn.dense(%a, %b) }",
            4,
            "",
        ),
        ("let %f = fn (%a) { nn.dense(%a, %w) }; %f(%f(%x))", "", 2, ""),
        ("%0 = nn.dense(%x, %w); let %f = fn (%a) { %a + %0 }; %f(%f(%0))", "", 1, ""),
        ("@twice(fn (%a) { nn.dense(%a, %w) }, %x)", TWICE, 2, ""),
        ("let %f = fn (%a) { nn.dense(%a, %w) }; @twice(%f, %f(%x))", TWICE, 3, ""),
        ("let %f = @make(%w); %f(%f(%f(%x)))", "def @make(%b) { fn (%a) { nn.dense(%a, %b) } }", 3, ""),
        ("@twice(fn (%a) { nn.dense(%a, %w) }, @twice(fn (%a) { %a }, %x))", TWICE, 1, "at run time"),
        ("%x", "def @f(%a: Tensor[(8, 8), int8]) { nn.dense(%a, %a) }", 0, ""),
        ("if (%c) { nn.dense(%x, %w) } else { nn.dense(abs(%x), %w) }", "", 2, "Every branch"),
        ("(let %f = fn (%a) { if (%c) { %a } else { %f(nn.dense(%a, %w)) } }; %f)(%x)", "", 1, "a loop"),
    ],
)
def test_a_function_counts_for_each_call_and_a_loop_once(body, more, runs, note):
    found = stats(body, more)
    assert found.macs == runs * DENSE
    assert note in " ".join(found.notes) if note else not found.notes


@pytest.mark.parametrize(
    ("body", "peak"),
    [
        ("abs(abs(abs(%x)))", 16 + 64 + 1 + 16),
        ('cast(abs(%x), dtype="int64")', 16 + 128),
        ('%0 = cast(%x, dtype="int64"); abs(abs(%0)) + %0', 3 * 128),
        ('let %t = (cast(%x, dtype="int64"),); abs(abs(%t.0)) + %t.0', 3 * 128),
        ('let %f = fn (%a) { %a + %x }; %f(cast(cast(%x, dtype="int64"), dtype="int8"))', 16 + 128 + 16),
        ('fn (%a, Primitive=1) { sum(abs(cast(%a, dtype="int64")), axis=None) }(%x)', 16 + 2 * 128),
    ],
)
def test_a_value_is_live_until_its_last_use(body, peak):
    assert stats(body).peak_bytes == peak


def test_weights_and_inputs_are_counted_apart():
    text = "fn (%x: Tensor[(4), float32]) { %0 = meta[relay.Constant][0]; %x * %0 + %0 }"
    found = rt.stats(rt.parse_expr(text, meta={"relay.Constant": [numpy.ones(4, "float32")]}))
    assert (found.weight_bytes, found.input_bytes, found.peak_bytes) == (16, 16, 32)
    assert [(row.name, row.calls, row.output_bytes) for row in found.operators] == [
        ("add", 1, 16),
        ("multiply", 1, 16),
    ]


@pytest.mark.parametrize("call", ["fork.gemm(%x)", "call_lowered(@kernel, (%x,))"])
def test_what_is_not_understood_makes_the_macs_unknown_and_is_named(call):
    found = stats(call)
    assert (found.macs, "<string>:1:" in found.notes[0]) == (None, True)


def test_the_command(command, tmp_path):
    (path := tmp_path / "a.relay").write_text(f"{HEAD.replace('2,', '?,')} {{ abs(nn.dense(%x, %w)) }}")
    assert json.loads(command("stats", path, "--json")[1])["macs"] is None
    status, out, _ = command("stats", path, "--input", "x=100,8")
    assert status == 0
    assert out.splitlines() == [
        "6,400 MACs",
        "    0 bytes of weights",
        "  865 bytes of inputs",
        "1,665 bytes live at the peak",
        "",
        "operator  calls   MACs   share  output bytes",
        "nn.dense      1  6,400  100.0%           800",
        "abs           1                          800",
    ]


@given(modules(well_typed=True))
def test_any_program_has_a_report_and_its_inputs_fit_in_the_peak(module):
    found = rt.stats(module)
    assert "MACs" in str(found)
    assert found.peak_bytes is None or found.peak_bytes >= found.input_bytes

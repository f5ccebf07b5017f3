import subprocess
import sys

import numpy
import pytest
from exporting import assert_exports_the_same, session_of
from support import CORPUS

import relaytext as rt
from relaytext.export import model
from relaytext.transform.filling import with_random_constants

X = "%x: Tensor[(3), float32]"
LAYER = """def @main(%x: Tensor[(?, 20), float32], %w: Tensor[(20, 20), float32]) {
  %0 = nn.dense(%x, %w) /* span=fc:0:0 */;
  %1 = nn.relu(%0) /* span=act:0:0 */;
  (nn.dense(%1, %w) /* span=fc:0:0 */, %x, %1, %1)
}"""
LOOP = """def @main(%x: Tensor[(2), float32], %n: int32) {
  let %go = fn (%i: int32, %rows: Tensor[(?), float32], %step: Tensor[(2), float32]) -> Tensor[(?), float32] {
    if (%i < %n) {
      if (%i == 1) { %go(%i + 2, %rows * 2f, %step) } else { %go(%i + 1, concatenate((%rows, %step)), %step) }
    } else { negative(%rows) }
  };
  %go(0, %x, %x)
}"""


def kinds(exported):
    return [node.op_type for node in exported.graph.node]


def test_the_graph_has_one_node_for_a_layer_with_the_programs_names():
    graph = rt.to_onnx(rt.parse(LAYER)).graph
    assert [(node.op_type, node.name) for node in graph.node[:3]] == [
        ("Gemm", "fc"),
        ("Relu", "act"),
        ("Gemm", "fc_1"),
    ]
    assert [each.name for each in graph.input] == ["x", "w"]
    assert [each.name for each in graph.output] == [f"output_{at}" for at in range(4)]
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "x_size_0"
    assert_exports_the_same(rt.parse(LAYER))


def test_the_opset_is_raised_only_where_a_node_needs_it():
    text = "fn (%x: Tensor[(2, 3), int32]) { max(OP(%x, %x), axis=[1]) }"
    for name, opset in [("add", 17), ("bitwise_and", 18)]:
        module = rt.parse(text.replace("OP", name))
        assert rt.to_onnx(module).opset_import[0].version == opset
        assert_exports_the_same(module)


@pytest.mark.parametrize("turns", [0, 1, 6])
def test_a_function_that_ends_by_calling_itself_is_a_loop_of_what_changes(turns):
    module = rt.parse(LOOP)
    (loop,) = [node for node in rt.to_onnx(module).graph.node if node.op_type == "Loop"]
    assert len(loop.output) == 2
    assert_exports_the_same(module, {"x": numpy.float32([1, 2]), "n": numpy.array(turns, "int32")})


@pytest.mark.parametrize(
    "text",
    [
        f"fn ({X}) {{ if (sum(%x) > 0f) {{ (%x, exp(%x)) }} else {{ (%x, %x) }} }}",
        f"fn ({X}) {{ let %r = ref(%x); let %_ = ref_write(%r, exp(ref_read(%r))); ref_read(%r) + %x }}",
        f"fn ({X}) {{ let %twice = fn (%f, %v) {{ %f(%f(%v)) }}; %twice(fn (%y) {{ %y * %x }}, %x) }}",
        f"""fn ({X}) {{ fn (%y, Primitive=1) {{
          device_copy(tanh(%y), src_virtual_device="cpu:0", dst_virtual_device="cuda:0") }}(%x) }}""",
        f"""type O {{ Some(Tensor[(3), float32]), No }}
        def @main({X}) {{ match (Some(%x)) {{ No => %x, Some(%y) => exp(%y) }} }}""",
        "fn (%p: (float32, Tensor[(2), float32])) { %p.0 * %p.1 }",
        "fn (%x: Tensor[(?, ?, 4), float32]) { reshape(%x, newshape=[-3, -4, 2, -1]) + mean(%x) }",
        "fn (%x: Tensor[(?, 2, ?, 3), float32]) { "
        'layout_transform(%x, src_layout="NCHW", dst_layout="NHWC2c") }',
        'fn (%x: Tensor[(?, 3), float32]) { dyn.reshape(%x, reverse(shape_of(%x, dtype="int64"), axis=0)) }',
    ],
)
def test_a_program_computes_the_same(text):
    for seed in range(3):
        module = rt.parse(text)
        assert_exports_the_same(module, rt.random_inputs(module, seed=seed))


@pytest.mark.parametrize("file", sorted(CORPUS.glob("networks/*.relay")), ids=lambda path: path.stem)
def test_a_network_computes_the_same(file):
    assert_exports_the_same(with_random_constants(rt.load(file), 0))


def test_a_long_chain_of_functions_uses_no_stack():
    chain = [f"def @f{at}({X}) -> Tensor[(3), float32] {{ abs(@f{at + 1}(%x)) }}" for at in range(1200)]
    module = rt.parse("\n".join([*chain, f"def @f1200({X}) {{ %x }}", f"def @main({X}) {{ @f0(%x) }}"]))
    assert kinds(rt.to_onnx(module)) == ["Abs"] * 1200


def test_one_error_lists_each_call_that_cannot_go():
    text = f"""def @depth(%n: int32) -> int32 {{ if (%n < 1) {{ 0 }} else {{
      1 + @depth(%n - 1) }} }}
    def @main({X}, %n: int32) {{
      %0 = npu.pack(%x);
      %1 = unique(%x);
      %2 = reinterpret(%1.0, dtype="int32");
      (exp(%0), %2, @depth(%n), %x + meta[relay.Constant][0])
    }}"""
    with pytest.raises(rt.ExportError) as caught:
        rt.to_onnx(rt.parse(text))
    assert [problem.location.line for problem in caught.value.problems] == [2, 4, 5, 6, 7]
    for words in (
        "no recursion",
        "npu.pack is not an operator",
        "unique: ONNX has no",
        "meta[relay.Constant][0]",
    ):
        assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("fn (%x) { %x }", "%x has no type"),
        (f"fn ({X}) {{ () }}", "one or more tensors"),
        (f"fn ({X}) {{ fn () {{ %x }} }}", "one or more tensors"),
        ("fn (%c: bool) { let %r = ref(1); if (%c) { ref_write(%r, 2) } else { () } }", "within a branch"),
        ("def @main(%n: int32) -> int32 { @main(%n + 1) }", "never ends"),
        ("fn (%c: bool) {" + "if (%c) {" * 31 + "1" + "} else { 2 }" * 31 + "}", "more than 30 deep"),
    ],
)  # fmt: skip
def test_what_onnx_cannot_say_is_refused(text, words):
    with pytest.raises(rt.ExportError, match=words):
        rt.to_onnx(rt.parse(text))


COUNTING = """def @main(%x: Tensor[(3), float32], %n: int32) {
  let %r = ref(%x);
  let %bump = fn () { ref_write(%r, ref_read(%r) * 2f) };
  let %go = fn (%i: int32) -> () { BODY };
  let %done = %go(TURNS);
  ref_read(%r)
}"""


@pytest.mark.parametrize(
    ("body", "turns"),
    [
        ("let %u = %bump(); if (%i > 0) { %go(%i - 1) } else { () }", "0"),
        ("let %u = %bump(); if (%i > 0) { %go(%i - 1) } else { () }", "2"),
        ("if (%i > 0) { let %u = %bump(); %go(%i - 1) } else { () }", "3"),
        ("if (%i > 0) { %go(%i - 1) } else { %bump() }", "%n"),
        ("if (%n > 0) { if (%i > 0) { %go(%i - 1) } else { () } } else { () }", "0"),
    ],
)
def test_a_write_in_a_recursive_function_happens_as_often_as_in_the_program(body, turns):
    module = rt.parse(COUNTING.replace("BODY", body).replace("TURNS", turns))
    assert_exports_the_same(module, {"x": numpy.float32([1, 2, 3]), "n": numpy.array(4, "int32")})


def test_a_loop_that_cannot_go_is_refused_for_what_it_holds():
    body = "if (%i > 0) { let %u = %bump(); %go(%i - 1) } else { () }"
    with pytest.raises(rt.ExportError) as caught:
        rt.to_onnx(rt.parse(COUNTING.replace("BODY", body).replace("TURNS", "%n")))
    (only,) = caught.value.problems
    assert "written within a branch or a loop" in str(only)


def test_a_loop_whose_nodes_depend_on_its_turn_is_unrolled():
    text = """def @go(%x: Tensor[(4), int8], %scale: float32) -> Tensor[(4), int8] {
      if (%scale < 0.2f) { %x }
      else { @go(qnn.requantize(%x, %scale, 0, 1f, 0, out_dtype="int8"), %scale / 2f) }
    }
    def @main(%x: Tensor[(4), int8]) { @go(%x, 0.9f) }"""
    assert_exports_the_same(rt.parse(text), {"x": numpy.int8([127, -128, 50, 3])})


def test_the_work_on_loops_within_loops_stays_small(monkeypatch):
    monkeypatch.setattr("relaytext.export.tracing.MAX_CALLS", 200)
    loop = "def @fN(%i: int32, %a: int32) -> int32 { if (%i > 0) { @fN(%i - 1, @fM(2, %a)) } else { %a } }"
    loops = [loop.replace("N", str(at + 1)).replace("M", str(at)) for at in range(6)]
    ends = ["def @f0(%i: int32, %a: int32) { %a + 1 }", "def @main(%x: int32) { @f6(2, %x) }"]
    assert_exports_the_same(rt.parse("\n".join(loops + ends)))


@pytest.mark.parametrize(
    ("type_", "shape", "body"),
    [
        ("(2, ?), bool", (2, 0), "(any(%x, axis=[1]), all(%x, axis=[1]))"),
        ("(2, 0), int8", (2, 0), "max(%x, axis=[1])"),
        ("(0, 3, 4), float64", (0, 3, 4), "nn.conv1d(%x, ones(shape=[2, 3, 2], dtype='float64'))"),
        ("(0, 3, 4, 4), float32", (0, 3, 4, 4), "nn.max_pool2d(%x, pool_size=[2, 2], layout='NHWC')"),
        ("(1, 1, ?, ?), float32", (1, 1, 5, 7), "nn.upsampling(%x, scale_h=2.5f, scale_w=0.5f)"),
    ],
)
def test_empty_tensors_and_sizes_that_are_rounded(type_, shape, body):
    module = rt.parse(f"fn (%x: Tensor[{type_}]) {{ {body} }}".replace("'", '"'))
    assert_exports_the_same(module, rt.random_inputs(module, shapes={"x": shape}))


PADDED = "nn.pad(%x, 0f, pad_width=[[0, 0], [0, 0], [2, 2], [2, 2]])"


@pytest.mark.parametrize(
    ("dtype", "body"),
    [
        ("float32", f"nn.max_pool2d({PADDED}, pool_size=[3, 3])"),
        ("float32", f"nn.avg_pool2d({PADDED}, pool_size=[2, 2])"),
        ("int32", "1 / %x * (%x * 5)"),
        ("float64", "clip(nn.relu(%x), a_min=-1f, a_max=6f)"),
        ("float64", "%x / sqrt(mean(power(%x, 2f64), axis=[-1], keepdims=True) + 9f64) * %g"),
        ("float64", "cos(%x * sigmoid(%x))"),
        ("float64", "nn.batch_matmul(squeeze(%x, axis=[0]), squeeze(%x, axis=[0]), transpose_b=True) * 2f64"),
    ],
)
def test_calls_that_onnxruntime_would_fuse_wrongly(dtype, body):
    module = rt.parse(f"fn (%x: Tensor[(1, 2, 2, 2), {dtype}], %g: Tensor[(2), {dtype}]) {{ {body} }}")
    data = numpy.arange(-9, -1).reshape(1, 2, 2, 2).astype(dtype)
    assert_exports_the_same(module, {"x": data, "g": numpy.ones(2, dtype)})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("scatter(%x, %x, %x)", "scatter: ONNX has no such operator"),
        ('random.threefry_split(zeros(shape=[10], dtype="uint64"))', "split: ONNX has no such operator"),
        ('dft(cast(%x, dtype="int32"), cast(%x, dtype="int32"), inverse=False)', "computed in int32"),
        ("nn.conv2d(%y, %y, groups=3, channels=6, kernel_size=[1, 1])", "size"),
    ],
)
def test_a_refusal_gives_a_reason_that_holds_for_onnx(call, words):
    with pytest.raises(rt.ExportError, match=words):
        rt.to_onnx(rt.parse(f"fn ({X}, %y: Tensor[(?, ?, ?, ?), float32]) {{ {call} }}"))


def test_convert_binds_weights_and_fixes_shapes(command, tmp_path):
    source, weights, output = tmp_path / "net.relay", tmp_path / "net.params", tmp_path / "net.onnx"
    source.write_text(LAYER)
    inputs = rt.random_inputs(rt.parse(LAYER), shapes={"x": (5, 20)})
    rt.save_params({"w": inputs["w"]}, weights)
    assert command("convert", source, output, "--params", weights, "--input", "x=5,20") == (0, "", "")
    session = session_of(str(output))
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("x", [5, 20])]
    wanted = rt.evaluate(rt.parse(LAYER), inputs)[0]
    assert numpy.allclose(session.run(None, {"x": inputs["x"]})[0], wanted, atol=1e-5)


def test_a_model_is_no_input(command, tmp_path):
    rt.save(rt.parse(LAYER), tmp_path / "net.onnx")
    status, _, errors = command("stats", tmp_path / "net.onnx")
    assert (status, "net.onnx: this is an ONNX model" in errors) == (2, True)


def test_a_refusal_writes_no_file(command, tmp_path):
    (tmp_path / "a.relay").write_text(f"fn ({X}) {{ npu.pack(%x) }}")
    status, _, errors = command("convert", tmp_path / "a.relay", tmp_path / "a.onnx")
    assert (status, "a.relay:1:" in errors) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["a.relay"]


def test_weights_that_are_too_large_for_the_model_go_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "MAX_INLINE_BYTES", 1000)
    module = rt.parse(LAYER)
    inputs = rt.random_inputs(module)
    bound = module.with_function("main", rt.Bind(module["main"], {"w": inputs["w"]}))
    with pytest.raises(rt.RelayTextError, match="file beside it"):
        rt.to_onnx(bound)
    rt.save(bound, tmp_path / "net.onnx")
    assert (tmp_path / "net.onnx").stat().st_size < 1000 < (tmp_path / "net.onnx.data").stat().st_size
    result = session_of(str(tmp_path / "net.onnx")).run(None, {"x": inputs["x"]})[0]
    assert numpy.allclose(result, rt.evaluate(module, inputs)[0], atol=1e-5)


def test_without_onnx_the_error_names_the_extra():
    script = "import sys, relaytext as rt; sys.modules['onnx'] = None; rt.to_onnx(rt.parse('1'))"
    assert (
        '".[onnx]"' in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )

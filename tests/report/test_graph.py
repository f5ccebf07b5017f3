import re
import shutil
from xml.etree import ElementTree

import pytest
from support import every_text

import relaytext as rt
from relaytext.report.dot import is_large, render
from relaytext.report.graph import to_dot

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")

PLANNED = """
def @main(%x {virtual_device="cpu:0"}: Tensor[(2, 8), float32], virtual_device="cuda:0") {
  %0 = exp(%x) /* ty=Tensor[(2, 8), float32] */;
  %1 = on_device(%0, virtual_device="cpu:0", constrain_result=True);
  %2 = device_copy(%1, src_virtual_device="cpu:0", dst_virtual_device="cuda:0");
  %3 = fn (%p, Primitive=1) { log(%p) };
  %3(%2)
}"""


class Picture:
    def __init__(self, text):
        self.dot = to_dot(rt.parse(text))
        found = re.findall(r"^(n\d+) \[(.*)\]$", self.dot, re.MULTILINE)
        looks = {name: dict(re.findall(r'(\w+)="(.*?)"', look)) for name, look in found}
        self.labels = [look["label"] for look in looks.values()]
        self.colours = {look["label"]: look["fillcolor"] for look in looks.values()}
        self.edges = {
            (looks[a]["label"], looks[b]["label"]): label
            for a, b, label in re.findall(r'^(n\d+) -> (n\d+)(?: \[label=" (.*?)")?', self.dot, re.MULTILINE)
        }


def test_operators_have_the_colour_that_the_legend_gives_their_device():
    colours = Picture(PLANNED).colours
    assert colours["exp"] == colours["cpu:0"] != colours["cuda:0"] == colours["log"]


def test_a_copy_shows_its_devices_and_size():
    picture, copy = Picture(PLANNED), "device_copy\\ncpu:0 → cuda:0\\n64 bytes"
    assert picture.edges["exp", copy] == "2×8"
    assert picture.colours[copy] == f"{picture.colours['exp']};0.5:{picture.colours['log']}"


def test_data_flows_through_the_cluster_of_a_fused_function():
    picture = Picture(PLANNED)
    (cluster,) = re.findall(r'label="primitive fn"\n(.*?)\n}', picture.dot, re.DOTALL)
    assert re.findall(r'label="(.*?)"', cluster) == ["log"]
    assert ("log", "result") in picture.edges


def test_hints_colour_what_they_can():
    colours = Picture('fn (%x, %y) { (on_device(exp(%x), virtual_device="cuda:0"), log(%y)) }').colours
    assert colours["exp"] == colours["cuda:0"] != colours["log"] == colours["not known"]


def test_devices_that_read_alike_are_told_apart():
    device = 'VirtualDevice(device_type=2, virtual_device_id=0, target="cuda -arch=sm_{}")'.format
    picture = Picture(f"fn (%x {{virtual_device={device(80)}}}, %y {{virtual_device={device(90)}}}) {{ 0 }}")
    (legend,) = [label for label in picture.labels if "sm_90" in label]
    assert picture.colours["%x"] != picture.colours["%y"] == picture.colours[legend]


def test_lets_and_fields_are_edges_and_scalars_are_text():
    picture = Picture("fn (%x) { let %parts = split(%x); let %a = %parts.1; add(%a, 2) }")
    assert picture.edges == {("%x", "split"): "", ("split", "add(·, 2)"): ".1", ("add(·, 2)", "result"): ""}
    assert "devices" not in picture.dot


def test_a_value_that_a_closure_shares_stays_outside_it():
    dot = Picture("fn (%x) { %0 = exp(%x); (fn () { log(%0) }, %0) }").dot
    (cluster,) = re.findall(r'label="fn"\n(.*?)\n}', dot, re.DOTALL)
    assert re.findall(r'label="(.*?)"', cluster) == ["log", "result"]


def test_the_size_is_linear_in_shared_and_nested_programs():
    def size(depth):
        value = x = rt.Var("x")
        for _ in range(depth):
            value = rt.Call(rt.Function([], rt.Call(rt.Op("add"), [value, value])), [])
        return len(to_dot(rt.Module.from_expr(rt.Function([x], value))))

    assert size(2000) < 11 * size(200)


@every_text
def test_every_operator_is_drawn(path):
    module = rt.load(path)
    calls = [node for node in rt.walk(module) if isinstance(node, rt.Call) and isinstance(node.op, rt.Op)]
    dot = to_dot(module)
    for name in {call.op.name for call in calls if call.op.name.isidentifier()} - {"on_device"}:
        drawn = re.findall(rf'^n\d+ .*label="{name}["(\\]', dot, re.MULTILINE)
        assert len(drawn) >= sum(call.op.name == name for call in calls)


@needs_graphviz
def test_names_stay_text():
    name = 'a"]; \\N &lt; <b>\\'
    x = rt.Var(name)
    svg = render(to_dot(rt.Module.from_expr(rt.Call(rt.Op(name), [x], span=rt.Span(name)))), "svg")
    texts = [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]
    assert texts == [f"%{name}", name, "result"]
    links = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}a")
    assert [link.get("{http://www.w3.org/1999/xlink}title") for link in links] == [name]


def test_data_flows_through_partitions_in_the_colours_of_their_compilers():
    picture = Picture("""
    def @main(%x) { %0 = @a(%x); sign(@c(@b(%0.0), %0.1)) }
    def @a(%i, Compiler="dsp") { (exp(%i), erf(%i)) }
    def @b(%i, Compiler="npu") { log(%i) }
    def @c(%i, %j, Compiler="dsp") { add(%i, %j) }""")
    assert {("%x", "exp"), ("exp", "log"), ("log", "add"), ("erf", "add"), ("add", "sign")} <= {
        *picture.edges
    }
    colours = picture.colours
    assert colours["exp"] == colours["add"] == colours["dsp"] != colours["log"] == colours["npu"]
    assert colours["sign"] == colours["host"] not in (colours["dsp"], colours["npu"])
    assert "tuple" not in picture.labels


def test_a_lowered_program_shows_data_flowing_from_kernel_to_kernel():
    picture = Picture("""def @main(%x, %n) {
      let %s = memory.alloc_storage(16i64, %n, 64i64);
      let %t = memory.alloc_tensor(%s, 0i64, %n);
      let %done = vm.invoke_tvm_op(@first, (%x,), (%t,));
      let %gone = memory.kill(%x);
      call_lowered(@second, (%t,))
    }""")
    first, second = "vm.invoke_tvm_op\\n@first", "call_lowered\\n@second"
    assert picture.edges == {
        ("%x", first): "",
        ("%n", first): "size",
        (first, second): "",
        (second, "result"): "",
    }
    assert len(picture.labels) == 5


def test_a_far_input_is_named_and_not_drawn_as_an_edge():
    steps = "".join(f"%{k + 1} = exp(%{k});\n" for k in range(50))
    picture = Picture(f"fn (%x) {{\n%0 = abs(%x);\n{steps}add(%0, %50) }}")
    assert ("from abs\\nline 2", "add") in picture.edges
    assert ("abs", "add") not in picture.edges


def test_long_names_keep_their_ends_and_sizes_lose_their_widths():
    name = "%encoder.layer.0.attention.output.projection."
    picture = Picture(f"fn ({name}weight: Tensor[(2i64, 3i64), float32]) {{ exp({name}weight) }}")
    assert picture.edges["%encoder.laye…on.output.projection.weight", "exp"] == "2×3"


def test_shapes_are_inferred_as_far_as_the_operators_are_known():
    edges = Picture("fn (%x: Tensor[(2, 3), float32]) { log(mine(sum(%x, axis=[0]))) }").edges
    assert (edges["sum", "mine"], edges["mine", "log"]) == ("3", "")


def test_folding_draws_each_region_and_composite_as_one_box():
    text = """def @dsp_0(%a, %b, Compiler="dsp") { %b * %b * fn (%p, Composite="dsp.abs") { abs(%p) }(%a) }
    def @main(%x, %w) { let %f = fn (%q, Composite="cpu.exp") { exp(%q) }; %f(log(@dsp_0(%f(%x), %w))) }"""
    dot = to_dot(rt.parse(text), fold=True)
    assert re.findall(r'^n\d+ \[.*?label="(.*?)"', dot, re.MULTILINE) == [
        "%x",
        r"cpu.exp\nexp",
        r"@dsp_0\nmultiply×2, dsp.abs\n+ 1 input of its own",
        "log",
        r"cpu.exp\nexp",
        "result",
        "dsp",
        "host",
    ]
    assert dot.count("->") == 5 + 1  # the last is within the legend


def test_only_a_large_picture_is_laid_out_in_a_hurry():
    def chain(length):
        return to_dot(rt.parse(f"fn (%x) {{ {'abs(' * length}%x{')' * length} }}"))

    assert (is_large(chain(100)), is_large(chain(2600))) == (False, True)

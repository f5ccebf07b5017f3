import re

import pytest
from support import every_text

import relaytext as rt
from relaytext.cli.nodes import NodeNames, find_node

TEXT = """def @other(%p) {
  %0 = sign(%p) /* span=twice:0:0 */;
  ceil(%0)
}
def @main(%x, %"a b") {
  %0 = exp(abs(%x)) /* span=stem:0:0 */;
  %1 = log(%0) /* span=stem:0:0 */;
  %2 = fn (%p, Primitive=1) {
    %7 = erf(%p) /* a comment; with } in it */;
    tanh(%7) /* span=twice:0:0 */
  };
  %3 = %1;
  let %v = %2(%3) * 2f;

  (%v, %"a b")
}"""


def found(words):
    node = find_node(rt.parse(TEXT), words, "net.relay")
    return getattr(node, "op_name", None) or getattr(node, "name_hint", type(node).__name__)


@pytest.mark.parametrize(
    ("words", "node"),
    [
        *[("%1", "log"), ("%2", "Function"), ("%7", "erf"), ("%3", "log")],
        *[("%x", "x"), ("%v", "v"), ('%"a b"', "a b")],
        *[("6", "exp"), ("6:12", "abs"), ("8", "Function"), ("13", "multiply"), ("15", "Tuple")],
        ("stem", "log"),
    ],
)
def test_a_node_is_found(words, node):
    assert found(words) == node


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("%0", "%0 is ambiguous: sign(...) at 2:8, exp(...) at 6:8"),
        ("%p", "%p is ambiguous: %p at 1:12, %p at 8:12"),
        ("twice", "twice is ambiguous: sign(...) at 2:8, tanh(...) at 10:5"),
        ("%9", "no temp or variable in use is called %9; did you mean %7?"),
        ("stme", "no span is called stme; did you mean stem?"),
        ("14", "line 14 has no node; try line 13 or 15"),
        ("7:1", "no node starts at 7:1; that line has log(...) at 7:8"),
    ],
)
def test_a_miss_names_what_is_near(words, message):
    with pytest.raises(rt.RelayTextError) as caught:
        found(words)
    assert str(caught.value) == f"net.relay: {message}"


@every_text
def test_each_temp_of_an_operator_means_that_call(path):
    text = rt.print(rt.load(path))
    mod = rt.parse(text)
    temps = re.findall(r"^ *(%\d+) = ([a-z][\w.]*)\([^{\n]*;$", text, re.MULTILINE)
    for temp, name in temps[:3] + temps[-3:]:
        if text.count(f"{temp} = ") == 1 and not name.startswith("ref"):
            assert find_node(mod, temp, "").op_name == name


def test_each_call_has_a_name_that_leads_back_to_it():
    text = rt.parse(
        "def @main(%x) {\n  %0 = exp(abs(%x));\n  let %v = log(%0);\n  tanh(%v) /* span=head:0:0 */\n}"
    )
    for mod, wanted in (
        (text, ["2:12", "%0", "%v", "4:3"]),
        (rt.load_json(rt.save_json(text)), ["#0", "#1", "%v", "head"]),
    ):
        names, graph = NodeNames(mod, "net"), rt.ir.Graph(mod)
        calls = [node for node in graph.order if isinstance(node, rt.Call)]
        assert list(map(names.name_of, calls)) == wanted
        assert [graph.value_of(names.find(words)) for words in wanted] == calls

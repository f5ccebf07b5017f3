import pickle

import pytest
from support import fixture_text, refusal

import relaytext as rt


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("§", "holds no program"),
        ("// only a remark§", "holds no program"),
        ("fn () {\n  %0 = f()\n  §g(%0)\n}", "expected `;`, found `g`"),
        ("§[1]", "expected `def`, `type`, an expression"),
        ("(4, 5 §6)", "expected `)`, `,` or `;`, found `6`"),
        ("fn () { 1; §}", "ends with its result"),
        ("fn () { f(1)§", "the text is cut short"),
        ("fn (%x: Tensor[(1, 2§", "the text is cut short"),
        ("def @f() {\n  %0 = g();\n§...\n}", "the text is cut short"),
        ("if (True) { 1 } else §if (True) { 2 } else { 3 }", "write else { if"),
        ("fn (%x) { §-%x }", "no unary minus"),
        ("fn (%x) { %x\n§-1 }", "put a space after"),
        ("1\n§/* never /* really */ closed\n2", "comment is never closed"),
        ('f(k=§"open\\")', "string is never closed"),
        ("def @f() { 1 }\n§\0def @g() { 2 }", "found U+0000"),
        ("fn (%my §input: int8) { 1 }", "needs quotes"),
        ("fn (%rows,cols§: int8) { 1 }", "needs quotes"),
        ("f(layout=§“NHWC”)", "straight quotes"),
        ("fn (%x: §flaot) { %x }", "did you mean float"),
        ("fn (%weight) { §%wieght }", "%wieght is not defined here; did you mean %weight?"),
        ("fn (%weight) { exp(§weight) }", "did you mean %weight?"),
        ("(let %v = 2; %v, §%v)", "its scope has ended"),
        ("let %u = §%v; let %v = 1; %u", "%v is used before it is defined"),
        ("f(§%4)", "%4 is not defined"),
        ("%1 = f(§%0); %0 = g(); %1", "%0 is used before it is defined"),
        ("%1 = f(§%0); if (%1) { %0 = g(%1); %0 } else { 1 }", "in terms of itself"),
        ("fn (%v: int8, §%v) { %v }", "%v is bound twice"),
        ("match (1) { (%v, §%v) => %v }", "%v is bound twice"),
        ("free_var %v; free_var §%v; %v", "%v is already defined"),
        ("def @g() { 1 }\n\ndef §@g() { 2 }", "@g is defined twice; the first is on line 1"),
        ("type T { A } type §T { B }", "type T is defined twice"),
        ("type T { A } type U { §A }", "constructor A is defined twice"),
        ("def @f() { §nil } type T { nil }", "move the type up"),
        ("fn [T, §T]() { 1 }", "T is listed twice"),
        ("sum(1, axis=[0], §axis=[1])", "axis is given twice"),
        ("sum(1, axis = [0], keepdims=1, §axis=[1])", "axis is given twice"),
        ("f(layout=§NHWC)", 'write "NHWC"'),
        ("f(§Tensor[(1), int8])", "is not an expression"),
        ("f(§meta[relay.attrs.XAttrs][0], 1)", "last argument"),
        ("exp(§2.0)", "write 2.0f for 2.0"),
        ("§40000i16", "does not fit in int16"),
        ("§1e39f", "does not fit in float32"),
        ("§99999999999999999999", "does not fit in int64"),
        ("§0x10", "0x10 is not a number"),
        ("fn (%t) { §%t.4294967296 }", "index of a field"),
        ("fn (%x: §uint256) { %x }", "1 to 255 bits"),
        ("fn (%x: §flaot16) { %x }", "did you mean float16?"),
        ("fn (%x: Tensor[(1), §itn64]) { %x }", "did you mean int64?"),
        ("fn (%x: Tensor[(§n), int8]) { %x }", "expected `)` or a size, found `n`"),
        ("§ref_write(1)", "takes 2 arguments"),
        ("§v0.0.1\nfn (%x) {\n  %0 = f(%x)\n  %0\n}", "version v0.0.1 has no semicolons"),
        ('§#[version = "9.9"] 1', "version v9.9"),
        ('fn (%x {virtual_device="cpu", §colour=2}) { %x }', "only virtual_device here, not colour"),
        ('fn (%x {§virtual_devcie="cpu"}) { %x }', "only virtual_device here, not virtual_devcie"),
        ('fn (%x <virtual_device=§"cdua:0">) { %x }', "did you mean cuda?"),
        ("fn (%x {virtual_device=§3}) { %x }", "expected a device"),
        ('#[device fast = "cuda"] fn (virtual_device=§fsat) { 1 }', "did you mean fast?"),
        ("f(d=VirtualDevice(§device_typ=1))", "did you mean device_type?"),
        (
            "f(d=VirtualDevice(device_type=1, target=Target(kind='cuda')§))",
            "is for cuda, but the device is cpu",
        ),
        ("f(d=VirtualDevice(target=Target(kind='c', attrs={'n': runtime.BoxInt(§zz)})))", "hexadecimal"),
    ],
)
def test_a_mistake_is_named_and_located(marked, message):
    before, _, after = marked.partition("§")
    error = refusal(before + after)
    assert message in error.message
    assert (error.line, error.column) == (before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1)


def test_an_error_shows_the_file_and_the_line_with_a_caret():
    error = refusal("fn (%x) {\n  exp(%y)\n}", lambda text: rt.parse(text, name="net.relay"))
    assert str(error) == "net.relay:2:7: %y is not defined here\n    exp(%y)\n        ^"
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_long_line_is_clipped_around_the_caret():
    _, line, caret = str(refusal("(" + "1, " * 500 + "\x1b" + ", 2" * 500 + ")")).split("\n")
    assert len(line) < 120
    assert "\x1b" not in line
    assert line[caret.index("^") - 3 :].startswith("1,  , 2")


def test_a_log_is_recognised_but_an_ordinary_mistake_is_not():
    dump = fixture_text("tvm/call-chain.relay")
    assert "relaytext log" in refusal(f"After FuseOps\n{dump}").message
    assert "relaytext log" in refusal(dump + dump).message
    assert "relaytext log" not in refusal(dump + "}").message
    assert "relaytext log" not in refusal(dump.replace(";", "", 1)).message


def test_parse_expr_refuses_a_module():
    assert "use parse" in refusal("def @main() { 1 }", rt.parse_expr).message


def test_wrong_arguments_are_our_errors():
    with pytest.raises(rt.RelayTextError, match="not bytes"):
        rt.parse(b"1")
    with pytest.raises(rt.RelayTextError, match="did you mean canonical"):
        rt.print(rt.const(1), style="cannonical")
    with pytest.raises(KeyError, match="did you mean @main"):
        rt.parse("1")["mian"]

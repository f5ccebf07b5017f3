import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_reads_back, nodes

import relaytext as rt
from relaytext.testing import strategies

CHAIN = """def @twice(%v: Tensor[(3), int8]) { add(%v, %v) }
def @spare() { 1 }
type Unused { U }
def @main(%a: Tensor[(2, 3), int8], %b: Tensor[(3), int8], %idle: bool) {
  %0 = sum(%a, axis=[0]) /* span=rows:0:0 */;
  %1 = @twice(%0);
  %2 = subtract(%1, %b);
  let %kept = abs(%2);
  let %other = negative(%kept);
  %3 = cast(%kept, dtype="int32");
  (%3, %other)
}
"""


def call(module, name):
    (found,) = [node for node in nodes(module, rt.Call) if node.op_name == name]
    return found


def errors(module):
    return [str(p) for p in (*rt.check(module), *rt.check_devices(module)) if p.severity == "error"]


def test_only_what_is_needed_comes_along():
    module = rt.parse(CHAIN)
    part = rt.extract(module, [call(module, "subtract")])
    assert (sorted(part.functions), list(part.type_definitions)) == (["main", "twice"], [])
    assert [param.name_hint for param in part["main"].params] == ["a", "b"]


def test_an_input_is_a_typed_parameter_and_a_let_stays_a_let():
    module = rt.parse(CHAIN)
    part = rt.extract(module, call(module, "cast"), inputs=[call(module, "subtract")])
    wanted = 'fn (%i: Tensor[(3), int8]) { let %kept = abs(%i); cast(%kept, dtype="int32") }'
    rt.assert_structural_equal(part, rt.parse(wanted))


def test_a_lets_variable_can_be_an_input():
    module = rt.parse(CHAIN)
    body = module["main"].body
    part = rt.extract(module, body, inputs=[body.var])
    wanted = 'fn (%k: Tensor[(3), int8]) { let %o = negative(%k); (cast(%k, dtype="int32"), %o) }'
    rt.assert_structural_equal(part, rt.parse(wanted))


def test_parameters_have_their_devices_and_results_are_gathered_on_one():
    text = 'fn (%p: float32) { log(on_device(exp(abs(%p)), virtual_device="cuda")) }'
    planned = rt.plan_devices(rt.parse(text), rt.CompilationConfig(["llvm", "cuda"]))
    part = rt.extract(planned, [call(planned, "log"), call(planned, "exp")], [call(planned, "abs")])
    assert [str(each.virtual_device) for each in (*part["main"].params, part["main"])] == ["cuda:0", "cpu:0"]
    assert errors(part) == []


def test_the_writes_before_a_read_come_along():
    module = rt.parse("fn () { let %r = ref(1); let %n = 5; ref_write(%r, 2); abs(ref_read(%r)) }")
    part = rt.extract(module, nodes(module, rt.RefRead))
    rt.assert_structural_equal(part, rt.parse("fn () { let %r = ref(1); ref_write(%r, 2); ref_read(%r) }"))


def test_reads_and_writes_keep_their_order():
    text = (
        "fn () { let %r = ref(1); let %old = ref_read(%r); ref_write(%r, 7); let %new = ref_read(%r); "
        "%new - %old }"
    )
    module = rt.parse(text)
    rt.assert_structural_equal(rt.extract(module, call(module, "subtract")), module)


def test_a_write_comes_along_if_a_function_may_read():
    module = rt.parse(
        "def @peek(%r) { ref_read(%r) } def @main(%r: ref(int32)) { ref_write(%r, 7); abs(@peek(%r)) }"
    )
    assert len(nodes(rt.extract(module, call(module, "abs")), rt.RefWrite)) == 1


def test_a_part_can_call_the_function_that_it_came_from():
    module = rt.parse("def @main(%n: int32) -> int32 { abs(@main(%n - 1)) }")
    part = rt.extract(module, module["main"].body.args)
    assert part["main"].body.op.name_hint == "main1"
    assert errors(part) == []


def test_a_part_of_a_loop_takes_the_loop_as_a_parameter():
    module = rt.parse("fn () { let %loop = fn (%n: int32) -> int32 { abs(%loop(%n)) }; %loop(3) }")
    part = rt.extract(module, call(module, "abs"))
    assert [param.name_hint for param in part["main"].params] == ["loop", "n"]
    assert errors(part) == []


def test_a_node_of_another_module_is_refused():
    with pytest.raises(rt.RelayTextError, match="is not part of this module"):
        rt.extract(rt.parse(CHAIN), [call(rt.parse(CHAIN), "sum")])


@given(strategies.modules(well_typed=True), st.data())
def test_any_part_passes_the_checks(module, data):
    values = [node for node in rt.walk(module) if not isinstance(node, (rt.Op, rt.Function, rt.GlobalVar))]
    output = data.draw(st.sampled_from(values))
    feeding = nodes(output, rt.Call)
    inputs = data.draw(st.lists(st.sampled_from(feeding), max_size=1)) if feeding else []
    part = rt.extract(module, [output], inputs)
    assert errors(part) == []
    assert_reads_back(part)


@pytest.mark.parametrize(
    ("arguments", "operators"),
    [
        (["--to", "rows"], ["sum"]),
        (["--to", "%2", "--from", "%1"], ["subtract"]),
        (["--to", "10", "%other", "--from", "%kept"], ["negative", "cast"]),
        (["--around", "%kept", "--radius", "1"], ["subtract", "abs", "negative", "cast"]),
        (["--around", "%2", "--radius", "0"], ["subtract"]),
    ],
)
def test_the_command_cuts_by_temp_line_or_span(command, tmp_path, arguments, operators):
    (path := tmp_path / "chain.relay").write_text(CHAIN)
    status, out, _ = command("extract", path, *arguments)
    assert status == 0
    assert sorted(node.op_name for node in nodes(rt.parse(out), rt.Call)) == sorted(operators)
    assert errors(rt.parse(out)) == []


def test_the_command_offers_a_near_miss(command, tmp_path):
    (path := tmp_path / "chain.relay").write_text(CHAIN)
    status, _, err = command("extract", path, "--to", "row")
    assert (status, err.partition("; ")[2]) == (2, "did you mean rows?\n")


def test_outputs_see_the_writes_between_them_even_in_a_condition():
    module = rt.parse("""fn () {
      let %r = ref(1);
      (abs(ref_read(%r)), if ((ref_write(%r, 5), True).1) { negative(ref_read(%r)) } else { 0 })
    }""")
    assert rt.evaluate(rt.extract(module, call(module, "negative"))) == -5
    assert rt.evaluate(rt.extract(module, [call(module, "negative"), call(module, "abs")])) == (-5, 1)


@pytest.mark.parametrize(
    ("text", "output", "inputs", "words"),
    [
        (
            "fn (%x) { let %s = vm.shape_of(%x); let %k = memory.kill(%x); %s }",
            "vm.shape_of",
            [],
            "lowered code",
        ),
        (
            "fn () { let %r = ref(1); let %f = fn () { abs(ref_read(%r)) }; %f() }",
            "abs",
            [],
            "an outer reference",
        ),
        ("fn (%r) { exp((ref_write(%r, 1f), 1f).1) + ref_read(%r) }", "add", ["exp"], "may write"),
        ("fn (%x) { (abs(%x), exp(%x)) }", "abs", ["exp"], "the part does not use it"),
    ],
)
def test_a_part_that_would_mean_something_else_is_refused(text, output, inputs, words):
    module = rt.parse(text)
    with pytest.raises(rt.RelayTextError, match=words):
        rt.extract(module, call(module, output), [call(module, name) for name in inputs])


def test_a_wrong_comment_does_not_become_the_result_type():
    module = rt.parse("fn (%x: Tensor[(5), int8]) { abs(max(%x) /* ty=Tensor[(5), int8] */) }")
    assert errors(rt.extract(module, call(module, "max"))) == []


def test_outputs_are_gathered_where_only_a_copy_tells_their_devices():
    module = rt.parse(
        'fn (%x: float32) { abs(device_copy(exp(%x), src_virtual_device="cpu", dst_virtual_device="cuda")) }'
    )
    assert errors(rt.extract(module, [call(module, "exp"), call(module, "abs")])) == []


def test_a_node_within_a_fused_function_is_computed_from_the_inputs_of_main(command, tmp_path):
    (path := tmp_path / "fused.relay").write_text("""def @main(%x: float32) {
      %0 = fn (%p: float32, Primitive=1) { log(abs(%p) /* span=inner:0:0 */) /* span=both:0:0 */ };
      tanh(%0(exp(%x)) /* span=both:0:0 */)
    }""")
    inner, both = (rt.parse(command("extract", path, "--to", span)[1]) for span in ("inner", "both"))
    rt.assert_structural_equal(inner, rt.parse("fn (%x: float32) { abs(exp(%x)) }"))
    assert isinstance(both["main"].body.op, rt.Function)


def test_hints_that_planning_would_reconcile_do_not_become_a_conflict():
    module = rt.parse("""fn (%p: float32, %flag <virtual_device="cuda">: bool) {
      (on_device(exp(%p), virtual_device="cpu"), on_device(abs(%p), virtual_device="cuda")).0
    }""")
    assert errors(module) == errors(rt.extract(module, module["main"].body)) == []


def test_outputs_that_only_hints_place_are_left_for_planning():
    mod = rt.parse("""def @main(%x: float32) {
      (on_device(exp(%x), virtual_device="cpu"), on_device(abs(%x), virtual_device="cuda"))
    }""")
    part = rt.extract(mod, [hint.args[0] for hint in mod["main"].body.fields])
    assert rt.check_devices(mod) == rt.check_devices(part) == []
    planned = rt.plan_devices(part, rt.CompilationConfig(["llvm", "cuda"]))
    devices = {getattr(node, "op_name", None): str(at) for node, at in rt.placement(planned).devices.items()}
    assert (devices["exp"], devices["abs"]) == ("cpu:0", "cuda:0")

from pathlib import Path

import numpy
import pytest

import relaytext as rt

NET = """def @main(%x: Tensor[(?, 4), float32], %w: Tensor[(3, 4), float32], %floor: float32) {
  %0 = fn (%a, %b, Primitive=1) { nn.dense(%a, %b) };
  %1 = %0(%x, %w);
  %2 = split(%1, indices_or_sections=[1], axis=1);
  let %low = maximum(%2.1, %floor) /* span=clamp:0:0 */;
  %3 = log(%low);
  (%3 + %3, %2.0)
}"""
GIVEN = ("--input", "x=x.npy", "--params", "w.npz", "--input", "floor=0.5")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.relay").write_text(NET)
    numpy.save("x.npy", numpy.arange(8, dtype="float32").reshape(2, 4) - 4)
    rt.save_params({"w": numpy.eye(3, 4, dtype="float32")}, "w.npz")


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_run_describes_each_result(command):
    status, out, error = command("run", "net.relay", *GIVEN, "-o", "out.npz")
    assert (status, error) == (0, "")
    assert words(out)[1] == "result.1 Tensor[(2, 1), float32] min -4 mean -2 max 0"
    assert rt.load_params("out.npz")["result.1"].tolist() == [[-4], [0]]


def test_a_missing_input_needs_random(command):
    status, _, error = command("run", "net.relay", "--input", "x=5,4")
    assert status == 2
    assert error.startswith("net.relay:1:40: no input is given to %w, nor to 1 other parameter; use --input")
    status, out, _ = command(
        "run", "net.relay", "--input", "x=5,4", "--random", "3", "--save-inputs", "in.npz"
    )
    assert (status, "Tensor[(5, 2), float32]" in out) == (0, True)
    assert command("run", "net.relay", "--params", "in.npz")[1] == out


def test_all_marks_the_first_value_that_is_not_finite(command):
    out = command("run", "net.relay", *GIVEN[:-1], "floor=-1", "--all")[1]
    (marked,) = [line for line in words(out) if line.endswith("the first that is not finite")]
    assert marked.startswith("%3 log ")


def test_node_shows_any_kind_of_value(command):
    out = command("run", "net.relay", *GIVEN, "--node", "%1", "%low", "%2.0", "%floor", "clamp")[1]
    assert [line.split()[0] for line in words(out)] == ["%floor", "%1", "%2.0", "%low", "clamp"]
    assert "%a has no value to show" in command("run", "net.relay", *GIVEN, "--node", "%a")[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--input", "y=x.npy"), "there is no parameter %y"),
        (("--input", "w=x.npy"), "must be Tensor[(3, 4), float32], not Tensor[(2, 4), float32]"),
        (("--input", "x=gone.npy"), "gone.npy: No such file"),
        (("--input", "x=net.relay"), "net.relay: "),
        (("--params", "w.npz", "-o", "w.npz"), "this is the input"),
        (("-o", "out.txt"), ".npz"),
        (("--node", "%9"), "no temp"),
    ],
)
def test_a_wrong_option_is_one_error(command, options, message):
    status, out, error = command("run", "net.relay", "--random", *options)
    assert (status, out) == (2, "")
    assert message in error


def test_a_long_run_shows_its_progress_on_a_terminal(command, monkeypatch):
    monkeypatch.setattr("relaytext.cli.running._SECONDS_BETWEEN_REPORTS", -1)
    assert command("run", "net.relay", *GIVEN)[2] == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "3 calls so far, at maximum(...) of line 5" in command("run", "net.relay", *GIVEN)[2]


def test_compare_gives_status_0_only_for_the_same_values(command):
    Path("same.relay").write_text(NET.replace("%3 + %3", "%3 * 2f"))
    Path("wrong.relay").write_text(NET.replace("maximum", "add"))
    Path("zero.relay").write_text("fn (%x: float32) { %x - %x }")
    assert command("compare", "net.relay", "same.relay", "--input", "x=7,4")[0] == 0
    status, out, _ = command("compare", "net.relay", "wrong.relay", *GIVEN)
    assert (status, "first at wrong.relay:5:14 (clamp)" in out) == (1, True)
    status, out, _ = command("compare", "zero.relay", "zero.relay")
    assert (status, out.startswith("inconclusive")) == (1, True)


@pytest.mark.parametrize("file", ["net.relay", "net.json"])
def test_compare_holds_a_dump_to_a_run(command, file):
    rt.save(rt.parse(NET), "net.json")
    command("run", file, *GIVEN, "--all", "-o", "dump.npz")
    status, out, _ = command("compare", file, "dump.npz", *GIVEN)
    assert (status, words(out)[-1]) == (0, "same: 8 tensors")
    dump = rt.load_params("dump.npz")
    names = list(dump)
    rt.save_params(
        {name: dump[name] * (1.5 if name in names[3:] else 1) for name in names[::-1]}, "device.params"
    )
    status, out, _ = command("compare", file, "device.params", *GIVEN)
    assert [line.split()[0] for line in words(out)[:-2]] == names
    assert (status, words(out)[-1]) == (1, f"first at {names[3]}")
    assert "error 0.5 cosine 1.000000" in words(out)[3]
    assert command("compare", file, "device.params", *GIVEN, "--tol", "0.6")[0] == 0


def test_a_dump_that_names_no_node_or_tests_nothing_does_not_pass(command):
    rt.save_params({"clomp": numpy.ones(1)}, "dump.npz")
    status, _, error = command("compare", "net.relay", "dump.npz", *GIVEN)
    assert (status, "did you mean clamp?" in error) == (2, True)
    rt.save_params({"%floor": numpy.zeros((), "float32")}, "dump.npz")
    status, out, _ = command("compare", "net.relay", "dump.npz", *GIVEN[:-1], "floor=0")
    assert (status, "inconclusive" in out) == (1, True)


def test_a_dump_of_the_inputs_alone_tests_nothing(command):
    rt.save_params({"%x": numpy.load("x.npy")}, "dump.npz")
    status, out, _ = command("compare", "net.relay", "dump.npz", *GIVEN)
    assert (status, words(out)[-1].startswith("inconclusive")) == (1, True)


def test_a_dump_may_round_as_the_coarsest_dtype_on_its_way_does(command):
    half = 'cast(tanh(cast(%x, dtype="float16")), dtype="float32")'
    Path("half.relay").write_text(f"fn (%x: Tensor[(2, 4), float32]) {{ ({half}, tanh(%x)) }}")
    near = numpy.tanh(numpy.load("x.npy")) * numpy.float32(1.002)
    for name, status in (("result.0", 0), ("result.1", 1)):
        rt.save_params({name: near}, "dump.npz")
        assert command("compare", "half.relay", "dump.npz", "--input", "x=x.npy")[0] == status


def test_inputs_with_awkward_names(command):
    Path("x.npy").rename("step=3.npy")
    rt.save_params({"%w": numpy.eye(3, 4, dtype="float32")}, "w.npz")
    options = "--input", "x=step=3.npy", "--params", "w.npz", "--input", "floor=-inf"
    assert command("run", "net.relay", *options)[::2] == (0, "")


@pytest.mark.parametrize("options", [("--max-calls", "-1"), ("-o", "a.npz", "--save-inputs", "./a.npz")])
def test_options_that_make_no_sense_are_refused(command, options):
    assert command("run", "net.relay", *GIVEN, *options)[:2] == (2, "")

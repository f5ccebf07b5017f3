import json
import shlex

import pytest

from relaytext.cli import main

PLANNED = """def @main(%x <virtual_device="cpu:0">: Tensor[(300), float32], virtual_device="cuda:0") {
  %0 = exp(%x) /* ty=Tensor[(300), float32] span=stem:0:0 */;
  %1 = on_device(%0, virtual_device="cpu:0", constrain_result=True);
  %2 = device_copy(%1, src_virtual_device="cpu:0", dst_virtual_device="cuda:0");
  add(add(%2, %2), log(%2))
}"""


@pytest.fixture
def devices(tmp_path, capsys):
    def run(text, *options):
        path = tmp_path / "my model.relay"
        path.write_text(text)
        return main(["devices", str(path), *options]), *capsys.readouterr()

    return run


def test_the_table(devices):
    status, out, _ = devices(PLANNED)
    assert status == 0
    assert out.splitlines() == [
        "device  calls  operators",
        "cpu:0       1  exp 1",
        "cuda:0      3  add 2, log 1",
        "",
        "line  from   to      bytes  span",
        "   4  cpu:0  cuda:0  1,200  stem",
        "1 copy, 1,200 bytes",
    ]


def test_json(devices):
    report = json.loads(devices(PLANNED, "--json")[1])
    assert report["devices"][1] == {"device": "cuda:0", "target": None, "operators": {"add": 2, "log": 1}}
    assert report["copies"] == [
        {"source": "cpu:0", "destination": "cuda:0", "bytes": 1200, "span": "stem", "line": 4}
    ]


def test_an_unplanned_module_gets_a_command_that_works(devices, capsys):
    status, out, _ = devices('def @main(%x) { exp(on_device(%x, virtual_device="cuda")) }')
    assert status == 1
    assert "is not planned yet" in out
    assert main(shlex.split(out.splitlines()[-1])[1:]) == 0
    assert "1 copy" in devices(capsys.readouterr().out)[1]


def test_a_missing_copy_is_reported_with_the_table(devices):
    status, out, err = devices(PLANNED.replace("log(%2)", "log(%x)"))
    assert status == 1
    assert "1 copy" in out
    assert "there is no copy" in err


def test_old_attributes_are_said_to_be_uninterpreted(devices):
    assert "not interpreted" in devices("def @main(%x, param_device_types=[2]) { %x }")[2]

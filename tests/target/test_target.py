import copy
import json
import os
import pickle
import subprocess
import sys
import threading

import pytest

from relaytext import RelayTextError, Target
from relaytext.cli import main


def exactly(value):
    """JSON tells True from 1, which == does not."""
    return json.dumps(value, sort_keys=True)


def test_a_kind_brings_its_keys_and_defaults():
    assert Target("cuda -arch=sm_86 -max_num_threads=64").export() == {
        "kind": "cuda",
        "tag": "",
        "keys": ["cuda", "gpu"],
        "arch": "sm_86",
        "max_num_threads": 64,
        "thread_warp_size": 32,
    }


@pytest.mark.parametrize(
    ("text", "option", "value"),
    [
        ("c --model fast", "model", "fast"),
        ("c -model=x=y", "model", "x=y"),
        ("c -model=' two words '", "model", "two words"),
        (r"c -model=two\ words", "model", "two words"),
        (r"c -model=it\'s", "model", "it's"),
        (r"c -model=p'q\ r'", "model", r"p'q\ r'"),
        ("c -libs=x,,y,", "libs", ["x", "y"]),
        ("c -libs='x,y'", "libs", ["x", "y"]),
        ("c -libs='x,y',z", "libs", ["x,y", "z"]),
        ("c -libs=mkldnn", "libs", ["mkldnn"]),
        ("llvm -fast-math -mcpu=x", "fast-math", True),
        ("llvm -fast-math=False", "fast-math", False),
        ("llvm -num-cores=-0009", "num-cores", -9),
        ("llvm -num-cores=9223372036854775807", "num-cores", 2**63 - 1),
        ("cutlass -split_k_slices=2,4", "split_k_slices", [2, 4]),
    ],
)
def test_option_values(text, option, value):
    assert exactly(Target(text).export()[option]) == exactly(value)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("opencl -device=adreno", "adreno opencl gpu"),
        ("opencl -keys=mine -device=adreno", "mine adreno"),
        ("c -mcpu=cortex-m7 -device=board", "arm_cpu cpu board"),
        ("llvm -mtriple=aarch64-none-elf -keys=mine", "mine arm_cpu cpu"),
        ("llvm -mtriple=arm-none-eabi -mcpu=cortex-m23", "cpu"),
    ],
)
def test_keys(text, keys):
    assert Target(text).keys == tuple(keys.split())


@pytest.mark.parametrize(
    ("text", "dsp", "mve"),
    [
        ("c -mcpu=cortex-m3", False, False),
        ("c -mcpu=cortex-m35p", True, False),
        ("c -mcpu=cortex-m85", True, True),
        ("llvm -mcpu=cortex-m85 -mattr=+nomve", True, False),
        ("c -mcpu=cortex-m85+nodsp", False, False),
        ("c -mcpu=znver4", None, None),
    ],
)
def test_arm_features(text, dsp, mve):
    features = Target(text).features
    assert (features.has_dsp, features.has_mve) == (dsp, mve)


def test_gpu_kinds_take_fallbacks():
    assert Target("cuda").attrs["arch"] == Target("nvptx").attrs["mcpu"] == "sm_50"
    assert Target("rocm").attrs["mtriple"] == "amdgcn-amd-amdhsa-hcc"
    assert Target("llvm").attrs == {}


def test_tags():
    board = Target("nvidia/jetson-agx-xavier")
    assert (board.attrs["arch"], board.host.attrs["mcpu"], board.tag) == ("sm_72", "carmel", "")
    assert Target("nvidia/jetson-agx-xavier", "c").host == Target("c")


@pytest.mark.parametrize("name", Target.list_tags()[::7] + Target.list_kinds())
def test_what_is_listed_reads_back(name):
    assert Target(str(Target(name))) == Target(name)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (" ", "cannot be empty"),
        ("lvm", "did you mean llvm"),
        ("nvidia/nvidia-a10O", "did you mean nvidia/nvidia-a10"),
        ("nvidia/nvidia-a100 -libs=x", "is a tag"),
        ("llvm -mcup=x", "no option 'mcup'; did you mean mcpu"),
        ("llvm -mcpu=x -mcpu=x", "twice"),
        ("llvm -mcpu=", "expected an option"),
        ("llvm mcpu=x", "expected an option"),
        ("llvm -mcpu='x", "not closed"),
        ("llvm -num-cores=4k", "num-cores of llvm must be an integer, not '4k'"),
        ("llvm -num-cores=٤", "must be an integer"),
        ("llvm -num-cores=9223372036854775808", "64 bits"),
        pytest.param("llvm -num-cores=" + "7" * 9000, "64 bits", id="long number"),
        pytest.param('{"kind": "llvm", "num-cores": ' + "7" * 9000 + "}", "64 bits", id="long JSON number"),
        ({"kind": "llvm", "num-cores": 10**9000}, "64 bits"),
        ({"kind": "llvm", "num-cores": True}, "must be an integer"),
        ({"kind": "llvm", "fast-math": 1}, "true or false"),
        ({"kind": "llvm", "mattr": "x"}, "must be a list"),
        ({"kind": "llvm", "mcpu": None}, "must be a string"),
        ({"kind": "llvm", 3: 4}, "no option 3"),
        ({"kind": "llvm", "features": {}}, "parser"),
        ({"mcpu": "x"}, "kind"),
        ('{"kind": "c", "mcpu": "x", "mcpu": "y"}', "twice"),
        ('{"kind": "c"', "not valid JSON"),
        ('{"kind": "c", "verbatim": 1}', "verbatim"),
        ("cuda -arch=86", "sm_80, not '86'"),
        ("rocm -mcpu=gfx", "AMD GPU"),
        ("nvptx -mtriple=x", "must be nvptx64-nvidia-cuda"),
        ("cuda -from_device=0", "hardware"),
        (7, "a string, a dict or a Target"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(RelayTextError, match=message) as caught:
        Target(spec)
    assert isinstance(caught.value, ValueError)
    assert len(str(caught.value)) < 300


def hosted(levels):
    target = Target("c")
    for _ in range(levels):
        target = Target("c", target)
    return target


def test_the_deepest_target_reads_back():
    target = hosted(16)
    assert Target(str(target)) == Target(target.export()) == target
    assert len(str(target)) < 1000


def test_deeper_targets_are_refused():
    loop = {"kind": "c"}
    loop["host"] = loop
    for make in (
        lambda: hosted(17),
        lambda: Target(loop),
        lambda: Target({"kind": "composite", "devices": [hosted(16)]}),
        lambda: Target('{"kind": "c", "host": ' * 17 + '"c"' + "}" * 17),
        lambda: Target('{"kind": ' + "[" * 100_000),
        lambda: Target.verbatim("npu", attrs=loop),
        lambda: Target.verbatim("npu", host=hosted(16)),
    ):
        with pytest.raises(RelayTextError, match="16 deep"):
            make()


def test_sharing_cannot_make_a_huge_target():
    wide = Target({"kind": "composite", "devices": ["c"] * 400})
    with pytest.raises(RelayTextError, match="100,000 values"):
        Target({"kind": "composite", "devices": [wide] * 400})


def test_equality_is_by_value():
    assert {Target("c -mcpu=x -march=y"): 1}[Target({"kind": "c", "march": "y", "mcpu": "x"})] == 1
    different = ["c", "c -tag=t", "c -keys=k", "c -model=''", "c -libs=,", "c -host=c", "stackvm"]
    assert len({Target(text) for text in different}) == len(different)
    assert len({Target.verbatim("npu", attrs={"x": value}) for value in (1, True, 1.0, "1", [1])}) == 5


def test_a_target_cannot_be_changed():
    libs = ["x"]
    target = Target({"kind": "c", "libs": libs})
    libs.append("y")
    target.export()["libs"].append("z")
    assert target.attrs["libs"] == ("x",)
    with pytest.raises(TypeError):
        target.attrs["libs"] = ()
    with pytest.raises(AttributeError):
        target.tag = "new"


def test_a_verbatim_target_is_kept_as_it_is():
    target = Target.verbatim("cuda", keys=["gpu", "gpu"], attrs={"system-lib": 0, "arch": "old"})
    assert list(target.attrs.items()) == [("system-lib", 0), ("arch", "old")]
    assert target.keys == ("gpu", "gpu")
    assert (target.kind.is_builtin, target.get_target_device_type(), target.features) == (True, 2, {})
    unknown = Target.verbatim("npu")
    assert (unknown.kind.name, unknown.kind.is_builtin, unknown.get_target_device_type()) == (
        "npu",
        False,
        -1,
    )


def test_a_verbatim_target_gets_its_features_from_the_parser():
    assert Target.verbatim("c", attrs={"mcpu": "cortex-m4", "link-params": 0}).features.has_dsp is True
    assert Target.verbatim("c", attrs={"mcpu": "cortex-m4"}, features={}).features == {}


def test_pickling_and_copying():
    target = Target.verbatim("npu", attrs={"map": {"x": [Target("test")]}}, features={"fast": True})
    for twin in (pickle.loads(pickle.dumps(target)), copy.deepcopy(target)):
        assert twin == target
        assert twin.features.fast
        assert twin.attrs["map"]["x"][0].features.is_test
    assert pickle.loads(pickle.dumps(Target("c").kind)) is Target("c").kind


def test_another_run_has_the_same_fingerprint_and_loads_only_the_data_it_needs():
    script = (
        "from relaytext.target import Target, kind\n"
        "assert not kind._registry\n"
        "print(Target('vulkan -host=c').fingerprint)\n"
        "assert kind.tags.cache_info().currsize == 0"
    )
    env = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.strip() == Target("vulkan -host=c").fingerprint


def test_the_current_target_nests_and_belongs_to_its_thread():
    seen = []
    with Target("c") as outer:
        with Target("cuda") as inner:
            thread = threading.Thread(target=lambda: seen.append(Target("metal").__enter__()))
            thread.start()
            thread.join()
            assert Target.current() is inner
        assert Target.current() is outer
    assert seen == [Target("metal")]
    assert Target.current() is None
    with pytest.raises(ValueError, match="no current target"):
        Target.current(allow_none=False)


def test_the_command(capsys):
    assert main(["target", "c -mcpu=x"]) == 0
    assert capsys.readouterr().out == "c -keys=cpu -mcpu=x\n"
    assert main(["target", "cuda -host=c", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == Target("cuda", "c").export()
    assert main(["target", "cdua"]) == 2
    assert capsys.readouterr() == ("", "unknown target kind 'cdua'; did you mean cuda?\n")

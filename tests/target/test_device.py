import copy
import itertools
import pickle

import pytest

from relaytext import CompilationConfig, RelayTextError, Target, VirtualDevice
from relaytext.target.device import UNCONSTRAINED

GPU = VirtualDevice("cuda", 1, "cuda", "global")
DEVICES = [
    UNCONSTRAINED,
    GPU,
    VirtualDevice("cpu"),
    VirtualDevice("cuda"),
    VirtualDevice("cuda", 0),
    VirtualDevice(virtual_device_id=1),
    VirtualDevice(memory_scope="shared"),
    VirtualDevice(target="cuda -arch=sm_90"),
    VirtualDevice.absent(0),
    VirtualDevice.absent(1),
]


def test_a_target_gives_or_must_suit_the_device_type():
    assert VirtualDevice(None, None, "metal").device_type == 8
    assert VirtualDevice("metal", target=Target.verbatim("npu")).device_type == 8
    with pytest.raises(ValueError, match="is for metal, but the device is cpu"):
        VirtualDevice("cpu", target="metal")


@pytest.mark.parametrize("arguments", [(True,), (-2,), (1, "0"), (1, 10**5000), (1, 0, None, 3), (1, 0, 3)])
def test_bad_fields(arguments):
    with pytest.raises(RelayTextError):
        VirtualDevice(*arguments)


def test_short_strings():
    assert VirtualDevice.parse("cuda:1") == VirtualDevice(2, 1)
    assert VirtualDevice.parse("cuda") == VirtualDevice(2)
    assert [str(GPU), str(VirtualDevice.absent(3))] == ["cuda:1 global", "meta[VirtualDevice][3]"]
    assert repr(VirtualDevice(2, 0)) == "VirtualDevice(device_type=2, virtual_device_id=0)"
    with pytest.raises(ValueError, match="did you mean cuda"):
        VirtualDevice.parse("cdua:0")
    for text in ("", "cuda:", "cuda:-1", "cuda:1:2", "cuda:²", "cuda:" + "9" * 19):
        with pytest.raises(RelayTextError):
            VirtualDevice.parse(text)


def test_devices_are_values():
    assert len(set(DEVICES)) == len({device.fingerprint for device in DEVICES}) == len(DEVICES)
    assert [device for device in DEVICES if device.is_fully_unconstrained] == [UNCONSTRAINED]
    assert [device for device in DEVICES if device.is_fully_constrained] == [GPU]
    with pytest.raises(AttributeError):
        GPU.memory_scope = ""


def test_join():
    assert VirtualDevice("cuda", 1).join(VirtualDevice(target="cuda", memory_scope="global")) == GPU
    assert [other for other in DEVICES if GPU.join(other)] == [*DEVICES[:2], DEVICES[3], DEVICES[5]]
    assert [other for other in DEVICES if DEVICES[-1].join(other)] == [UNCONSTRAINED, DEVICES[-1]]
    for one, other in itertools.product(DEVICES, repeat=2):
        assert one.join(other) == other.join(one)
        assert one.join(one.default(other)) == one.default(other)


def test_default_takes_a_target_only_if_it_suits():
    assert VirtualDevice("cpu").default(GPU) == VirtualDevice("cpu", 1, None, "global")
    assert VirtualDevice("cuda", 0).default(GPU) == VirtualDevice("cuda", 0, "cuda", "global")


def test_spelling_stays_with_the_device_that_had_it():
    spelled = VirtualDevice("cuda").spelled("as written")
    assert {spelled} == {VirtualDevice("cuda")}
    assert pickle.loads(pickle.dumps(spelled)).spelling == copy.deepcopy(spelled).spelling == "as written"
    assert UNCONSTRAINED.join(spelled) is spelled
    assert spelled.default(VirtualDevice("cpu", 3)).spelling is None
    assert CompilationConfig("cuda").canonical_virtual_device(spelled).spelling is None
    assert pickle.loads(pickle.dumps(DEVICES)) == DEVICES


@pytest.mark.parametrize(
    ("targets", "host", "default"),
    [
        ("metal", "llvm", "metal:0"),
        (["metal", "c"], "c", "cpu:0"),
        (["c", "metal -host='stackvm -host=llvm'"], "stackvm", "cpu:0"),
        (["cuda", "cudnn"], "llvm", "cuda:0"),
        ("hexagon", "hexagon", "hexagon:0"),
    ],
)
def test_a_configs_host_and_default(targets, host, default):
    config = CompilationConfig(targets)
    assert {target.host for target in config.primitive_targets} == {config.host_target} == {Target(host)}
    assert config.host_virtual_device == VirtualDevice(None, 0, host)
    assert str(config.default_virtual_device) == default


@pytest.mark.parametrize(
    ("targets", "fallback", "message"),
    [
        ([], None, "at least one"),
        (["c", "c -mcpu=x"], None, "appear once"),
        (["c", "llvm"], None, "external"),
        (["cudnn", "cuda"], None, "external"),
        (["cuda", "metal"], None, "fallback"),
        ("cuda -host=c", "cpu", "no target for cpu"),
        ("c", 0, "positive"),
    ],
)
def test_bad_configs(targets, fallback, message):
    with pytest.raises(RelayTextError, match=message):
        CompilationConfig(targets, fallback)


def test_canonical_devices():
    config = CompilationConfig(["cuda", "c"])
    canonical = config.canonical_virtual_device
    assert canonical(VirtualDevice("cpu", 0)) is config.default_virtual_device != config.host_virtual_device
    assert canonical(VirtualDevice("cpu", 0, "c")) is config.host_virtual_device
    assert canonical(VirtualDevice("cuda")).target is config.primitive_targets[0]
    assert canonical(GPU) == GPU
    assert canonical(UNCONSTRAINED).is_fully_unconstrained
    with pytest.raises(RelayTextError, match="metadata is missing"):
        canonical(VirtualDevice.absent(0))
    with pytest.raises(RelayTextError, match="needs a device type"):
        canonical(VirtualDevice(memory_scope="shared"))

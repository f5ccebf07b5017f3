from unittest.mock import patch

import pytest

from relaytext import CompilationConfig, RelayTextError, Target, register_target_kind, register_uma_target
from relaytext.target.kind import registry


@pytest.fixture(autouse=True)
def own_registry():
    with patch.dict(registry()):
        yield


def test_options_are_typed_and_have_defaults():
    options = {"on": bool, "names": list[str], "sizes": dict[str, int]}
    register_target_kind("npu", "ext_dev", options=options, defaults={"names": ["x"]}, default_keys=["npu"])
    target = Target({"kind": "npu", "sizes": {"l1": 4}})
    assert target.attrs == {"sizes": {"l1": 4}, "names": ("x",)}
    assert (target.keys, target.get_target_device_type(), target.kind.is_builtin) == (("npu",), 12, False)
    with pytest.raises(TypeError, match="each value of option sizes of npu must be an integer, not 'big'"):
        Target({"kind": "npu", "sizes": {"l1": "big"}})
    with pytest.raises(ValueError, match="JSON"):
        Target("npu -sizes=4")


def test_a_parser_sees_the_whole_config_and_runs_once():
    def parser(config):
        return config | {"mcpu": "super_" + config["mcpu"], "keys": ["super"], "features": {"loud": True}}

    register_target_kind("dog", 1, options={"mcpu": str}, default_keys=["cpu"], target_parser=parser)
    target = Target("dog -mcpu=woof")
    assert (target.attrs, target.keys) == ({"mcpu": "super_woof"}, ("super", "cpu"))
    assert str(target) == "dog -keys=super,cpu -mcpu=super_woof -parsed=1"
    assert Target(str(target)) == Target(target.export()) == target
    assert target.features.loud
    assert Target(str(target)).features.loud


@pytest.mark.parametrize(
    ("result", "message"),
    [(None, "must be a dict"), ({"kind": "c"}, "keep its kind"), ({"model": 1}, "must be a string")],
)
def test_a_parsers_result_is_checked(result, message):
    register_target_kind("npu", 1, target_parser=lambda config: result)
    with pytest.raises(RelayTextError, match=message):
        Target("npu")


def test_a_preprocessor_sees_only_the_attributes():
    def count(attrs):
        return attrs | {"model": "+".join(sorted(attrs))}

    with pytest.warns(DeprecationWarning, match="target_parser"):
        register_target_kind("npu", 1, options={"n": int}, defaults={"n": 2}, attrs_preprocessor=count)
    target = Target("npu -libs=x -keys=k -tag=t -host=c")
    assert (target.attrs["model"], target.keys, target.tag, target.host) == (
        "libs+n",
        ("k",),
        "t",
        Target("c"),
    )


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"target_parser": dict, "attrs_preprocessor": dict}, ValueError),
        ({"target_parser": "no"}, TypeError),
        ({"name": "two words"}, ValueError),
        ({"device_type": 0}, ValueError),
        ({"options": {"model": str}}, ValueError),
        ({"options": {"x": list}}, TypeError),
        ({"options": {"x": dict[int, int]}}, TypeError),
        ({"defaults": {"x": 1}}, ValueError),
        ({"options": {"x": int}, "defaults": {"x": "1"}}, TypeError),
        ({"default_keys": "cpu"}, TypeError),
    ],
)
def test_a_failed_registration_leaves_nothing(arguments, error):
    before = Target.list_kinds()
    with pytest.raises(error) as caught:
        register_target_kind(**{"name": "npu", "device_type": 1} | arguments)
    assert isinstance(caught.value, RelayTextError)
    assert Target.list_kinds() == before


def test_an_accelerator():
    register_uma_target("npu", {"cores": 2, "fast": False, "label": ""})
    target = Target("npu -fast")
    assert str(target) == "npu -cores=2 -fast=1"
    assert target.attrs["fast"] is True
    assert "target_device_type" not in target.kind.options
    assert CompilationConfig(["c", target]).default_virtual_device.target.kind.name == "c"


def test_a_taken_name():
    llvm = Target("llvm").kind
    with pytest.raises(ValueError, match="already registered"):
        register_uma_target("llvm", {})
    assert register_uma_target("llvm", {"x": 1}, exist_ok=True) is llvm is Target("llvm").kind


@pytest.mark.parametrize(
    ("attrs", "error", "message"),
    [
        ({"libs": "x"}, ValueError, "already registered"),
        ({"from_device": 0}, ValueError, "already registered"),
        ({"good": 1, "bad": None}, ValueError, "default of option bad"),
        ({"bad": 1.5}, TypeError, "default of option bad"),
        ({"bad": ["x"]}, TypeError, "default of option bad"),
    ],
)
def test_a_bad_accelerator(attrs, error, message):
    with pytest.raises(error, match=message):
        register_uma_target("npu", attrs)
    assert "npu" not in Target.list_kinds()

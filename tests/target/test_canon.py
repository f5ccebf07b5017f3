import pytest

from relaytext import RelayTextError, Target, targets_by_device_type

pytestmark = pytest.mark.filterwarnings("error")

C, METAL, STACKVM = Target("c"), Target("metal"), Target("stackvm")


def test_none_passes_through():
    assert Target.canon_target(None) is Target.canon_multi_target(None) is None
    assert Target.canon_target_and_host(None) == (None, None)


@pytest.mark.parametrize(("spec", "host"), [("metal", STACKVM), ("metal -host=c", C)])
def test_a_targets_own_host_wins_and_the_argument_always_warns(spec, host):
    with pytest.warns(DeprecationWarning, match="target_host") as caught:
        assert Target.canon_target_and_host(spec, "stackvm") == (METAL.with_host(host), host)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("spec", ["metal", ["metal"], {"kind": "metal"}, {"any name": METAL}])
def test_forms_of_a_list(spec):
    assert Target.canon_multi_target(spec) == [METAL]


def test_the_first_target_decides_whether_the_host_is_used():
    with pytest.warns(UserWarning, match="target_host"):
        used = Target.canon_multi_target_and_host(["metal", "cuda -host=c"], STACKVM)
    with pytest.warns(UserWarning, match="target_host"):
        unused = Target.canon_multi_target_and_host(["cuda -host=c", "metal"], STACKVM)
    assert [target.host for target in used + unused] == [STACKVM, STACKVM, C, None]


def test_a_map_shares_the_first_host_from_there_on():
    table, host = Target.canon_target_map_and_host({"cuda": 1, "rocm -host=c": 2, "metal": 3})
    assert (table, host) == ({Target("cuda"): 1, Target("rocm", C): 2, Target("metal", C): 3}, C)


def test_keys_that_turn_out_equal_are_refused():
    with pytest.raises(RelayTextError, match="same target"):
        Target.canon_target_map_and_host({"metal -host=c": 1, "metal": 2})


def test_targets_by_device_type():
    odd = Target.verbatim("cuda", attrs={"custom": 1.5})
    assert targets_by_device_type("metal") == {8: METAL}
    assert targets_by_device_type({"cpu": "c", "cuda": odd}) == {1: C, 2: odd}
    with odd:
        assert targets_by_device_type(None)[2] is odd


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        (None, ValueError),
        (["c"], TypeError),
        ({"cpu": 1}, TypeError),
        ({"gpu": "cuda"}, ValueError),
        ({"cpu": "c", "llvm": "llvm"}, ValueError),
        (Target.verbatim("npu"), ValueError),
    ],
)
def test_bad_target_maps(spec, error):
    with pytest.raises(error) as caught:
        targets_by_device_type(spec)
    assert isinstance(caught.value, RelayTextError)

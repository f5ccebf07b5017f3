import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relaytext import RelayTextError, Target, register_target_kind
from relaytext.target.kind import registry

texts = st.text("ab ,'\\-=\"{\n\ud83d\ude00é", max_size=6) | st.text(max_size=6)
integers = st.integers(-(2**63), 2**63 - 1)
arrays = st.lists(texts, max_size=3)


def configs(inner):
    common = {"keys": arrays, "tag": texts, "device": texts, "model": texts, "libs": arrays, "host": inner}
    own = {
        "llvm": {"num-cores": integers, "fast-math": st.booleans(), "mcpu": st.just("cortex-m4") | texts},
        "ccompiler": {"header": texts},
        "tensorrt": {"tensorrt_version": st.lists(integers, max_size=2)},
        "composite": {"devices": st.lists(inner, max_size=2)},
        "maps": {"sizes": st.dictionaries(texts, integers, max_size=2), "scale": st.floats(), "twin": inner},
        "prefixing": {"mcpu": texts},
    }
    return st.one_of(
        st.fixed_dictionaries({"kind": st.just(kind)}, optional=common | options)
        for kind, options in own.items()
    )


values = st.recursive(
    texts | integers | st.booleans() | st.floats() | st.sampled_from(["c", "cuda -host=c"]).map(Target),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts | integers, inner, max_size=2),
    max_leaves=4,
)
names = st.sampled_from(["kind", "host", "keys", "verbatim", "parsed", "mcpu", "libs", "num-cores"]) | texts
verbatim = st.builds(
    Target.verbatim,
    st.sampled_from(["llvm", "cuda", "prefixing"]) | texts,
    tag=texts,
    keys=arrays,
    attrs=st.dictionaries(names, values, max_size=3),
)


@pytest.fixture(scope="module", autouse=True)
def kinds():
    def prefix(config):
        return config | {"mcpu": "x" + config.get("mcpu", ""), "keys": ["x", *config.get("keys", [])]}

    with patch.dict(registry()):
        register_target_kind("maps", "cpu", options={"sizes": dict[str, int], "scale": float, "twin": Target})
        register_target_kind("prefixing", "cpu", options={"mcpu": str}, target_parser=prefix)
        yield


@settings(max_examples=200)
@given(configs(configs(st.just("c"))))
def test_every_target_reads_back(config):
    target = Target(config)
    assert Target(str(target)) == target
    assert Target(target.export()) == target
    assert hash(Target(json.dumps(target.export(), ensure_ascii=False))) == hash(target)


@given(verbatim, st.none() | verbatim)
def test_every_verbatim_target_reads_back(target, host):
    target = target.with_host(host)
    assert Target(str(target)) == target
    assert Target(str(Target("c", target))).host == target
    assert target.export()["kind"] == target.kind.name


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([" -libs=", " -model=", " -host=", " -keys ", *"c,'\\ -={\ud800"]), max_size=9)
)
def test_any_string_is_refused_or_reads_back(pieces):
    try:
        target = Target("c" + "".join(pieces))
    except RelayTextError:
        return
    assert Target(str(target)) == target


@pytest.mark.parametrize(
    ("config", "text"),
    [
        ({"kind": "c", "model": "it's on", "march": "x"}, r"c -keys=cpu -march=x -model='it\'s on'"),
        ({"kind": "c", "libs": ["p,q", "r"]}, "c -keys=cpu -libs='p,q',r"),
        ({"kind": "c", "libs": ["p q"]}, "c -keys=cpu -libs='p q'"),
        ({"kind": "c", "keys": [], "model": ""}, "c -keys=, -model=''"),
        ({"kind": "llvm", "fast-math": False}, "llvm -keys=cpu -fast-math=0"),
        ({"kind": "ccompiler"}, "ccompiler"),
        ({"kind": "ext_dev", "tag": "t", "host": "c"}, "ext_dev -tag=t -host='c -keys=cpu'"),
        ({"kind": "hybrid", "model": " x"}, '{"keys": [], "kind": "hybrid", "model": " x", "tag": ""}'),
    ],
)
def test_spelling(config, text):
    assert str(Target(config)) == text


@pytest.mark.parametrize("kind", ["maps", "unknown"])
def test_equal_targets_print_alike(kind):
    one = Target.verbatim(kind, attrs={"model": "m", "sizes": {"x": 1, "y": 2}})
    other = Target.verbatim(kind, attrs={"sizes": {"y": 2, "x": 1}, "model": "m"})
    assert str(one) == str(other)

import copy
import pickle
import re

import pytest
from support import CORPUS, assert_reads_back, every_text, fixture_text, reprinted

import relaytext as rt


@every_text
def test_text_comes_back_unchanged(path):
    text = path.read_bytes().decode()
    assert reprinted(text) == text


@every_text
def test_module_survives_each_style_and_copying(path):
    module = rt.load(path)
    assert_reads_back(module)
    for twin in (pickle.loads(pickle.dumps(module)), copy.deepcopy(module)):
        assert rt.print(twin) == rt.print(module)


@pytest.mark.parametrize("path", sorted(CORPUS.glob("networks/*.relay")), ids=lambda path: path.stem)
def test_retyped_text_comes_back_in_tvms_layout(path):
    code, mark, table = (text := path.read_text("utf-8")).partition("#[metadata]")
    code = re.sub(r"%(\d+)\b", lambda temp: f"%{int(temp[1]) * 3 + 5}", code).replace(";\n", "; ")
    assert reprinted(code + mark + table) == text


@pytest.mark.parametrize("path", sorted(CORPUS.glob("tvm/device-*.str.relay")), ids=lambda path: path.stem)
def test_inline_devices_mean_what_the_metadata_means(path):
    inline, full = rt.load(path), rt.load(str(path).replace(".str.", "."))
    assert rt.structural_equal(inline, full)
    assert rt.print(inline, style="canonical") == rt.print(full, style="canonical")


AS_PEOPLE_SAVE_IT = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "colours": lambda text: text.replace("def", "\x1b[1;34mdef\x1b[0m"),
    "tabs": lambda text: text.replace("  ", "\t"),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0"),
    "blank-lines": lambda text: "\n\n" + text.replace("\n", "\n\n"),
    "trailing-spaces": lambda text: text.replace("\n", "  \n"),
    "indented": lambda text: "    " + text.replace("\n", "\n    "),
}


@pytest.mark.parametrize("change", AS_PEOPLE_SAVE_IT)
@pytest.mark.parametrize(
    "name",
    [
        "networks/perceptron-with-weights.relay",
        "tvm/device-planned.str.relay",
        "tvm/device-planned.relay",
        "tvm/constant-shared.brief.relay",
        "tvm/module-with-tir.relay",
        "tvm/name-tensorflow.relay",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(name, change):
    text = fixture_text(name)
    changed = AS_PEOPLE_SAVE_IT[change](text)
    assert rt.structural_equal(rt.parse(changed), rt.parse(text))
    if "tir" not in name or change != "tabs":  # TIR is kept with the indentation it has
        assert reprinted(changed).rstrip() == text.rstrip()

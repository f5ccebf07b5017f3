"""Files of weights, and the archives that hold them."""

import gzip
import io
import json
import struct
import tarfile
import zipfile

import numpy
import pytest
from support import CORPUS

import relaytext as rt

WEIGHTS = {
    "größe/w:0": numpy.arange(6, dtype=">f4").reshape(2, 3).T,
    "file": numpy.array([True, False]),
    "none": numpy.zeros((0, 4), "int64"),
    "one": numpy.float16(1.5),
}
BARE = "def @main(%x: Tensor[(2), int8], %w: Tensor[(2), int8]) {\n  add(%x, %w)\n}\n"
W = {"w": numpy.array([3, 4], "int8")}


@pytest.fixture
def saved(tmp_path):
    def save(weights, suffix=".params"):
        rt.save_params(weights, path := tmp_path / f"w{suffix}")
        return path

    return save


def tar(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in members.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def model(saved):
    return tar({"model.json": rt.save_json(rt.parse(BARE)).encode(), "model.params": saved(W).read_bytes()})


def described(weights):
    return [(name, array.dtype.name, array.shape, array.tolist()) for name, array in weights.items()]


@pytest.mark.parametrize("suffix", [".params", ".npz"])
@pytest.mark.parametrize("weights", [WEIGHTS, {}])
def test_weights_come_back(saved, suffix, weights):
    assert described(rt.load_params(saved(weights, suffix))) == described(weights)


def test_numpy_reads_our_npz_and_we_read_its(saved, tmp_path):
    with numpy.load(saved(WEIGHTS, ".npz")) as theirs:
        assert described(theirs) == described(WEIGHTS)
    numpy.savez_compressed(tmp_path / "n.npz", a=WEIGHTS["größe/w:0"])
    assert described(rt.load_params(tmp_path / "n.npz")) == described({"a": WEIGHTS["größe/w:0"]})


def test_a_dtype_that_numpy_lacks_is_not_changed(saved):
    weights = {"w": rt.Tensor("bfloat16", (2,), b"\x80\x3f\x00\x40")}
    assert rt.load_params(saved(weights)) == weights
    assert rt.Bind(rt.parse_expr("fn (%w) { %w }"), weights).body.data == weights["w"]
    with pytest.raises(rt.RelayTextError, match="cannot hold"):
        saved(weights, ".npz")


@pytest.mark.parametrize("suffix", [".params", ".npz"])
def test_a_file_that_is_cut_anywhere_is_refused(saved, suffix):
    whole = (path := saved(W, suffix)).read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(rt.RelayTextError, match=path.name):
            rt.load_params(path)


@pytest.mark.parametrize("offset", [16, 24, 33, 73, 81])
def test_a_count_or_a_size_that_lies_is_refused(saved, offset):
    data = bytearray((path := saved(W)).read_bytes())
    struct.pack_into("<Q", data, offset, 2**60)
    path.write_bytes(data)
    with pytest.raises(rt.RelayTextError):
        rt.load_params(path)


@pytest.mark.parametrize(
    ("descr", "message"), [("<f4", "declares 4,000,000,000,000 bytes"), ("|O", "has the dtype object")]
)
def test_an_npz_is_neither_believed_nor_unpickled(tmp_path, descr, message):
    with zipfile.ZipFile(tmp_path / "w.npz", "w") as archive, archive.open("w.npy", "w") as member:
        numpy.lib.format.write_array_header_1_0(
            member, {"descr": descr, "fortran_order": False, "shape": (10**12,)}
        )
    with pytest.raises(rt.RelayTextError, match=message):
        rt.load_params(tmp_path / "w.npz")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_tvmc_model_has_its_weights_bound(command, tmp_path, model, pack):
    (path := tmp_path / "m.tar").write_bytes(pack(model))
    assert rt.structural_equal(rt.load(path)["main"], rt.Bind(rt.parse(BARE)["main"], W))
    assert command("check", path) == (0, "", "")
    assert command("fmt", "--write", path)[0] == command("convert", path, path)[0] == 2
    assert (
        gzip.decompress(path.read_bytes()) == model if pack is gzip.compress else path.read_bytes() == model
    )


@pytest.mark.parametrize("name", ["./src/default.relay", "src/relay.txt", "relay.txt"])
def test_a_model_library_gives_its_text(tmp_path, name):
    (path := tmp_path / "m.tar").write_bytes(tar({"./metadata.json": b"{}", name: BARE.encode()}))
    assert rt.print(rt.load(path)) == BARE


def test_an_archive_that_is_cut_or_lies_is_refused(tmp_path, model):
    (liar := tarfile.TarInfo("model.json")).size = 2**60
    end = len(model.rstrip(b"\0"))
    for data in (*(model[:n] for n in range(512, end, 256)), gzip.compress(model)[:-9], liar.tobuf() + model):
        (tmp_path / "m.tar").write_bytes(data)
        with pytest.raises(rt.RelayTextError, match="cut short or damaged"):
            rt.load(tmp_path / "m.tar")


def test_a_file_that_is_no_program_is_named_for_what_it_is(command, saved, tmp_path):
    for message, data in {
        "TVM's weights": saved(W).read_bytes(),
        "numpy's weights": saved(W, ".npz").read_bytes(),
        "tvmc has compiled": tar({"mod.so": b"", "mod.params": b""}),
        "several models": tar({"src/a.relay": b"1", "src/b.relay": b"2"}),
        "graph executor": b'{"nodes": [{"op": "null"}], "arg_nodes": [0], "heads": [[0, 0, 0]]}',
    }.items():
        (tmp_path / "input").write_bytes(data)
        status, _, err = command("fmt", tmp_path / "input")
        assert (status, message in err) == (2, True), err


@pytest.mark.parametrize("wrap", [str, json.dumps])
def test_json_is_read_under_any_name_and_within_a_string(command, tmp_path, wrap):
    source = CORPUS / "json/perceptron.json"
    (path := tmp_path / "model.txt").write_text(text := wrap(source.read_text()))
    assert rt.structural_equal(rt.load(path), rt.load(source))
    assert command("fmt", "--write", path)[0] == command("convert", path, path)[0] == 2
    assert path.read_text() == text

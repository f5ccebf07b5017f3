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
from relaytext.files.params import read_array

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
        "holds no Relay": tar({"lib.so": b"", "lib.tar": b""}),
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


def test_gzipped_text_and_json_are_read(tmp_path):
    for name, text in (("a.relay.gz", BARE), ("a.json.gz", rt.save_json(rt.parse(BARE)))):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
        assert rt.structural_equal(rt.load(tmp_path / name), rt.parse(BARE))


def test_a_weight_that_does_not_fit_is_an_error_that_names_the_archive(tmp_path, saved):
    members = {"model.json": rt.save_json(rt.parse(BARE)).encode()}
    (tmp_path / "m.tar").write_bytes(tar(members | {"model.params": saved({"w": [1.0]}).read_bytes()}))
    with pytest.raises(rt.RelayTextError, match=r"m\.tar/model\.params: .*%w is Tensor"):
        rt.load(tmp_path / "m.tar")


@pytest.mark.parametrize(
    ("member", "text", "weights"),
    [
        ("src/net.relay", BARE, "parameters/net.params"),
        ("model.json", BARE.replace("%w", "%v"), "model.params"),
        ("model.json", "def @main(%w: Tensor[(2), int8]) -> int8 { @main(%w) }", "model.params"),
    ],
)
def test_weights_that_are_left_out_are_told_of_and_count_as_uncompared(
    command, tmp_path, saved, member, text, weights
):
    program = rt.save_json(rt.parse(text)) if member.endswith(".json") else text
    (path := tmp_path / "m.tar").write_bytes(tar({member: program.encode(), weights: saved(W).read_bytes()}))
    assert rt.diff(rt.load(path), rt.parse(text)).uncompared == 1
    (bare := tmp_path / "m.relay").write_text(text)
    status, out, err = command("diff", path, bare)
    assert (status, "1 weight of an archive not compared" in out) == (0, True)
    assert "m.tar: 1 weight of this archive is left out: w" in err


def test_the_weights_that_two_archives_leave_out_are_compared(command, tmp_path, saved):
    def library(name, **values):
        weights = saved({key: numpy.float32([1, value]) for key, value in values.items()}).read_bytes()
        (tmp_path / name).write_bytes(tar({"src/net.relay": BARE.encode(), "parameters/net.params": weights}))
        return tmp_path / name

    old, close, new = library("a.tar", p=2, q=3), library("b.tar", p=2.01, q=3), library("c.tar", p=5, r=3)
    assert command("diff", old, old)[:2] == command("diff", "--rtol", "0.1", old, close)[:2] == (0, "")
    assert command("diff", old, close)[0] == 1
    assert [rt.compare(rt.load(old), rt.load(each)).verdict for each in (old, new)] == [
        "same",
        "inconclusive",
    ]
    assert [change.kind for change in rt.diff(rt.load(old), rt.load(new))] == ["constant", "removed", "added"]
    with pytest.raises(AssertionError, match=r"weight p of the archive: .*2\.0 -> 5\.0"):
        rt.assert_structural_equal(rt.load(old), rt.load(new))


@pytest.mark.parametrize("length", range(1, 5))
def test_arrays_are_aligned_writable_and_apart(saved, length):
    weights = {"a" * length: numpy.ones(length, "int8"), "b": numpy.ones(3), "c": numpy.ones(length, "int16")}
    loaded = rt.load_params(saved(weights))
    assert all(array.flags.aligned for array in loaded.values())
    loaded["b"][:] = 7
    assert [array.sum() for array in loaded.values()] == [length, 21, length]


def test_one_array_is_read_whole_or_refused():
    numpy.save(buffer := io.BytesIO(), numpy.arange(3))
    assert read_array(buffer.getvalue(), "x.npy").numpy().tolist() == [0, 1, 2]
    for length in (3, 20, -1):
        with pytest.raises(rt.RelayTextError, match=r"^x\.npy: "):
            read_array(buffer.getvalue()[:length], "x.npy")

"""Coverage-guided fuzzing of the four readers, seeded from the corpus. It needs atheris, and is not a test.

    python tests/fuzz.py parse|load_json|Target|read_log [libFuzzer options, such as -max_total_time=600]

Only relaytext's own errors may escape, and whatever is read must print and read back equal.
"""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

CORPUS = Path(__file__).parent.parent / "corpus"
TEXTS = [path.read_bytes() for path in sorted(CORPUS.glob("*/*.relay")) if path.parent.name != "networks"]


def check_program(rt, module):
    for style in (None, "canonical"):
        text = rt.print(module, style=style)
        try:
            again = rt.parse(text)
        except rt.ParseError as error:
            raise AssertionError(text) from error
        assert rt.structural_equal(again, module), text
    for write in (rt.save_json, lambda node: rt.print(node, style="tvm")):
        with contextlib.suppress(rt.RelayTextError):
            write(module)


def parse(rt, text):
    check_program(rt, rt.parse(text))


def load_json(rt, text):
    if isinstance(node := rt.load_json(text), rt.Module):
        check_program(rt, node)


def target(rt, text):
    made = rt.Target(text)
    assert rt.Target(str(made)) == made


def read_log(rt, text):
    for dump in rt.read_log(text):
        assert dump.module or str(dump.error)


def json_seeds(rt):
    for text in TEXTS:
        with contextlib.suppress(rt.RelayTextError):
            yield rt.save_json(rt.parse(text.decode())).encode()
    yield from (path.read_bytes() for path in CORPUS.glob("json/*.json"))


def target_seeds(rt):
    variables = (
        node for text in TEXTS for node in rt.walk(rt.parse(text.decode())) if isinstance(node, rt.Var)
    )
    return {str(var.virtual_device.target).encode() for var in variables if var.virtual_device.target}


READERS = {
    "parse": (parse, lambda rt: TEXTS),
    "load_json": (load_json, json_seeds),
    "Target": (target, target_seeds),
    "read_log": (read_log, lambda rt: [b"[10:00:00] After pass:\n" + text + b"\nDone\n" for text in TEXTS]),
}


def main():
    import atheris

    warnings.simplefilter("ignore")
    with atheris.instrument_imports(include=["relaytext"]):
        import relaytext as rt

        _ = rt.parse, rt.print, rt.read_log, rt.load_json
    read, seeds = READERS[sys.argv[1]]

    def run(data):
        try:
            read(rt, data.decode("utf-8", "replace"))
        except rt.RelayTextError as error:
            str(error)  # which works out the line and the column

    folder = Path(tempfile.mkdtemp(prefix="relaytext-fuzz-"))
    for number, seed in enumerate(seeds(rt)):
        (folder / f"seed-{number}").write_bytes(seed)
    atheris.Setup(
        [sys.argv[0], str(folder), f"-artifact_prefix={folder}/", "-timeout=10", *sys.argv[2:]], run
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()

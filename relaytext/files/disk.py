"""The one place that writes files. A file is written whole or not at all, and stays the file that it was."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from relaytext.errors import RelayValueError
from relaytext.files.kinds import (
    START_LENGTH,
    Kind,
    PathLike,
    is_archive,
    is_weights,
    kind_by_name,
    suffix_of,
)

#: The content of a file. It may come in pieces, since to join them would copy every weight again.
Pieces = Sequence[bytes | memoryview]

#: What errors call standard input, and so the name of a program that was read from it.
STDIN = "<stdin>"
_MAX_LINKS = 40
#: The folder or the owner is not ours to use, or the file is mounted where it is.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.EBUSY, errno.EROFS)


def is_same_file(path: PathLike, name: PathLike) -> bool:
    """Whether ``path`` is the regular file that was read under ``name``, through whatever links."""
    try:
        return os.path.isfile(path) and os.path.samestat(os.stat(path), os.stat(0 if name == STDIN else name))
    except (OSError, ValueError):
        return False


def descriptor_of(path: PathLike) -> int | None:
    """The open file that a name such as ``/dev/stdout`` or ``/dev/fd/3`` stands for."""
    link, descriptors = Path(path), os.path.realpath("/dev/fd")
    for _ in range(_MAX_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == descriptors:
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def check_writable(path: PathLike, inputs: Iterable[PathLike] = (), kind: Kind = "a program") -> None:
    """The guard of every writer. A command that works for long asks it first.

    It refuses a name that is meant for another ``kind`` of content, a file that holds another kind, one of
    the ``inputs`` that the new content is made from, and a read-only file.
    """
    name = os.fspath(path)
    if (named := kind_by_name(path)) not in (None, kind):
        raise RelayValueError(
            f"{name}: a {suffix_of(path)} file holds {named}, so give {kind} another suffix"
        )
    if not os.path.isfile(path) or descriptor_of(path) is not None:
        return
    if any(is_same_file(path, each) for each in inputs):
        raise RelayValueError(f"{name}: this is the input, which would be lost; name another file")
    # The administrator may write to any file, so the mode has to be looked at too.
    if not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "this file is read-only", name)
    if os.access(path, os.R_OK) and (held := _other_content(path, kind)):
        raise RelayValueError(f"{name}: this file holds {held}, which would be lost; name another file")


def _other_content(path: PathLike, kind: Kind) -> str | None:
    """What a file holds, if that is clearly not of the kind that is to replace it."""
    with open(path, "rb") as file:
        start = file.read(START_LENGTH)
    if is_weights(start):
        return None if kind == "weights" else "weights"
    if is_archive(start):
        return "an archive"
    return "binary data" if kind == "a program" and b"\0" in start else None


def write_file(
    path: PathLike, data: bytes | Pieces, inputs: Iterable[PathLike] = (), kind: Kind = "a program"
) -> None:
    """Give a file new content. It keeps its owner, its permissions and its links. See ``check_writable``."""
    write_files({path: [data] if isinstance(data, bytes) else data}, inputs, kind)


def write_files(contents: Mapping[PathLike, Pieces], inputs: Iterable[PathLike], kind: Kind) -> None:
    """Write files that belong together. None is replaced until the new content of all is on the disk."""
    inputs = list(inputs)
    for path in contents:
        check_writable(path, inputs, kind)
    with ExitStack() as cleanup:
        drafts = {}
        for path, pieces in contents.items():
            with _errors_named(path):
                drafts[path] = _draft(path, pieces, cleanup)
        for path, draft in drafts.items():
            with _errors_named(path):
                if draft is None or not _put_in_place(draft, path):
                    _write_within(path, contents[path])


@contextmanager
def _errors_named(path: PathLike) -> Iterator[None]:
    """An error names the user's file, and not a draft or the end of a link."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _is_stream(path: PathLike) -> bool:
    return descriptor_of(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def _draft(path: PathLike, pieces: Pieces, cleanup: ExitStack) -> Path | None:
    """A new file beside the old, to take its place. None if a new file could not pass for the old."""
    import shutil

    if _is_stream(path):
        return None
    target = Path(os.path.realpath(path))
    old = target.stat() if os.path.lexists(target) else None
    if old and old.st_nlink > 1:
        return None
    draft = target.with_name(f".relaytext-{os.urandom(6).hex()}.tmp")
    cleanup.callback(_remove, draft)
    try:
        with draft.open("xb") as stream:
            if old:
                if hasattr(os, "chown"):
                    os.chown(draft, old.st_uid, old.st_gid)
                shutil.copystat(target, draft)
                os.utime(draft)
            stream.writelines(pieces)
    except OSError as error:
        if old and error.errno in _CANNOT_REPLACE:
            return None
        raise
    return draft


def _remove(draft: Path) -> None:
    if os.path.lexists(draft):
        draft.unlink()


def _put_in_place(draft: Path, path: PathLike) -> bool:
    try:
        os.replace(draft, os.path.realpath(path))
    except OSError as error:
        if os.path.exists(path) and error.errno in _CANNOT_REPLACE:
            return False
        raise
    return True


def _write_within(path: PathLike, pieces: Pieces) -> None:
    """Write into the file itself, and put its old content back if that fails or is interrupted."""
    if _is_stream(path):
        descriptor = descriptor_of(path)  # opening an open file by its name would empty it
        with open(path if descriptor is None else descriptor, "wb", closefd=descriptor is None) as stream:
            stream.writelines(pieces)
        return

    def fill(content: Pieces) -> None:
        with open(path, "r+b") as stream:  # not emptied first, so the old content keeps its room on the disk
            stream.writelines(content)
            stream.truncate()

    old = Path(path).read_bytes()
    try:
        fill(pieces)
    except BaseException:
        fill([old])
        raise

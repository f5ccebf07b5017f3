"""The one place that writes files. A file is written whole or not at all, and stays the file that it was."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from pathlib import Path

from relaytext.errors import RelayValueError

PathLike = str | os.PathLike[str]

#: What errors call standard input, and so the name of a program that was read from it.
STDIN = "<stdin>"
_MAX_LINKS = 40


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


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a read-only file, and one that is among the ``inputs`` that its new content is made from."""
    if any(is_same_file(path, name) for name in inputs):
        raise RelayValueError(f"{os.fspath(path)}: this is the input, which would be lost; name another file")
    # The administrator may write to any file, so the mode has to be looked at too.
    if os.path.isfile(path) and not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "this file is read-only", os.fspath(path))


def write_file(path: PathLike, data: bytes | list[bytes], inputs: Iterable[PathLike] = ()) -> None:
    """Give a file new content. It keeps its owner, its permissions and its links. See ``check_writable``."""
    pieces = data if isinstance(data, list) else [data]
    try:
        if (descriptor := descriptor_of(path)) is not None:
            with open(descriptor, "wb", closefd=False) as stream:  # opening it by name would empty it
                stream.writelines(pieces)
        elif os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe
            Path(path).write_bytes(b"".join(pieces))
        else:
            check_writable(path, inputs)
            target = Path(os.path.realpath(path))
            if not _replace(target, pieces):
                _overwrite(target, b"".join(pieces))
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _replace(target: Path, pieces: list[bytes]) -> bool:
    """Put a new file in the target's place, in one step. False if a new file could not pass for the old."""
    import shutil

    old = target.stat() if os.path.lexists(target) else None
    if old and old.st_nlink > 1:
        return False
    scratch = target.with_name(f".relaytext-{os.urandom(6).hex()}.tmp")
    try:
        with scratch.open("xb") as stream:
            if old:
                if hasattr(os, "chown"):
                    os.chown(scratch, old.st_uid, old.st_gid)
                shutil.copystat(target, scratch)
                os.utime(scratch)
            stream.writelines(pieces)
        os.replace(scratch, target)
    except OSError as error:
        # The folder or the owner is not ours to use, or the file is mounted where it is.
        if old and error.errno in (errno.EACCES, errno.EPERM, errno.EINVAL, errno.EBUSY, errno.EROFS):
            return False
        raise
    finally:
        if os.path.lexists(scratch):
            scratch.unlink()
    return True


def _overwrite(target: Path, data: bytes) -> None:
    """Write within the file, and put its old content back if that fails or is interrupted."""

    def fill(content: bytes) -> None:
        with target.open("r+b") as stream:  # not emptied first, so the old content keeps its room on the disk
            stream.write(content)
            stream.truncate()

    old = target.read_bytes()
    try:
        fill(data)
    except BaseException:
        fill(old)
        raise

# SPDX-License-Identifier: MIT
"""Local folders as tar streams. What is unpacked comes from a sandbox, and is not trusted."""
from __future__ import annotations

import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Callable, Collection, Iterator
from typing import IO

from ._errors import InputOutputError
from ._types import Names

PIECE = 512 << 10
DEPTH_MAX = 256  # Python removes folders by recursion.


def _content(path: str, size: int) -> Iterator[bytes]:
    with open(path, "rb") as file:
        for left in range(size, 0, -PIECE):
            if len(piece := file.read(min(left, PIECE))) < min(left, PIECE):
                raise InputOutputError(f"{path} shrank while it was read")
            yield piece
    yield bytes(-size % tarfile.BLOCKSIZE)


def _entries(
    folder: str, prefix: str, takes: Callable[[str], bool], left_out: Names
) -> Iterator[bytes]:
    kinds = {
        stat.S_IFREG: tarfile.REGTYPE,
        stat.S_IFDIR: tarfile.DIRTYPE,
        stat.S_IFLNK: tarfile.SYMTYPE,
    }
    for name in sorted(os.listdir(folder)):
        path, header = os.path.join(folder, name), tarfile.TarInfo(prefix + name)
        found = os.lstat(path)
        if not takes(header.name) or stat.S_IFMT(found.st_mode) not in kinds:
            left_out.append(header.name)
            continue
        header.type = kinds[stat.S_IFMT(found.st_mode)]
        header.mode, header.mtime = found.st_mode & 0o777, max(0, int(found.st_mtime))
        header.size = found.st_size if header.isfile() else 0
        header.linkname = os.readlink(path) if header.issym() else ""
        yield header.tobuf(tarfile.GNU_FORMAT)
        if header.isfile():
            yield from _content(path, header.size)
        elif header.isdir():
            yield from _entries(path, header.name + "/", takes, left_out)


def pack(folder: str, takes: Callable[[str], bool], left_out: Names) -> Iterator[bytes]:
    """Follows no symlink. Small files share a piece."""
    gathered = bytearray()
    for piece in _entries(folder, "", takes, left_out):
        gathered += piece
        if len(gathered) >= PIECE:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered) + bytes(2 * tarfile.BLOCKSIZE)


def _parts(name: str) -> Names:
    return [part for part in name.split("/") if part not in ("", ".")]


def _stays_inside(link: Names, target: str) -> bool:
    """A ".." after a name could follow another symlink, so only leading ones are accepted."""
    parts = _parts(target)
    ups = parts.count("..")
    return bool(target) and target[0] != "/" and ups < len(link) and ".." not in parts[ups:]


def _members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """tarfile lets members share content or lead backwards, and copies global headers into each."""
    end = 0
    for member in archive:
        if archive.pax_headers:
            raise tarfile.ReadError("the archive has a global header")
        if member.offset < end or member.size < 0:
            raise tarfile.ReadError("the archive's members overlap")
        end = member.offset_data + (member.size if _has_content(member) else 0)
        yield member


def _has_content(member: tarfile.TarInfo) -> bool:
    return member.isfile() and not member.issparse()


def _unpack(archive: tarfile.TarFile, root: str, exclude: Collection[str]) -> Names:
    left_out, links, excluded = [], [], {name.lower() for name in exclude}
    for member in _members(archive):
        parts, target = _parts(member.name), _parts(member.linkname)
        if not parts or excluded.intersection(part.lower() for part in parts):
            continue
        path, source = os.path.join(root, *parts), os.path.join(root, *target)
        climbs = ".." in parts or (member.islnk() and ".." in target)
        # tar sends each folder before what it holds. So one name cannot make thousands.
        if climbs or len(parts) > DEPTH_MAX or not os.path.isdir(os.path.dirname(path)):
            raise InputOutputError(f"the sandbox sent the name {member.name[:1000]!r}")
        if member.isdir():
            os.makedirs(path, exist_ok=True)
        elif _has_content(member):
            mode = 0o777 if member.mode & stat.S_IXUSR else 0o666
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                content = archive.extractfile(member)
                assert content
                shutil.copyfileobj(content, file, PIECE)
        elif member.islnk() and os.path.isfile(source):
            os.link(source, path)
        elif member.issym() and _stays_inside(parts, member.linkname):
            links.append((member.linkname, path))
        else:
            left_out.append("/".join(parts))
    # Last, so that nothing is written through one.
    for link in links:
        os.symlink(*link)
    return sorted(left_out)


def unpack(file: IO[bytes], folder: str, exclude: Collection[str]) -> Names:
    """Makes FOLDER, whole or not at all. Returns the names that it left out."""
    parent = os.path.dirname(os.path.abspath(folder))
    os.makedirs(parent, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".sbx-", dir=parent) as staging:
        os.mkdir(root := os.path.join(staging, "folder"))
        file.seek(0)
        try:
            with tarfile.open(fileobj=file, mode="r:") as archive:
                left_out = _unpack(archive, root, exclude)
            os.rename(root, folder)
        # tarfile lets the others through for headers that make no sense.
        except (tarfile.TarError, OSError, ValueError, OverflowError, RecursionError) as cause:
            raise InputOutputError(f"cannot unpack into {folder}: {cause}") from cause
    return left_out

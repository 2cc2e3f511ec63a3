"""The container of a saved file: an uncompressed NumPy archive with a JSON manifest."""

import errno
import io
import json
import os
import pathlib
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

FORMAT = 7
LONGEST_MANIFEST = 2**28  # bytes. A compressed member could unpack to any size
Arrays = dict[str, Any]


def write(file: str | os.PathLike[str] | IO[bytes], manifest: dict, arrays: Arrays) -> None:
    text = json.dumps({"drrkhs": FORMAT} | manifest, allow_nan=False)
    arrays = arrays | {"manifest": np.frombuffer(text.encode(), np.uint8)}
    if isinstance(file, str | os.PathLike):
        _replace(pathlib.Path(file).resolve(), arrays)
    else:
        np.savez(file, **arrays)


def _replace(target: pathlib.Path, arrays: Arrays) -> None:
    # Renaming asks only for the folder's permission, so the file's own is checked here.
    if target.exists() and not (
        target.is_file() and target.stat().st_mode & 0o222 and os.access(target, os.W_OK)
    ):
        message = "It is read-only, or no plain file. Make it writable, or pass another path"
        raise PermissionError(errno.EACCES, message, str(target))
    # A plain file beside the target gets that folder's rights, and `tempfile`'s do not.
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(stream, **arrays)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(name: str, stream: IO[bytes]) -> tuple[dict[str, Any], Arrays]:
    """The manifest and the arrays, of a file whose format this release knows."""
    if not stream.seekable():  # a pipe; the archive's index is at its end
        stream = io.BytesIO(stream.read())
    foreign = ValueError(f"{name} was not written by drrkhs.save. Pass a file that was.")
    stream.seek(0)
    if not (b"PK".startswith(stream.read(2)) or zipfile.is_zipfile(stream)):
        raise foreign
    with damage_named(name):
        archive = zipfile.ZipFile(stream)
        manifest = _manifest(archive)
    if manifest is None:
        raise foreign
    if manifest["drrkhs"] > FORMAT:
        raise ValueError(
            f"{name} has format {manifest['drrkhs']}, from a newer drrkhs; this one reads up to "
            f"format {FORMAT}. Upgrade drrkhs."
        )
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError(
            f"{name} was compressed after it was saved, and could unpack to any size. If you trust "
            "it, undo that with numpy.savez(new_path, **numpy.load(path))."
        )
    with damage_named(name):
        return manifest, {
            member.removesuffix(".npy"): np.lib.format.read_array(archive.open(member))
            for member in archive.namelist()
        }


def _manifest(archive: zipfile.ZipFile) -> dict[str, Any] | None:
    """None if the archive is another program's."""
    if "manifest.npy" not in archive.namelist():
        return None
    member = io.BytesIO(archive.open("manifest.npy").read(LONGEST_MANIFEST))
    try:
        manifest = json.loads(np.lib.format.read_array(member).tobytes())
        return manifest if manifest["drrkhs"] >= 1 else None
    except (KeyError, TypeError, ValueError):
        return None


@contextmanager
def damage_named(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damage can surface as nearly any kind
        raise ValueError(
            f"{name} is cut off or damaged ({type(error).__name__}: {error}). "
            "Copy or save it again."
        ) from error

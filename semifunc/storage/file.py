"""Writing and reading the zip."""

from __future__ import annotations

import io
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.storage import version1, version2
from semifunc.storage.values import build, decode, encode

FORMAT = "semifunc model"
VERSION = 3
MIGRATIONS = {1: version1.migrate, 2: version2.migrate}
"""From the plain data of each earlier version to that of the next."""
MOST_BYTES = 8 * 2**30
_DOCUMENT = "model.json"


def write(path: str | os.PathLike[str], content: Any) -> None:
    """Write beside the target and rename, so that a failure leaves any earlier file whole."""
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "version": VERSION, "content": encode(content, arrays)}
    target = _as_path(path).resolve()
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        with open(draft, "xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(_DOCUMENT, json.dumps(document))
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise FileError(
            f"The model cannot be saved as {os.fspath(path)!r}: {error.strerror}."
        ) from None
    finally:
        if draft.exists():
            draft.unlink()


class FileError(SemifuncError, OSError):
    """A model file cannot be opened."""


def read(path: str | os.PathLike[str], functions: Mapping[str, Any]) -> Any:
    name = str(path)
    try:
        data = _as_path(path).read_bytes()
    except OSError as error:
        raise FileError(f"{name!r} cannot be read: {error.strerror}.") from None
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise ValueError("it unpacks to more than any model needs")
        document = json.loads(archive.read(_DOCUMENT))
        if document["format"] != FORMAT:
            raise ValueError("it is of another format")
        if document["version"] > VERSION:
            raise SemifuncError(
                f"{name!r} has format version {document['version']}, from a newer release. This "
                f"release reads up to version {VERSION}: upgrade semifunc."
            )

        def array(number: int) -> np.ndarray:
            return np.load(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)

        content = decode(document["content"], array, functions)
        for version in range(document["version"], VERSION):
            content = MIGRATIONS[version](content)
        return build(content)
    except SemifuncError:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError, ArithmeticError),
        *(LookupError, TypeError, ValueError, SyntaxError, AttributeError),
    ) as error:
        raise SemifuncError(
            f"{name!r} is not a semifunc model file, or it is truncated or damaged ({error})."
        ) from None


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise SemifuncError(f"A model file is given by its path, not by a {type(path).__name__}.")
    return Path(path).expanduser()

"""The model file: a zip of NumPy arrays and one JSON document. Reading it runs none of its code."""

from __future__ import annotations

import dataclasses
import datetime
import io
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError
from semifunc.formula.expression import Expression
from semifunc.formula.safety import SafeFunction
from semifunc.state import Function, Plain

FORMAT = "semifunc model"
VERSION = 1
MOST_BYTES = 8 * 2**30
_DOCUMENT = "model.json"

# Values other than JSON's own that a level or a constant can take: to text or lists, and back.
_SPECIAL: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "range": (range, lambda r: [r.start, r.stop, r.step], lambda ends: range(*ends)),
    "dict": (dict, lambda d: [list(item) for item in d.items()], dict),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "timestamp": (datetime.datetime, lambda t: t.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda t: pd.Timedelta(t).isoformat(), pd.Timedelta),
    "period": (pd.Period, lambda p: [str(p), p.freqstr], lambda parts: pd.Period(*parts)),
    "interval": (
        pd.Interval,
        lambda i: [i.left, i.right, i.closed],
        lambda parts: _interval(*parts),
    ),
}


def _interval(left: Any, right: Any, closed: str) -> pd.Interval:
    """Times are kept with their offsets, which differ across a change of the clocks."""
    zone = getattr(left, "tz", None)
    return pd.Interval(left, right if zone is None else right.tz_convert(zone), closed)


def write(path: str | os.PathLike[str], content: Any) -> None:
    """Write beside the target and rename, so that a failure leaves any earlier file whole."""
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "version": VERSION, "content": _encode(content, arrays)}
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
        return _Decoder(archive, functions).decode(document["content"])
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


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Series([value]).iloc[0]
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, pd.Series | pd.Index):
        value = value.to_numpy()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        place = next((n for n, known in enumerate(arrays) if known is value), len(arrays))
        arrays[place : place + 1] = [value]
        return {"array": place}
    if isinstance(value, Function):
        return {"safe" if isinstance(value, SafeFunction) else "function": value.name}
    if isinstance(value, Plain):
        state: Any = value.for_saving()
        fields = {
            f.name: _encode(getattr(state, f.name), arrays) for f in dataclasses.fields(state)
        }
        return {"object": [type(state).__name__, fields]}
    for tag, (kind, simplify, _) in _SPECIAL.items():
        if isinstance(value, kind):
            return {tag: _encode(simplify(value), arrays)}
    raise SemifuncError(
        f"The model uses a {type(value).__name__}, which a model file cannot hold. Use numbers or "
        "text in its place, or keep the results with pickle."
    )


@dataclasses.dataclass
class _Decoder:
    archive: zipfile.ZipFile
    functions: Mapping[str, Any]

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "array":
            return np.load(io.BytesIO(self.archive.read(f"{content}.npy")), allow_pickle=False)
        if tag == "safe":
            return SafeFunction(content)
        if tag == "function":
            if not callable(self.functions.get(content)):
                raise SemifuncError(
                    f"This model calls {content}, which a model file does not carry. Hand it over: "
                    f"load(path, functions={{{content!r}: ...}})."
                )
            return Function(content, self.functions[content])
        if tag != "object":
            return _SPECIAL[tag][2](self.decode(content))
        state = Plain.registry[content[0]](**{k: self.decode(v) for k, v in content[1].items()})
        if isinstance(state, Expression) and (part := state.unsafe_part()):
            raise SemifuncError(
                f"The file's expression {state.text!r} uses {part!r}, which is not allowed."
            )
        return state

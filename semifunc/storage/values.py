"""Between a model's objects, plain data, and JSON.

In plain data an object is a `Part`: the tag and the keys that its class declares with `stored`.
"""

from __future__ import annotations

import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError
from semifunc.formula.safety import SafeFunction
from semifunc.notes import Note
from semifunc.state import PARTS, Function


@dataclass
class Part:
    tag: str
    keys: dict[str, Any]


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


def _note_parts(note: Note) -> list[Any]:
    """Rows' labels may identify people, so a file holds no more of them than the text does."""
    return [str(note), note.kind, [_storable(label) for label in note.rows[: note.named]]]


def _storable(label: Any) -> Any:
    if isinstance(label, tuple):
        return tuple(map(_storable, label))
    return label if isinstance(label, Real | datetime.date) else str(label)


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Series([value]).iloc[0]
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, pd.Series | pd.Index):
        value = value.to_numpy()
    if isinstance(value, Note):
        return {"note": encode(_note_parts(value), arrays)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        return [encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        place = next((n for n, known in enumerate(arrays) if known is value), len(arrays))
        arrays[place : place + 1] = [value]
        return {"array": place}
    if isinstance(value, Function):
        return {"safe" if isinstance(value, SafeFunction) else "function": value.name}
    state: Any = getattr(value, "for_saving", lambda: value)()
    if "stored_tag" in vars(type(state)):
        keys = {
            key: encode(getattr(state, name), arrays) for key, name in state.stored_keys.items()
        }
        return {"object": [state.stored_tag, keys]}
    for tag, (kind, simplify, _) in _SPECIAL.items():
        if isinstance(value, kind):
            return {tag: encode(simplify(value), arrays)}
    raise SemifuncError(
        f"The model uses a {type(value).__name__}, which a model file cannot hold. Use numbers or "
        "text in its place, mark a class of your own with @stored, or keep the results with pickle."
    )


def decode(value: Any, array: Callable[[int], np.ndarray], functions: Mapping[str, Any]) -> Any:
    """From JSON to plain data."""
    if isinstance(value, list):
        return [decode(item, array, functions) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return array(content)
    if kind == "note":
        text, about, labels = decode(content, array, functions)
        return Note(text, about, pd.Index(labels), len(labels))
    if kind == "safe":
        return SafeFunction(content)
    if kind == "function":
        if not callable(functions.get(content)):
            raise SemifuncError(
                f"This model calls {content}, which a model file does not carry. Hand it over: "
                f"load(path, functions={{{content!r}: ...}})."
            )
        return Function(content, functions[content])
    if kind == "object":
        return Part(content[0], {k: decode(v, array, functions) for k, v in content[1].items()})
    return _SPECIAL[kind][2](decode(content, array, functions))


def build(value: Any) -> Any:
    """From plain data to objects."""
    if type(value) is list:
        return [build(item) for item in value]
    if type(value) is dict:
        return {key: build(item) for key, item in value.items()}
    if not isinstance(value, Part):
        return value
    if value.tag not in PARTS:
        raise SemifuncError(
            f"The model has a part of the kind {value.tag!r}, which this release does not define. "
            "If it is your own, define or import its class first."
        )
    kind, attributes = PARTS[value.tag]
    built = kind(**{attributes[key]: build(item) for key, item in value.keys.items()})
    getattr(built, "check_loaded", bool)()
    return built

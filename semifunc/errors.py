"""The package's one error and one warning, and helpers that word them."""

from __future__ import annotations

import difflib
import importlib
import inspect
import os
import warnings
from collections.abc import Iterable
from types import ModuleType

_PACKAGE = os.path.dirname(__file__) + os.sep


class SemifuncError(ValueError):
    """Any error that a formula, an option, the data or a file can cause."""


class SemifuncWarning(UserWarning):
    """A result was produced, but something about it needs the user's attention."""


class MissingExtraError(SemifuncError, ImportError):
    """An optional dependency is not installed."""


def warn(message: str) -> None:
    """Issue a `SemifuncWarning` that points at the caller's own code."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SemifuncWarning, stacklevel=level)


def suggest(name: object, choices: Iterable[object]) -> str:
    """A sentence, with a leading space, that names the nearest choice or lists a few."""
    names = list(dict.fromkeys(map(str, choices)))
    folded = {choice.strip().casefold(): choice for choice in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.5)
    if nearest:
        return f" Did you mean {folded[nearest[0]]!r}?"
    if not names:
        return ""
    return f" The choices are {', '.join(map(repr, names[:12]))}{', ...' * (len(names) > 12)}."


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise unless `value` is one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise SemifuncError(f"{name}={value!r} is not valid.{suggest(value, choices)}")


def refuse_keywords(function: str, unknown: Iterable[str], known: Iterable[str]) -> None:
    """Raise on the first of the `unknown` keywords, if there is one."""
    for name in unknown:
        raise SemifuncError(f"{function}() has no option {name!r}.{suggest(name, known)}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}. Install it with: pip install "semifunc[{extra}]"'
        ) from error

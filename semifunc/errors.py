"""The package's one error and one warning, and helpers that word them."""

from __future__ import annotations

import difflib
import functools
import importlib
import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from types import FrameType, ModuleType
from typing import Any, TypeVar, cast

_PACKAGE = os.path.dirname(__file__) + os.sep

_CLUSTERED = 'For clustered errors, name the clusters, as in groups="id".'
_OTHERS_KEYWORDS = {
    "cluster": ("groups", _CLUSTERED),
    "cov_kwds": ("groups", _CLUSTERED),
    "cov_struct": ("groups", 'Use groups="id", or re(id) or ar1(t, by=id) in the formula.'),
    "random": ("groups", "Write a random intercept in the formula, as re(id)."),
    "re_formula": ("groups", "Write a random slope in the formula, as re(id, by=v)."),
    "robust": ("cov_type", 'For sandwich errors, use cov_type="robust".'),
    "offset": ("family", "Write it in the formula, as offset(v)."),
    "exposure": ("family", "Write it in the formula, as offset(np.log(exposure))."),
    "strata": ("family", 'Write strata(g) in a Cox formula; for a survey, groups=["g", "unit"].'),
    "link": ("family", 'A link belongs to its family, as in families.Binomial(link="Probit").'),
    "subset": ("data", "Select the rows first, as in data[chosen]."),
    "exog": ("new", "Give the new rows first, or as new=."),
    "newdata": ("new", "Give the new rows first, or as new=."),
}
"""Keywords of statsmodels and R: an option of the calls that they are tried on, and the advice."""

Checked = TypeVar("Checked", bound=Callable[..., Any])


class SemifuncError(ValueError):
    """Any error that a formula, an option, the data or a file can cause."""

    is_underlined = False
    """Whether the message shows the error's place in the formula."""


class SemifuncWarning(UserWarning):
    """A result was produced, but something about it needs the user's attention."""


class KeywordError(SemifuncError, TypeError):
    """A function was given a keyword that it does not know."""


class MissingExtraError(SemifuncError, ImportError):
    """An optional dependency is not installed."""


def outside_frame() -> tuple[FrameType | None, int]:
    """The innermost frame that is not the package's, and its distance from the caller."""
    frame, distance = inspect.currentframe(), -1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, distance = frame.f_back, distance + 1
    return frame, distance


_held: ContextVar[list[str] | None] = ContextVar("semifunc_warnings", default=None)


def warn(message: str) -> None:
    """Issue a `SemifuncWarning` that points at the caller's own code."""
    if (held := _held.get()) is not None:
        held.append(message)
    else:
        warnings.warn(message, SemifuncWarning, stacklevel=outside_frame()[1] + 1)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect this thread's warnings. `warnings.catch_warnings` would swallow other threads'."""
    held: list[str] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def warn_once_each(messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        warn(message)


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


def check_whole(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise SemifuncError(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
    return int(value)


def _instead(keyword: str, known: list[str]) -> str:
    """A sentence, with a leading space, on what to write for an unknown keyword."""
    ours, advice = _OTHERS_KEYWORDS.get(keyword, (None, ""))
    return f" {advice}" if ours in known else suggest(keyword, known)


def checks_keywords(target: Checked) -> Checked:
    """Make a function, or a class's public methods, answer an unknown keyword with the nearest."""
    if isinstance(target, type):
        for name, member in list(vars(target).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(target, name, checks_keywords(member))
        return target
    parameters = inspect.signature(target).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return target
    known = [name for name in parameters if name not in ("self", "cls")]

    @functools.wraps(target)
    def checked(*args: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in known:
                called = target.__name__.replace("read_model", "sflm")
                raise KeywordError(f"{called}() has no option {name!r}.{_instead(name, known)}")
        return target(*args, **keywords)

    return cast(Checked, checked)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}. Install it with: pip install "semifunc[{extra}]"'
        ) from error

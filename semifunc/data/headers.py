"""Find a curve's columns among headers of the form name, separator, number, unit.

No header can be read alone: "x-1" is 1 after a separator or -1 after none, and "x_1102.1" is a
grid point or pandas' name for a second "x_1102". The other headers settle it, or it is an error.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from semifunc.errors import SemifuncError

MIN_COLUMNS = 4
_AFTER_NAME = re.compile(r"([\W_]*)(\d+(?:[.,]\d+)*(?:[eE][-+.]?\d+)?)(.*)", re.DOTALL)
_SECOND_NUMBER = re.compile(r"(?:[\W_]|[hp])\d")
# A name ends at the last letter before the first digit, or else at a later separator ("m5_1100").
_NAME_PATTERNS = (re.compile(r"(\D*[^\W\d_])[\W_]*\d"), re.compile(r"(.*?\d[^\W_]*)[\W_]+\d"))
_RENAME = "Rename the columns, or build the curve with semifunc.curves(values, grid=...)."


class _Header(NamedTuple):
    position: int
    text: str
    digits: str
    sign: str = ""


# Headers by their separator and unit.
_Families = dict[tuple[str, str], list[_Header]]


def clean(header: str) -> str:
    """The header without stray spaces or a byte order mark, however that was decoded."""
    return header.removeprefix("ï»¿").replace("\ufeff", "").strip()


def guess_names(headers: Sequence[object]) -> list[tuple[str, int]]:
    """What might be the names of wide curves, with their counts of headers, commonest first."""
    texts = [clean(header) for header in headers if isinstance(header, str)]
    matches = (pattern.match(text) for pattern in _NAME_PATTERNS for text in texts)
    return Counter(match[1] for match in matches if match).most_common()


def find_columns(
    headers: Sequence[object], name: str, minimum: int = MIN_COLUMNS
) -> tuple[list[int], np.ndarray] | None:
    """The positions and numbers of the headers of the curve `name`, or None if it has too few."""
    families = _group(headers, name)
    if sum(map(len, families.values())) < minimum:
        return None
    _merge_signs(families, name)
    key = _choose(families, name, minimum)
    if key is None:
        return None
    family = families[key]
    points = _read_numbers(family)
    _refuse_repeats(family, points)
    _refuse_renamed(family, points, headers)
    if name and not _is_even(points):
        _refuse_misspelt(family, points, headers, name)
    return [header.position for header in family], points


def _group(headers: Sequence[object], name: str) -> _Families:
    families: _Families = defaultdict(list)
    for position, header in enumerate(headers):
        text = clean(header) if isinstance(header, str) else ""
        match = text.startswith(name) and _AFTER_NAME.fullmatch(text, len(name))
        if not match:
            continue
        separator, digits, unit = match.groups()
        # Spaces may pad numbers to one width, but "x - 1" is not negative.
        separator, sign = re.sub(r"(?<=[^-.+])\s+$", "", separator), ""
        if separator.endswith(("-.", "+.")) and digits.isdigit():
            separator, digits = separator[:-1], "0." + digits
        if separator.endswith(("+", "\N{MINUS SIGN}")):
            separator, sign = separator[:-1], "+" if separator[-1] == "+" else "-"
        # Two points mark a date or a renamed duplicate, not a number.
        if digits.lower().partition("e")[0].count(".") < 2:
            families[separator, unit.strip()].append(_Header(position, text, digits, sign))
    return dict(families)


def _merge_signs(families: _Families, name: str) -> None:
    """Move a separator's last "-" or "." into the number, where that is what it belongs to."""
    for separator, unit in sorted(families, key=lambda key: len(key[0])):
        if not separator.endswith(("-", ".")) or _SECOND_NUMBER.match(unit):
            continue
        base, mark = separator[:-1], separator[-1]
        marked, plain = families[separator, unit], families.get((base, unit), [])
        merged: list[_Header] | None
        if mark == "-" and (base or not name):
            merged = _as_negative(marked, plain)
        elif not name:
            merged = _as_fractions(marked, plain)
        elif not plain and not base.strip("."):
            merged = None
        else:
            merged = _settle_mark(marked, plain, base, mark)
        if merged:
            del families[separator, unit]
            families[base, unit] = merged


def _as_negative(marked: list[_Header], plain: list[_Header]) -> list[_Header]:
    return sorted(plain + [header._replace(sign="-") for header in marked])


def _as_fractions(marked: list[_Header], plain: list[_Header]) -> list[_Header] | None:
    if not all(header.digits.isdigit() for header in marked):
        return None
    return sorted(plain + [header._replace(digits="0." + header.digits) for header in marked])


def _settle_mark(
    marked: list[_Header], plain: list[_Header], base: str, mark: str
) -> list[_Header] | None:
    """Both sets of headers as one family, or None if the mark is only a separator.

    R writes a minus sign as ".", and other programs drop the zero of "0.5".
    """
    negative = _as_negative(marked, plain)
    unsigned, signed = _read_numbers(marked), _read_numbers(negative)
    if 0 in unsigned and 0 not in _read_numbers(plain) and not _is_even(signed):
        return None
    fractions = _as_fractions(marked, plain) if mark == "." else None
    crosses_zero = (
        0 in signed
        or _is_even(signed)
        or (np.diff(signed) > 0).all()
        or any(header.sign for header in plain)
    )
    if plain and crosses_zero and (fractions is None or _is_monotone(signed)):
        return negative
    if plain and fractions and _is_monotone(_read_numbers(fractions)) and base.strip("."):
        return fractions
    if not base.strip(".") and len(plain) < MIN_COLUMNS <= len(marked) and not crosses_zero:
        return None
    if len(marked) + len(plain) < MIN_COLUMNS:
        return None
    beside = f", beside {plain[0].text!r}," if plain else ""
    meanings = "a separator or a minus sign" + " or a decimal point" * (mark == ".")
    raise SemifuncError(
        f"The header {marked[0].text!r}{beside} is ambiguous: its {mark!r} may be {meanings}. "
        + _RENAME
    )


def _choose(families: _Families, name: str, minimum: int) -> tuple[str, str] | None:
    """The one family that is the curve. "x_850_sd" gives way to "x_850"."""
    large = [
        key
        for key, family in families.items()
        if len(family) >= minimum and not _SECOND_NUMBER.match(key[1])
    ]
    if not large:
        return None
    separator, unit = chosen = min(large, key=lambda key: len(key[1]))
    example = families[chosen][0].text
    two_numbers: list[_Header] = []
    for key, family in families.items():
        same_separator, extends_unit = key[0] == separator, key[1].startswith(unit)
        if (key in large and not same_separator) or (unit and same_separator and not extends_unit):
            raise SemifuncError(
                f"The curve {name!r} is ambiguous: {example!r} and {family[0].text!r} differ in "
                f"their {'unit' if same_separator else 'separator'}. {_RENAME}"
            )
        if same_separator and re.fullmatch(r"[_:hp]\d+" + re.escape(unit), key[1]):
            two_numbers += family
    # "x_850_5" may be 850.5, and to ignore it would thin the grid; "x1_850" is another curve.
    leading = len({header.digits for header in two_numbers})
    if leading >= 10 or (leading > 1 and len(two_numbers) < MIN_COLUMNS * leading):
        raise SemifuncError(
            f"The header {two_numbers[0].text!r}, beside {example!r}, is ambiguous: it holds two "
            f"numbers. {_RENAME}"
        )
    return chosen


def _read_numbers(family: list[_Header]) -> np.ndarray:
    texts = [header.sign + header.digits.lower() for header in family]
    commas = [header for header in family if "," in header.digits]
    if commas:
        grouped = all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", header.digits) for header in commas)
        # "850,125" throughout is an instrument's three decimals; "1,000" could be either.
        fixed = len(commas) == len(family) and all(len(header.digits) == 7 for header in commas)
        unclear = [header for header in commas if re.search(r"[.,].*[.,]", header.digits)]
        if unclear or (grouped and not fixed):
            raise SemifuncError(
                f"The header {(unclear or commas)[0].text!r} is ambiguous: its comma may be a "
                f"decimal mark or group thousands. {_RENAME}"
            )
    # R writes both 1e-04 and 1e+05 with "e.", so the order of the columns must tell.
    readings = [
        np.array([float(text.replace("e.", exponent).replace(",", ".")) for text in texts])
        for exponent in ["e-", "e+"][: 1 + any("e." in text for text in texts)]
    ]
    if len(readings) > 1:
        readings = [points for points in readings if _is_monotone(points)]
    if len(readings) != 1:
        text = next(header.text for header in family if "e." in header.digits.lower())
        raise SemifuncError(f"The header {text!r} has lost its exponent's sign. {_RENAME}")
    return readings[0]


def _refuse_repeats(family: list[_Header], points: np.ndarray) -> None:
    seen: dict[float, _Header] = {}
    for header, point in zip(family, points.tolist()):
        if seen.setdefault(point, header) is not header:
            raise SemifuncError(
                f"The columns {seen[point].text!r} and {header.text!r} are duplicates: both are "
                f"the grid point {point:.10g}. Drop or average one of them."
            )


def _refuse_renamed(family: list[_Header], points: np.ndarray, headers: Sequence[object]) -> None:
    """Raise on a header that pandas or R made by adding ".1" to a repeated one."""
    texts = {clean(header) for header in headers if isinstance(header, str)}
    members = {header.text: point for header, point in zip(family, points.tolist())}
    copies: dict[str, list[str]] = {}
    for text in members:
        run = 0
        while f"{text}.{run + 1}" in texts:
            run += 1
        # A long run is a stretch of the grid with steps of 0.1.
        if 0 < run < 5 or (run and f"{text}.1" not in members):
            copies[text] = [f"{text}.{copy + 1}" for copy in range(run)]
    if not copies:
        return
    suspects = {copy for run in copies.values() for copy in run}
    others = np.sort([point for text, point in members.items() if text not in suspects])
    steps, whole_is_even, others_are_even = np.diff(others), _is_even(points), _is_even(others)
    for text, (copy, *_) in copies.items():
        at = int(np.searchsorted(others, members[text]))
        # Uneven grids often begin 0, 0.1, 0.5, so a short step from zero proves nothing.
        stands_out = members[text] != 0 and (steps[max(at - 1, 0) : at + 1] > 0.45).all()
        if copy not in members or (not whole_is_even and (others_are_even or stands_out)):
            raise SemifuncError(
                f"The column {copy!r} looks like a duplicate of {text!r} that was renamed when "
                "the file was read. Drop or average one of them. If it is a grid point, build the "
                "curve with semifunc.curves(values, grid=...)."
            )


def _refuse_misspelt(
    family: list[_Header], points: np.ndarray, headers: Sequence[object], name: str
) -> None:
    """Raise on headers such as "X_415" or "x415" that are just what an even grid lacks."""
    own = {header.position for header in family}
    others = [str(header).lower() for i, header in enumerate(headers) if i not in own]
    strays = {
        float(header.digits): header.text
        for (_, unit), group in _group(others, name.lower()).items()
        for header in group
        if not unit and header.digits.replace(".", "").isdigit()
    }
    if 0 < len(strays) < min(MIN_COLUMNS, len(points) / 4) and _is_even(
        np.append(points, [*strays])
    ):
        text = next(iter(strays.values()))
        stray = next(header for header in headers if clean(str(header).lower()) == text)
        raise SemifuncError(
            f"The column {stray!r} fills a gap in the grid of {name!r}, but is not spelt like "
            f"{family[0].text!r}. {_RENAME}"
        )


def _is_even(points: np.ndarray) -> bool:
    steps = np.diff(np.sort(points))
    return len(steps) > 1 and bool(np.ptp(steps) <= 0.02 * steps.max())


def _is_monotone(points: np.ndarray) -> bool:
    steps = np.diff(points)
    return bool((steps > 0).all() or (steps < 0).all())


@lru_cache(maxsize=64)
def header_unit(headers: tuple[object, ...], name: str) -> str:
    """What follows the number in a wide curve's headers, such as `nm`."""
    pattern = re.compile(rf"{re.escape(name)}\W?_?-?[\d.,]*\d[ _]?[(\[]?([^)\]]*)[)\]]?")
    unit = next((found[1] for header in headers if (found := pattern.fullmatch(str(header)))), "")
    return (
        unit if re.fullmatch(r"[^\W\d_].*", unit) and not re.match(r"[eEhp][-+]?\d", unit) else ""
    )

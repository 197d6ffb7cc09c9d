"""Labels of groups, from one column or from the combinations of several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.curve import object_array
from semifunc.data.frames import align_to_rows, get_column, is_missing


def combinations(parts: Sequence[pd.Series]) -> pd.Series:
    """A label for each combination of the columns' values, as a tuple; missing where any is."""
    complete = np.flatnonzero(~np.any([is_missing(part) for part in parts], axis=0))
    codes = np.zeros(len(complete), np.int64)
    for part in parts:
        own, values = part.iloc[complete].factorize()
        codes = pd.factorize(codes * len(values) + own)[0]
    examples = complete[np.unique(codes, return_index=True)[1]]
    levels = object_array(zip(*(part.iloc[examples].tolist() for part in parts)))
    labels = np.full(len(parts[0]), None)
    labels[complete] = levels[codes]
    return pd.Series(labels, parts[0].index, object)


def names_columns(groups: Any, frame: pd.DataFrame) -> bool:
    """Whether this is a list of columns' names, as opposed to one with a label for each row."""
    if not isinstance(groups, list | tuple) or not 0 < len(groups) <= len(frame.columns):
        return False
    if not all(isinstance(name, str) for name in groups):
        return False
    return all(name in frame.columns for name in groups) or len(groups) != len(frame)


def align_groups(groups: Any, frame: pd.DataFrame) -> pd.Series:
    """Each row's group, from `groups=`. Of several columns, each combination is a group."""
    if names_columns(groups, frame):
        return combinations([get_column(frame, name) for name in groups])
    if isinstance(groups, np.ndarray) and groups.ndim == 2 and min(groups.shape) > 1:
        return combinations([align_to_rows(part, frame, "groups") for part in groups.T])
    if isinstance(groups, pd.DataFrame) and len(groups.columns):
        return combinations([align_to_rows(part, frame, "groups") for _, part in groups.items()])
    return align_to_rows(groups, frame, "groups")

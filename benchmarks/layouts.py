"""The simulation's curve x in each of the layouts that sflm() accepts."""

import numpy as np
import pandas as pd

import semifunc
from benchmarks.scenarios import GRID, wide_curve


def _split(data):
    wide = wide_curve(data)
    return data.drop(columns=wide.columns), wide.to_numpy(copy=True)


def _one_column(make_column):
    def layout(data, rng):
        scalars, values = _split(data)
        return scalars.assign(x=make_column(values))

    return layout


def _arrow_lists(values):
    import pyarrow as pa

    return pd.array(list(values), dtype=pd.ArrowDtype(pa.list_(pa.float64())))


def _series(values):
    cells = np.empty(len(values), dtype=object)
    for index, row in enumerate(values):
        cells[index] = pd.Series(row, index=GRID)
    return cells


def _multiindex(data, rng):
    scalars, values = _split(data)
    headers = [(name, "") for name in scalars] + [("x", t) for t in GRID]
    parts = pd.concat([scalars, pd.DataFrame(values)], axis=1)
    return parts.set_axis(pd.MultiIndex.from_tuples(headers), axis=1)


def _long(data, rng):
    """Every row on a grid of its own: about a third of the points, each moved a little."""
    scalars, values = _split(data)
    row, point = np.nonzero(rng.uniform(size=values.shape) < 1 / 3)
    t = np.clip(GRID[point] + rng.uniform(-0.002, 0.002, row.size), 0, 1)
    long = pd.DataFrame({"id": row, "t": t, "value": values[row, point]})
    return scalars.join(semifunc.curves_from_long(long, id="id", t="t", value="value").rename("x"))


def _uneven(data, rng):
    headers = wide_curve(data).columns
    return data.drop(columns=headers[GRID > 0.5][1::3])


def _gaps(data, rng):
    wide = wide_curve(data)
    return _replace_curve(data, wide.mask(rng.uniform(size=wide.shape) < 0.1))


def _early_ends(data, rng):
    ends = rng.uniform(0.2, 1.1, (len(data), 1))
    return _replace_curve(data, wide_curve(data).mask(ends < GRID))


def _sparse(data, rng):
    wide = wide_curve(data)
    return _replace_curve(data, wide.mask(rng.uniform(size=wide.shape) > 0.06))


def _scans(data, rng):
    """Three scans of each sample, which the fit has to find."""
    data = data.iloc[np.arange(len(data)) // 3].reset_index(drop=True)
    wide = wide_curve(data)
    return _replace_curve(data, wide + rng.normal(0, 0.02, wide.shape))


def _float32(data, rng):
    return _replace_curve(data, wide_curve(data).astype("float32"))


def _replace_curve(data, wide):
    return pd.concat([data.drop(columns=wide.columns), wide], axis=1)


def _block_for_each_column(data, rng):
    """As read_csv leaves a table."""
    return pd.concat([column.copy() for _, column in data.items()], axis=1)


LAYOUTS = {
    "wide": lambda data, rng: data,
    "fragmented": _block_for_each_column,
    "float32": _float32,
    "uneven": _uneven,
    "gaps": _gaps,
    "early ends": _early_ends,
    "sparse": _sparse,
    "scans": _scans,
    "multiindex": _multiindex,
    "arrays": _one_column(list),
    "lists": _one_column(np.ndarray.tolist),
    "series": _one_column(_series),
    "arrow": _one_column(_arrow_lists),
    "curves": _one_column(lambda values: semifunc.curves(values, grid=GRID)),
    "long": _long,
}

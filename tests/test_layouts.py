"""Every layout of the same curves reads the same, and bad cells are named."""

import datetime as dt
import io
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from semifunc.data import sources
from semifunc.data.axis import to_axis
from semifunc.data.constructors import curves
from semifunc.data.layouts import curve_names, is_curve, read_curve
from semifunc.data.numbers import to_floats
from semifunc.errors import SemifuncError

GRID = np.array([1.0, 2.0, 4.0, 8.0, 9.5])
VALUES = np.arange(30.0).reshape(6, 5)
VALUES[1, 2] = VALUES[3] = np.nan
ALL = slice(None)


def wide(values=VALUES, grid=GRID):
    return pd.DataFrame(values.copy(), columns=[f"x_{point}" for point in grid])


def cells(convert, values=VALUES):
    rows = [None if np.isnan(row).all() else convert(row) for row in values]
    return column_of(rows)


def column_of(rows):
    return pd.DataFrame({"x": np.fromiter(rows, dtype=object)})


def arrow(kind):
    """In two chunks, the first of which is a slice."""
    rows = [[7.0] * 5, *cells(np.ndarray.tolist)["x"]]
    chunks = [pa.array(rows[:3], kind)[1:], pa.array(rows[3:], kind)]
    return pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks))})


def through(kind, frame, **options):
    file = io.BytesIO()
    getattr(frame, f"to_{kind}")(file, index=False)
    file.seek(0)
    return getattr(pd, f"read_{kind}")(file, **options)


def multi(labels=GRID):
    return pd.concat({"x": pd.DataFrame(VALUES, columns=labels)}, axis=1)


WITH_GRID = {
    "wide": wide,
    "descending": lambda: wide(VALUES[:, ::-1], GRID[::-1]),
    "shuffled": lambda: wide(VALUES[:, [2, 0, 4, 1, 3]], GRID[[2, 0, 4, 1, 3]]),
    "float32": lambda: wide().astype("float32"),
    "nullable": lambda: wide().astype("Int64"),
    "objects": lambda: wide().astype(object),
    "text": lambda: through("csv", wide(), dtype=str),
    "csv": lambda: through("csv", wide()),
    "csv to arrow": lambda: through("csv", wide(), dtype_backend="pyarrow"),
    "excel": lambda: through("excel", wide().assign(y=1)),
    "parquet": lambda: through("parquet", wide()),
    "multiindex": multi,
    "multiindex of text": lambda: multi([f"{point} nm" for point in GRID]),
    "series": lambda: cells(lambda row: pd.Series(row, GRID)[::-1]),
    "extension": lambda: pd.DataFrame({"x": curves(VALUES, GRID)}),
    "curve objects": lambda: pd.DataFrame({"x": curves(VALUES, GRID)}).astype(object),
}
WITHOUT_GRID = {
    "arrays": lambda: cells(np.array),
    "masked": lambda: cells(lambda row: np.ma.array(np.nan_to_num(row), mask=np.isnan(row))),
    "lists": lambda: cells(lambda row: [None if np.isnan(v) else v for v in row]),
    "tuples": lambda: cells(tuple).fillna(np.nan),
    "parquet lists": lambda: through("parquet", cells(list)),
    "arrow": lambda: arrow(pa.list_(pa.float64())),
    "arrow large": lambda: arrow(pa.large_list(pa.float32())),
    "arrow fixed": lambda: arrow(pa.list_(pa.float64(), 5)),
    "extension without grid": lambda: pd.DataFrame({"x": curves(VALUES)}),
}
LAYOUTS = WITH_GRID | WITHOUT_GRID


@pytest.mark.parametrize("copied", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_agree(layout, copied, monkeypatch):
    if not copied:
        monkeypatch.setattr(sources, "COPY_LIMIT_BYTES", 0)
    frame = LAYOUTS[layout]().set_axis(list("ccbbaa"))
    frame[("y", "") if frame.columns.nlevels > 1 else "y"] = 1.0
    assert is_curve(frame, "x") and not is_curve(frame, "y")
    assert curve_names(frame) == ["x"]
    source = pickle.loads(pickle.dumps(read_curve(frame, "x")))
    assert (len(source), source.axis, source.has_own_grid) == (6, "number", layout in WITH_GRID)
    assert_array_equal(source.grid, GRID if layout in WITH_GRID else np.linspace(0, 1, 5))
    picks = [np.array([5, 3, 0, 0, -2]), np.array([3]), np.array([], int), np.arange(6) > 2]
    for which in [ALL, slice(1, 4), slice(4, 99), *picks]:
        assert_array_equal(source.rows(which), VALUES[which], strict=True)
    assert_array_equal(read_curve(frame.iloc[4:5], "x").rows(ALL), VALUES[4:5])
    assert len(read_curve(frame.iloc[:0], "x")) == 0


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_given_grid_replaces_the_layouts_own(layout):
    source = read_curve(LAYOUTS[layout](), "x", grid=[50, 40, 30, 20, 10])
    assert source.has_own_grid and source.grid.tolist() == [10, 20, 30, 40, 50]
    # Those Series run backwards, and cells are matched by position.
    assert_array_equal(source.rows(ALL), VALUES if layout == "series" else VALUES[:, ::-1])


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ([1, 2, 3], "3 points, for 5 values"),
        ([1, 2, 3, 4, np.inf], "infinite"),
        ([1, 2, 3, 4, None], "missing"),
        ([1, 2, 3, 4, 2], "repeats the point 2"),
        (np.ones((5, 2)), "one-dimensional"),
        ([[1, 2, 3, 4, 5]], "one-dimensional"),
        ("t", "one-dimensional"),
        (5, "one-dimensional"),
        (list("abcde"), "'a'"),
    ],
)
def test_bad_grids(grid, message):
    with pytest.raises(SemifuncError, match=message):
        read_curve(wide(), "x", grid=grid)


def test_multiindex_from_a_file_and_with_names_for_points():
    frame = pd.read_csv(io.StringIO("y,x,x\n,01:30,00:30\n9,1,2"), header=[0, 1])
    source = read_curve(frame, "x")
    assert (source.grid.tolist(), source.axis) == ([0.5, 1.5], "hours")
    assert source.rows(ALL).tolist() == [[2, 1]] and not is_curve(frame, "y")
    assert_array_equal(read_curve(multi(list("edcba")), "x", grid=GRID).rows(ALL), VALUES)


def test_series_on_different_grids_are_ragged():
    rows = [pd.Series([1, np.nan, 3], [5, 4, 2]), None, pd.Series([7, 8])]
    source = pickle.loads(pickle.dumps(read_curve(column_of(rows), "x")))
    assert (len(source), source.offsets.tolist()) == (3, [0, 2, 2, 4])
    assert (source.points.tolist(), source.values.tolist()) == ([2, 5, 0, 1], [3, 1, 7, 8])


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_column_with_no_curve_in_it(missing):
    frame = pd.DataFrame({"x": [missing] * 2})
    assert read_curve(frame, "x").offsets.tolist() == [0, 0, 0]
    assert_array_equal(read_curve(frame, "x", grid=GRID).rows(ALL), np.full((2, 5), np.nan))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (column_of([[1, 2], [1, 2, 3]]), "2 values in row 0 and 3 in row 1"),
        (column_of([[1, 2], [1, "Low"]]), "'x'.* row 1 holds 'Low'"),
        (column_of([[1, 2], np.array([1j, 2])]), "row 1.*complex"),
        (column_of([[1, 2], 3.0]), "row 1 holds 3.0"),
        (column_of([np.ones((2, 2))]), "one-dimensional"),
        (column_of([[[1, 2], [3]]]), r"row 0 holds \[1, 2\]"),
        (column_of([pd.Series([1, 2]), [1, 2]]), "row 1 does not"),
        (column_of([pd.Series([1, 2], [3, 3])]), "row 0 repeats the point 3"),
        (through("csv", cells(np.array)), "row 0.*parquet instead of CSV"),
        (through("csv", pd.DataFrame({"x": curves(VALUES)})), "parquet instead of CSV"),
        (wide().astype(str).replace("11.0", "1,5"), "'x_2.0'.* row 2.*decimal="),
        (wide().assign(x=1), "one value a row.*hides the wide columns"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "2 columns named 'x'"),
    ],
)
def test_bad_cells(frame, message):
    with pytest.raises(SemifuncError, match=message):
        read_curve(frame, "x")


def test_an_exact_name_wins_over_wide_columns():
    assert not is_curve(wide().assign(x=1), "x")
    assert_array_equal(read_curve(wide().assign(x=list(-VALUES)), "x").rows(ALL), -VALUES)


def test_small_data_is_copied_for_a_fit():
    frame, extension = wide(), pd.DataFrame({"x": curves(VALUES)})
    read = [read_curve(frame, "x"), read_curve(extension, "x")]
    for source in read:
        source.keep()
    frame.iloc[0, 0] = -1.0
    extension["x"].array[0] = None
    for source in read:
        assert_array_equal(source.rows(ALL), VALUES)


@pytest.mark.parametrize(
    "layout",
    [
        lambda values: wide(values, range(200)),
        lambda values: wide(values.astype("float32"), range(200, 0, -1)),
        lambda values: pd.concat(
            [pd.Series(v, name=f"x{i}") for i, v in enumerate(values.T)], axis=1
        ),
        lambda values: column_of(values),
        lambda values: pd.DataFrame({"x": curves(values)}),
    ],
)
def test_large_data_is_not_copied(layout):
    values = np.ones((22_000, 200))
    frame = layout(values)
    tracemalloc.start()
    total = read_curve(frame, "x").rows(np.arange(0, 22_000, 220)).sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 100 * 200 and peak < values.nbytes / 20


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, None, 0], dtype=dtype)
        for dtype in ["float32", "Int8", "Float64", "boolean", "int64[pyarrow]", "category", object]
    ]
    + [
        pd.Series([True, None, False], dtype="bool[pyarrow]"),
        pd.Series([1, np.nan, 0], dtype="Sparse[float]"),
        pd.Series([Decimal(1), Decimal("NaN"), np.False_]),
        pd.Series([Decimal(1), None, Decimal(0)], dtype=pd.ArrowDtype(pa.decimal128(5, 2))),
        pd.Series([" 1.0 ", " ", "0e3"]),
        pd.Series(["+1", None, "0"], dtype="string"),
    ],
)
def test_to_floats(column):
    assert_array_equal(to_floats(column, "v"), np.array([1, np.nan, 0]), strict=True)


def test_to_floats_neither_copies_nor_checks_plain_floats():
    column = pd.Series([1.0, np.inf])
    assert np.shares_memory(to_floats(column, "v"), column.to_numpy())


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("Low", r"'Low'.*na_values=\['Low'\]"),
        ("1,5", "'1,5'.*decimal="),
        ("1_000", "'1_000'"),
        ("[1. 2. ... 9.]", "parquet"),
        (1j, "complex"),
        (pd.Timestamp("2024-01-01"), "2024-01-01"),
        (pd.Timedelta(hours=1), "Timedelta"),
    ],
)
def test_to_floats_names_the_cell(cell, message):
    with pytest.raises(SemifuncError, match=f"'v'.* row 'b' .*{message}"):
        to_floats(pd.Series([None, cell], index=["a", "b"]), "v")


@pytest.mark.parametrize(
    ("values", "first", "axis"),
    [
        ([3, None], 3, "number"),
        (np.array(["1970-01-03", "NaT"], "datetime64[D]"), 2, "date"),
        ([dt.date(1969, 12, 31), None], -1, "date"),
        (pd.to_datetime(["1970-01-02 21:00", None]).tz_localize("Asia/Tokyo"), 1.5, "date"),
        (pd.Series([dt.date(1970, 1, 3), None], dtype="date32[pyarrow]"), 2, "date"),
        (pd.Series([dt.datetime(1970, 1, 3), None], dtype="timestamp[us][pyarrow]"), 2, "date"),
        (pd.Series(pd.to_datetime(["1970-01-03", None]), dtype="category"), 2, "date"),
        (pd.PeriodIndex(["1970-02", None], freq="M"), 31, "date"),
        ([dt.time(1, 30), None], 1.5, "hours"),
        ([dt.timedelta(days=2), None], 48, "hours"),
        (pd.Series([dt.timedelta(hours=3), None], dtype="duration[s][pyarrow]"), 3, "hours"),
    ],
)
def test_to_axis(values, first, axis):
    points, found = to_axis(values)
    assert found == axis
    assert_array_equal(points, [first, np.nan])


def test_to_axis_refuses_a_mixture():
    with pytest.raises(SemifuncError, match="mixes"):
        to_axis([dt.date(2024, 1, 1), 3])

"""The "curve" column: how it is made, and that it keeps its grid through everyday pandas."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from semifunc.data.constructors import curves, curves_from_long
from semifunc.data.layouts import read_curve
from semifunc.data.sources import RaggedCurves, SharedCurves
from semifunc.errors import SemifuncError

ROWS = [[1, 2, 3], None, [4, np.nan, 6], [1, 2, 3]]
GRIDS = {
    "default": None,
    "shared": [10, 20, 40],
    "dates": pd.date_range("2024-01-01", periods=3),
    "ragged": [[1, 2, 3], None, [2, 5, 7], [1, 2, 3]],
}


@pytest.fixture(params=GRIDS)
def frame(request):
    return pd.DataFrame({"g": list("aabb"), "x": curves(ROWS, GRIDS[request.param])})


def contents(column):
    assert column.dtype == "curve"
    return [
        None if pd.isna(c) else (str(c.values), c.grid.tolist(), c.axis, c.sampling.is_own)
        for c in column
    ]


@pytest.mark.parametrize(
    ("operation", "rows"),
    [
        (lambda df: df[df.g == "b"], [2, 3]),
        (lambda df: df.take([2, 0, 2]), [2, 0, 2]),
        (lambda df: df.reindex([2, 9]), [2, 1]),
        (lambda df: pd.concat([df[2:], df[:2]]), [2, 3, 0, 1]),
        (lambda df: pd.concat([df[["g"]][:1], df[2:]]), [1, 2, 3]),
        (lambda df: pd.DataFrame({"g": ["b", "c"]}).merge(df, how="left"), [2, 3, 1]),
        (lambda df: df.groupby("g").first(), [0, 2]),
        (lambda df: df.groupby("g").tail(1), [1, 3]),
        (lambda df: df.groupby("x", as_index=False).size(), [0, 2]),
        (lambda df: df.drop_duplicates("x"), [0, 1, 2]),
        (lambda df: pd.concat([df, df]).drop_duplicates(), [0, 1, 2, 3]),
        (lambda df: df.dropna(), [0, 2, 3]),
        (lambda df: pickle.loads(pickle.dumps(df)), [0, 1, 2, 3]),
        (lambda df: pd.read_parquet(io.BytesIO(df.to_parquet(row_group_size=3))), [0, 1, 2, 3]),
        (lambda df: pd.read_parquet(io.BytesIO(df[1:2].to_parquet())), [1]),
        (lambda df: pd.read_parquet(io.BytesIO(df[:0].to_parquet())), []),
    ],
)
def test_the_column_survives(frame, operation, rows):
    before = contents(frame["x"])
    assert contents(operation(frame)["x"]) == [before[row] for row in rows]


def test_parquet_read_with_arrow_dtypes():
    file = io.BytesIO(pd.DataFrame({"x": curves(ROWS, GRIDS["shared"])}).to_parquet())
    source = read_curve(pd.read_parquet(file, dtype_backend="pyarrow"), "x")
    assert source.grid.tolist() == [10, 20, 40]
    assert_array_equal(source.rows(slice(1, 3)), [[np.nan] * 3, [4, np.nan, 6]])


def test_assignment_leaves_copies_and_scalars_alone(frame):
    copy, before, first = frame.copy(), contents(frame["x"]), frame["x"][0]
    frame.loc[0, "x"] = None
    frame.loc[1, "x"] = curves([[8, 9]], [0, 5])[0]
    assert contents(frame["x"]) == [None, ("[8. 9.]", [0, 5], "number", True), *before[2:]]
    assert contents(copy["x"]) == before and np.asarray(first).tolist() == [1, 2, 3]
    with pytest.raises(SemifuncError, match="cannot hold 3"):
        frame["x"].array[0] = 3


def test_concat_of_different_grids():
    parts = [pd.DataFrame({"x": curves([[1, 2]], grid)}) for grid in ([0, 1], [5, 3])]
    both = pd.concat(parts)
    source = read_curve(both, "x")
    assert (source.points.tolist(), source.values.tolist()) == ([0, 1, 3, 5], [1, 2, 2, 1])
    assert isinstance(read_curve(both[1:], "x"), SharedCurves)
    hours = pd.DataFrame({"x": curves([[1, 2]], ["00:00", "01:00"])})
    with pytest.raises(SemifuncError, match="hours and number"):
        read_curve(pd.concat([both, hours]), "x")


def test_printing():
    text = str(pd.DataFrame({"x": curves([np.arange(100) / 3, None], np.arange(850, 1050, 2))}))
    assert "[0 0.3333 ... 33] (100 on 850..1048)" in text and "NaN" in text
    assert repr(curves([[1, 2]], ["00:30", "24:00"])[0]) == "[1 2] (2 on 00:30..24:00)"
    assert repr(curves(ROWS, GRIDS["dates"])[0]) == "[1 2 3] (3 on 2024-01-01..2024-01-03)"


@pytest.mark.parametrize("wrap", [np.asarray, list, lambda array: pd.DataFrame(array, copy=False)])
@pytest.mark.parametrize("each_row", [False, True])
def test_later_edits_do_not_reach_the_column(wrap, each_row):
    values, grid = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([[5.0, 6.0], [5.0, 7.0]])
    column = curves(wrap(values), grid if each_row else grid[0])
    values[:] = grid[:] = 0
    assert (column[0].values.tolist(), column[0].grid.tolist()) == ([1, 2], [5, 6])


def test_a_frame_keeps_its_index_and_takes_a_grid_by_position():
    values = pd.DataFrame([[1, 2], [3, 4]], index=["b", "a"], columns=["q", "p"])
    scalars = pd.DataFrame(index=["a", "b"]).assign(x=curves(values, grid=[9, 8]))
    assert np.stack(scalars["x"]).tolist() == [[4, 3], [2, 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [1, 2, 3]}, "one-dimensional array"),
        ({"values": np.ones((2, 2, 2))}, "one-dimensional array"),
        ({"values": np.ones((2, 0))}, "no columns"),
        ({"values": "x"}, "2-D array"),
        ({"values": np.array(1.0)}, "2-D array"),
        ({"values": np.array([["1", "Low"]])}, "'Low'"),
        ({"values": [[1, 2], [1]]}, "unequal lengths"),
        ({"values": [[1, 2]], "grid": [1, 2, 3]}, "3 points, for 2 values"),
        ({"values": [[1, 2], [1]], "grid": [[1, 2]]}, "1 grids for 2 rows"),
        ({"values": [[1, 2], [1]], "grid": [[1, 2], [1, 2]]}, "row 1 has 2 points"),
        ({"values": [[1, 2]], "grids": [1, 2]}, "Did you mean 'grid'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(SemifuncError, match=message):
        curves(**arguments)


LONG = pd.DataFrame({"id": list("babac"), "t": [4, 2, 3, 1, 1], "kg": [40, 20, 30, 10, np.nan]})


def from_long(long, **names):
    return curves_from_long(long, **{"id": "id", "t": "t", "value": "kg"} | names)


def test_long_data_joins_to_the_scalars():
    joined = pd.DataFrame({"id": list("bzca")}).join(from_long(LONG), on="id")
    assert joined["kg"].isna().tolist() == [False, True, True, False]
    source = read_curve(joined, "kg")
    assert isinstance(source, RaggedCurves) and source.offsets.tolist() == [0, 2, 2, 2, 4]
    assert (source.points.tolist(), source.values.tolist()) == ([3, 4, 1, 2], [30, 40, 10, 20])


@pytest.mark.parametrize(
    ("t", "grid", "axis"),
    [
        ([2, 1], [1, 2], "number"),
        (["2", "1.5"], [1.5, 2], "number"),
        (["1970-01-03", "1970-01-02"], [1, 2], "date"),
        (pd.to_datetime(["1970-01-03", "1970-01-02"]), [1, 2], "date"),
        (["10:00", "9:30"], [9.5, 10], "hours"),
    ],
)
def test_long_data_on_one_grid(t, grid, axis):
    long = pd.DataFrame({"id": [7, 7, 5, 5], "t": [*t, *t], "kg": [1, 2, 3, 4]})
    source = read_curve(from_long(long).to_frame(), "kg")
    assert (source.grid.tolist(), source.axis) == (grid, axis)
    assert source.rows(slice(None)).tolist() == [[4, 3], [2, 1]]


def test_long_data_with_other_kinds_of_id():
    expected = from_long(LONG).to_frame()
    assert_frame_equal(from_long(LONG.set_index(["id", "t"])).to_frame(), expected)
    by_visit = from_long(LONG.assign(visit=1), id=["id", "visit"])
    assert_frame_equal(by_visit.droplevel("visit").to_frame(), expected)
    unused = LONG.astype({"id": pd.CategoricalDtype(list("zabc"))})
    assert contents(from_long(unused)) == contents(expected["kg"])
    assert len(from_long(LONG[:0])) == 0


@pytest.mark.parametrize(
    ("long", "names", "message"),
    [
        (LONG.assign(t=[4, 2, 4, 1, 1]), {}, "id='b' has t=4 more than once"),
        (LONG.assign(t=[4, 2, None, 1, 1]), {}, "'t' is missing .* row 2"),
        (LONG.assign(id=["a", None, "b", "b", "b"]), {}, "'id' is missing .* row 1"),
        (LONG.assign(kg="Low"), {}, "'kg'.* row 0 holds 'Low'"),
        (LONG, {"value": "kgs"}, "Did you mean 'kg'"),
        (LONG, {"t": None}, "needs t="),
        (LONG, {"values": "kg"}, "Did you mean 'value'"),
    ],
)
def test_bad_long_data(long, names, message):
    with pytest.raises(SemifuncError, match=message):
        from_long(long, **names)

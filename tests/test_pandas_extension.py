"""pandas' own conformance tests for extension arrays, on both of the column's storage forms."""

import operator

import numpy as np
import pandas as pd
import pytest
from pandas.tests.extension import base

from semifunc.data.constructors import curves
from semifunc.data.curve_array import CurveDtype

# pandas' tests expect 100 rows before version 3, and 10 since.
ROWS = 100 if pd.__version__.startswith("2.") else 10


@pytest.fixture(params=["shared", "ragged"])
def make(request):
    """Turn numbers into curves that sort and compare as the numbers do, and None into missing."""

    def make(levels):
        size = {level: 3 + (level or 0) % 2 * (request.param == "ragged") for level in levels}
        rows = [None if level is None else level + np.arange(size[level]) for level in levels]
        return curves(rows, grid=[np.arange(size[level]) for level in levels])

    return make


def fixture_of(name, *values):
    return pytest.fixture(name=name, params=values)(lambda request: request.param)


def curves_fixture(name, levels):
    return pytest.fixture(name=name)(lambda make: make(levels))


_data = curves_fixture("data", range(ROWS))
_data_missing = curves_fixture("data_missing", [None, 1])
_data_for_sorting = curves_fixture("data_for_sorting", [2, 3, 1])
_data_missing_for_sorting = curves_fixture("data_missing_for_sorting", [2, None, 1])
_data_for_grouping = curves_fixture("data_for_grouping", [2, 2, None, None, 1, 1, 2, 3])
_dtype = fixture_of("dtype", CurveDtype())
_na_value = fixture_of("na_value", np.nan)
_na_cmp = fixture_of("na_cmp", lambda left, right: pd.isna(left) and pd.isna(right))
_invalid_scalar = fixture_of("invalid_scalar", object())
_box_in_series = fixture_of("box_in_series", True, False)
_as_frame = fixture_of("as_frame", True, False)
_as_series = fixture_of("as_series", True, False)
_as_array = fixture_of("as_array", True, False)
_use_numpy = fixture_of("use_numpy", True, False)
_ascending = fixture_of("ascending", True, False)
_fillna_method = fixture_of("fillna_method", "ffill", "bfill")
_sort_by_key = fixture_of("sort_by_key", None, lambda values: values)
_comparison_op = fixture_of("comparison_op", operator.eq, operator.ne)
_groupby_apply_op = fixture_of("groupby_apply_op", lambda group: 1, lambda group: group)
_using_copy_on_write = fixture_of("using_copy_on_write", False)
_using_infer_string = fixture_of("using_infer_string", ROWS == 10)
_using_nan_is_na = fixture_of("using_nan_is_na", True)


@pytest.fixture(params=["data", "data_missing"])
def all_data(request, data, data_missing):
    return data if request.param == "data" else data_missing


@pytest.fixture
def data_repeated(data):
    return lambda count: (data for _ in range(count))


@pytest.fixture(autouse=True)
def skip_what_does_not_apply(request):
    if "listlike_other" in request.node.name:
        pytest.skip("where() hands a plain list of curves to NumPy, which reads it as a matrix")
    if "json" in request.node.name:
        pytest.skip("curves are not read back from text")


class TestCurveArray(
    base.BaseCastingTests,
    base.BaseComparisonOpsTests,
    base.BaseConstructorsTests,
    base.BaseDtypeTests,
    base.BaseGetitemTests,
    base.BaseGroupbyTests,
    base.BaseIndexTests,
    base.BaseInterfaceTests,
    base.BaseMethodsTests,
    base.BaseMissingTests,
    base.BasePrintingTests,
    base.BaseReshapingTests,
    base.BaseSetitemTests,
):
    """Arithmetic, reductions and parsing from text are left out: curves have none of them."""

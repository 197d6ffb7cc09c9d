"""Headers as instruments, spreadsheets and R write them."""

import datetime as dt
import io

import numpy as np
import pandas as pd
import pytest

from semifunc.data.constructors import curves
from semifunc.data.layouts import curve_names, is_curve, read_curve
from semifunc.errors import SemifuncError


def table(headers):
    """One row, in which each column holds its own position."""
    headers = headers.split() if isinstance(headers, str) else headers
    return pd.DataFrame([np.arange(len(headers), dtype=float)], columns=headers)


def from_csv(headers):
    text = ",".join(headers.split()) + "\n" + ",".join("1" for _ in headers.split())
    return pd.read_csv(io.StringIO(text))


def assert_reads(frame, points):
    """`points` has the grid point of each column, or None for a column that is not in the curve."""
    source = read_curve(frame, "x")
    expected = sorted((point, i) for i, point in enumerate(points) if point is not None)
    np.testing.assert_allclose(source.grid, [point for point, _ in expected], rtol=1e-12)
    assert source.rows(slice(None))[0].tolist() == [i for _, i in expected]
    return source


@pytest.mark.parametrize(
    "pattern",
    ["x{}", "x_{}", "x.{}", "x {}", "x-{}", "x:{}", "x[{}]", "x({})", "x ({} nm)", "x - {}"]
    + ["x_{}nm", "x_{} cm-1", "x..{}.", "x__{}", " x_{} ", "\ufeffx_{}", "x={}", "x_{}.cm.1"],
)
def test_separators_and_units_in_any_order(pattern):
    points = [852, 1000, 850, 90.5, 854]
    assert_reads(table([pattern.format(point) for point in points]), points)


@pytest.mark.parametrize(
    ("headers", "points"),
    [
        ("x-1 x-2 x-3 x-4", [1, 2, 3, 4]),
        ("x-0 x-1 x-2 x-3", [0, 1, 2, 3]),
        ("x_-1 x_-2 x_-3 x_-4", [-1, -2, -3, -4]),
        ("x_-1 x_0 x_+1 x_2", [-1, 0, 1, 2]),
        ("x-2 x-1 x0 x1", [-2, -1, 0, 1]),
        ("x1 x-2 x0 x-1", [1, -2, 0, -1]),
        ("x1.5 x-0.5 x0.5 x-1.5", [1.5, -0.5, 0.5, -1.5]),
        ("x-7 x-1 x+1 x+2", [-7, -1, 1, 2]),
        ("x--2 x--1 x-0 x-1", [-2, -1, 0, 1]),
        ("x_\N{MINUS SIGN}1 x_0 x_1 x_2", [-1, 0, 1, 2]),
        ("x.2 x.1 x0 x1", [-2, -1, 0, 1]),
        ("x..2 x..1 x.0 x.1", [-2, -1, 0, 1]),
        ("x_.1 x_.0.5 x_0 x_0.5 x_1", [-1, -0.5, 0, 0.5, 1]),
        ("x_0 x_.25 x_.5 x_.75 x_1", [0, 0.25, 0.5, 0.75, 1]),
        ("x_-.5 x_0 x_.5 x_1 x_1.5", [-0.5, 0, 0.5, 1, 1.5]),
        ("x_850 x_850,5 x_851 x_851,5", [850, 850.5, 851, 851.5]),
        ("x_850,125 x_850,250 x_850,375 x_850,500", [850.125, 850.25, 850.375, 850.5]),
        ("x_1e-05 x_1E-4 x_0.001 x_1.5e+02", [1e-5, 1e-4, 1e-3, 150]),
        ("x_1e.05 x_1e.04 x_0.001 x_0.01", [1e-5, 1e-4, 1e-3, 1e-2]),
        ("x_1000 x_10000 x_1e.05 x_1e.06", [1e3, 1e4, 1e5, 1e6]),
        (["x_  8", "x_ 99", "x_100", "x_101"], [8, 99, 100, 101]),
        ("x_001 x_002 x_010 x_100", [1, 2, 10, 100]),
        ("ï»¿x_1 x_2 x_3 x_4", [1, 2, 3, 4]),
    ],
)
def test_numbers(headers, points):
    assert_reads(table(headers), points)


@pytest.mark.parametrize("separator", "_.-")
@pytest.mark.parametrize("others", ["x1 x2", "x_mean xy_1", "x2_850 x_lag_1", "x_1_sd x_2nd"])
def test_other_columns_with_the_prefix_are_ignored(separator, others):
    headers = others.split() + [f"x{separator}{point}" for point in range(1, 5)]
    assert_reads(table(headers), [None, None, 1, 2, 3, 4])


def test_curves_whose_names_extend_each_other():
    headers = [form.format(i) for form in ("x_{}", "x_{}_sd", "x2_{}") for i in range(4)]
    assert_reads(table(headers), [0, 1, 2, 3])
    assert read_curve(table(headers), "x2").rows(slice(None)).tolist() == [[8, 9, 10, 11]]
    assert curve_names(table(headers)) == ["x", "x2"]


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ("x_1 x_2 x_3 x_4 x1 x2 x3 x4", "'x_1' and 'x1' differ in their separator"),
        ("x_30min x_1h x_2h x_3h x_4h", "differ in their unit"),
        ("x1 x2 x7 x9 x-3", "'x-3'.* a separator or a minus sign"),
        ("x_.1 x_.2 x_.3 x_.4", "or a decimal point"),
        ("x_900 x_950 x_1,000 x_1,050", "'x_1,000'.* thousands"),
        ("x_850 x_850_5 x_851 x_851_5 x_852 x_853", "'x_850_5'.* two numbers"),
        ("x_1 x_1e.05 x_3 x_2", "exponent"),
        ("x_1 x_2 x_3 x_1.0", "'x_1' and 'x_1.0' are duplicates"),
        ("x_1 x_2 x_3 x_3", "duplicates"),
    ],
)
def test_ambiguous_headers_are_refused(headers, message):
    assert is_curve(table(headers), "x")
    with pytest.raises(SemifuncError, match=message):
        read_curve(table(headers), "x")


@pytest.mark.parametrize(
    "headers",
    [
        "x_1100 x_1102 x_1102 x_1104 x_1106",
        "x_1100 x_1102 x_1102 x_1102 x_1104 x_1106",
        "x_1 x_1.25 x_1.5 x_2 x_3 x_3 x_5",
        "x_0 x_0 x_1 x_2 x_3",
        "x_1 x_2 x_3 x_4 x_1 x_2 x_3 x_4",
        "x_0.5 x_1.5 x_1.5 x_2.5 x_3.5",
        "x_1nm x_2nm x_2nm x_3nm x_4nm",
        "x[1] x[2] x[2] x[3] x[4]",
    ],
)
def test_duplicates_that_pandas_renamed(headers):
    with pytest.raises(SemifuncError, match=r"\.1' looks like a duplicate"):
        read_curve(from_csv(headers), "x")


@pytest.mark.parametrize(
    "points",
    [
        np.arange(11000, 11031) / 10,
        np.arange(11018, 11023) / 10,
        np.arange(201) / 100,
        [0, 0.1, 0.5, 1, 2, 4, 8],
        [1101.8, 1102, 1102.1, 1102.3, 1102.4],
        [*np.arange(10) / 10, 1, 2, 3, 4],
    ],
)
def test_tenths_that_belong_to_the_grid(points):
    frame = table([f"x_{point:g}" for point in points])
    assert_reads(frame, points)
    assert curve_names(frame) == ["x"]


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ("y xx_1 xx_2 xx_3 xx_4", "Did you mean 'xx'"),
        ("y x_1 x_2 x_3", "at least 4 columns"),
        ("x_1 x_2 x.3 x.4", "one separator"),
        (["y", 850, 852, 854, 856], r"semifunc\.curves"),
        ("y 850 852 854 856", r"semifunc\.curves"),
        (["y;x_1;x_2;x_3;x_4"], "sep="),
    ],
)
def test_unknown_names(headers, message):
    assert not is_curve(table(headers), "x")
    with pytest.raises(SemifuncError, match=f"no curve named 'x'.*{message}"):
        read_curve(table(headers), "x")


JAN_1 = 19723  # 2024-01-01
QUARTERS, IN_UTC = np.array([0.25, 0.75]), np.array([11, 17]) / 24


@pytest.mark.parametrize(
    ("headers", "points", "axis"),
    [
        ([854, 850.5, 852], [854, 850.5, 852], "number"),
        ([850, "852", " 854,5"], [850, 852, 854.5], "number"),
        ("-3 -2 -1", [-3, -2, -1], "number"),
        ("-.5 .25 .5", [-0.5, 0.25, 0.5], "number"),
        ("1e-3 1e-2 1e-1", [0.001, 0.01, 0.1], "number"),
        (["850 nm", "852 nm"], [850, 852], "number"),
        ("X850 X852 X854.5", [850, 852, 854.5], "number"),
        ("X.1 X0 X1", [-1, 0, 1], "number"),
        ("m5_1100 m5_1102", [1100, 1102], "number"),
        ("00:30 12:00 24:00", [0.5, 12, 24], "hours"),
        ("0:30 12:00 23:30 0:00", [0.5, 12, 23.5, 24], "hours"),
        ("02:00 01:00 00:00", [2, 1, 0], "hours"),
        (["12:30 AM", "1:00:36 am", "12 PM", "1pm"], [0.5, 1.01, 12, 13], "hours"),
        ("kw_00:00 kw_00:15", [0, 0.25], "hours"),
        ("X00.00 X00.30 X01.00", [0, 0.5, 1], "hours"),
        ([dt.time(1), dt.time(0, 30), dt.datetime(1900, 1, 1)], [1, 0.5, 24], "hours"),
        (pd.to_timedelta([90, 30], unit="min"), [1.5, 0.5], "hours"),
        (["2024-01-02", "2024-01-01 12:00"], [JAN_1 + 1, JAN_1 + 0.5], "date"),
        ("X2024.01.01 X2024.01.02", [JAN_1, JAN_1 + 1], "date"),
        ("2024-01 2024-02", [JAN_1, JAN_1 + 31], "date"),
        (["Jan 2024", "Feb 2024"], [JAN_1, JAN_1 + 31], "date"),
        ("02/01/2024 13/01/2024", [JAN_1 + 1, JAN_1 + 12], "date"),
        ("1/2/24 1/13/24", [JAN_1 + 1, JAN_1 + 12], "date"),
        (["00:00 - 00:30", "00:30 - 01:00", "23:30 - 00:00"], [0.25, 0.75, 23.75], "hours"),
        ("00:00-01:00 01:00-02:00 23:00-24:00", [0.5, 1.5, 23.5], "hours"),
        (["kWh 0:00 to 6:00", "kWh 6:00 to 9:00"], [3, 7.5], "hours"),
        (["11pm\N{EN DASH}12am", "12am\N{EN DASH}1am"], [23.5, 0.5], "hours"),
        (["11:00 AM-12:00 PM", "12:00 PM-1:00 PM"], [11.5, 12.5], "hours"),
        (["2024-01-01 00:00 - 12:00", "2024-01-01 12:00 - 00:00"], JAN_1 + QUARTERS, "date"),
        ("2024-01-01/2024-01-07 2024-01-08/2024-01-14", [JAN_1 + 3, JAN_1 + 10], "date"),
        (["2024-01-01 06:00-05:00", "2024-01-01 12:00-05:00"], JAN_1 + IN_UTC, "date"),
        (["400-410 nm", "410-420 nm", "420-440 nm"], [405, 415, 430], "number"),
        (pd.interval_range(0, 6, 3), [1, 3, 5], "number"),
        (pd.date_range("2024-01-01", periods=2), [JAN_1, JAN_1 + 1], "date"),
        (pd.period_range("2024-01", periods=2, freq="M"), [JAN_1, JAN_1 + 31], "date"),
    ],
)
def test_headers_that_are_the_grid(headers, points, axis):
    assert assert_reads(curves(table(headers)).to_frame("x"), points).axis == axis


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ("id 850 852 854", "'id' is not a grid point"),
        (["fat", 850, 852], "'fat' is not a grid point"),
        ("X850 X852 X854 z1", "'z1' is not a grid point"),
        (["Unnamed: 0", "850", "852"], "'Unnamed: 0' is not a grid point"),
        ("00:00 00:30 01:00 total", "'total' is not a grid point"),
        (["00:00 - 00:30", "00:30 - 01:00", "total"], "'total' is not a grid point"),
        ([f"2024-01-01 0{n}:00-0{n + 1}:00" for n in range(5)], "may be a time zone"),
        ("1-2 1-3 1-4", "not a grid point"),
        ("Jan-24 Feb-24 Mar-24", "not a grid point"),
        ("30/Feb/2024 01/Mar/2024", "is not a date"),
        ("a b c", "'a' is not a grid point"),
        ("01/02/2024 01/03/2024", "day or the month"),
        ("2024-02-28 2024-02-30", "'2024-02-30' is not a date"),
        ([850, 852, 852], "repeats the point 852"),
        ([850, np.nan, 852], "missing"),
        ("850 852 852.1 854 856", "'852.1' looks like a duplicate"),
    ],
)
def test_headers_that_are_not_a_grid(headers, message):
    with pytest.raises(SemifuncError, match=message):
        curves(table(headers))


@pytest.mark.parametrize(
    ("headers", "points"),
    [
        ([854, 850.5, "852"], [854, 850.5, 852]),
        ([dt.time(0, 30), dt.time(12), dt.timedelta(days=1)], [0.5, 12, 24]),
        ([dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 3)], [JAN_1, JAN_1 + 2]),
    ],
)
def test_spreadsheet_headers(headers, points, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["y", *headers])
    book.active.append([9, *range(len(headers))])
    book.save(tmp_path / "book.xlsx")
    frame = pd.read_excel(tmp_path / "book.xlsx")
    assert_reads(frame.assign(x=curves(frame.drop(columns="y"))), points)


@pytest.mark.parametrize("prefix", ["x_", "x ", "x"])
@pytest.mark.parametrize(
    "layout",
    [
        *("%d/%b/%Y", "%d-%b-%y", "%d%b%Y", "%d.%b.%Y", "%d %B %Y", "%d. %B %Y", "%b %d, %Y"),
        *("%b/%d/%Y", "%Y-%b-%d", "%a %d %b %Y", "%A, %B %d, %Y", "%d%b%Y:%H:%M:%S"),
        "%d/%b/%Y %I:%M %p",
    ],
)
def test_dates_that_name_their_month(prefix, layout):
    stamps = pd.date_range("2023-04-28", periods=8, freq="37D")
    headers = [prefix + text for text in stamps.strftime(layout)]
    days = (stamps - pd.Timestamp(0)).days
    assert assert_reads(table(headers), days).axis == "date"
    bare = [text.upper() for text in stamps.strftime(layout)]
    assert_reads(curves(table(bare)).to_frame("x"), days)


def test_wide_columns_of_times_of_day():
    assert (
        assert_reads(table("x_00:30 x_01:30 x_02:30 x_00:00"), [0.5, 1.5, 2.5, 24]).axis == "hours"
    )
    spans = [f"x {hour:02}:00 - {hour + 6:02}:00" for hour in range(0, 24, 6)]
    assert_reads(table(spans), [3, 9, 15, 21])
    with pytest.raises(SemifuncError, match="two numbers"):
        read_curve(table([f"x_{n}{half}" for n in range(12) for half in ("", ":30")]), "x")


@pytest.mark.parametrize("name", ["decay", "marker", "dec", "sep"])
def test_names_that_begin_like_months_stay_names(name):
    frame = table([f"{name}_{point}" for point in range(1998, 2006, 2)])
    assert read_curve(frame, name).axis == "number"
    assert curves(frame).iloc[0].grid.tolist() == [1998, 2000, 2002, 2004]

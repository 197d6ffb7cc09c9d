"""Model files, pickles and copies."""

import copy
import datetime
import io
import json
import pickle
import subprocess
import sys
import zipfile
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
from samples import KINDS, close, fitted, inside, matrix, sample, with_curves

from semifunc import SemifuncError, datasets, load, sflm

NEW = inside(sample(10, seed=1))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sflm"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, changes):
    content = {**members(path), **changes}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in content.items():
            archive.writestr(name, data)


def edit(path, old, new):
    document = members(path)["model.json"].decode()
    assert old in document
    rewrite(path, {"model.json": document.replace(old, new)})


def double(values):
    return 2 * values


def laplace(a, b):
    return np.exp(-np.abs(a - b.T))


def test_fresh_process(tmp_path):
    for kind in KINDS:
        fitted(kind).save(tmp_path / f"{kind}.sflm")
    curves = matrix(NEW)
    curves[0, 3:6] = np.nan
    new = with_curves(NEW, curves)
    new.to_pickle(tmp_path / "new.pickle")
    script = """
import pathlib, pandas, semifunc
new, found = pandas.read_pickle("new.pickle"), {}
for path in pathlib.Path().glob("*.sflm"):
    model = semifunc.load(path)
    found[path.stem] = model.get_prediction(new).summary_frame(), str(model.summary())
pandas.to_pickle(found, "found.pickle")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    found = pd.read_pickle(tmp_path / "found.pickle")
    for kind in KINDS:
        close(found[kind][0], fitted(kind).get_prediction(new).summary_frame(), 1e-10)
        assert found[kind][1] == str(fitted(kind).summary())


@pytest.mark.parametrize("kind", KINDS)
def test_loaded_model_reports_and_saves_again(kind, path):
    results = fitted(kind)
    results.save(path)
    load(path).save(path)
    loaded = load(path)
    for label in results.edf.index:
        close(loaded.component(label), results.component(label), 1e-10)
    close(loaded.novelty(NEW), results.novelty(NEW), 1e-10)
    close(loaded.concurvity(), results.concurvity(), 1e-10)
    assert len(loaded.plot_components().axes) >= len(results.edf)


@pytest.mark.parametrize("kind", KINDS)
def test_pickle_joblib_and_deepcopy(kind, path):
    results = fitted(kind)
    joblib.dump(results, path)
    for other in pickle.loads(pickle.dumps(results)), joblib.load(path), copy.deepcopy(results):
        close(other.predict(NEW), results.predict(NEW), 1e-12)
        close(other.get_influence().resid_press, results.get_influence().resid_press, 1e-10)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("I(event > 0) ~ f(x)", {"family": "binomial"}),
        ("counts ~ f(x) + re(many) + offset(np.log(trials))", {"family": "poisson"}),
        ("amount ~ s(day) + C(day.dt.day_of_week)", {"family": "gamma", "weights": "weight"}),
        ("y ~ f(x) + s(z)", {"algorithm": "two-step"}),
        ("y ~ f(x, domain=[(0, 0.3), (0.6, 1)], gaps='outside') + s(z) - 1", {}),
        ("y ~ bs(z, df=5) + standardize(w) + C(g, Treatment('b')) + C(trials, Poly)", {}),
        ("y ~ te(cr(z, df=3), cc(w, df=3), constraints='center') + I(abs(v - np.pi))", {}),
        ("y ~ C(g, levels=['c', 'b', 'a']) + np.where(z > 0.5, w, 0) + Q('v')", {}),
    ],
)
def test_other_models(formula, options, path):
    data = sample(450).assign(many=np.arange(450) % 210)
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.many, unit="D")
    results = sflm(formula, data, **options)
    results.save(path)
    expected = results.get_prediction(data).summary_frame()
    for other in load(path), pickle.loads(pickle.dumps(results)):
        close(other.get_prediction(data).summary_frame(), expected, 1e-10)
        assert str(other.summary()) == str(results.summary())


@pytest.mark.parametrize(
    "levels",
    [
        [0.5, 1.5, 2.5],
        [1, "b", 2.5],
        [b"a", b"b", b"c"],
        [Decimal(1), Decimal("1.1"), Decimal(2)],
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        pd.date_range("2020-01-01", periods=3, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 3], unit="h"),
        pd.cut([1, 2, 3], 3),
    ],
    ids=lambda levels: type(levels[0]).__name__,
)
@pytest.mark.parametrize("term", ["C(g)", "re(g)"])
def test_levels_of_any_type(levels, term, path):
    data = sample(60).assign(g=pd.Series(levels).iloc[np.arange(60) % 3].array)
    results = sflm(f"y ~ {term}", data.eval("y = y + 2 * (index % 3)"))
    results.save(path)
    close(load(path).predict(data), results.fittedvalues, 1e-10)
    if term == "re(g)":
        close(load(path).component(term, data.g).estimate, results.predict_terms()[term])


def test_file_is_small_and_holds_no_rows(path):
    data = datasets.simulate(20_000, seed=0)
    sflm("y ~ f(x) + s(z)", data).save(path)
    assert path.stat().st_size < 1.5e6
    arrays = [np.load(io.BytesIO(raw)) for name, raw in members(path).items() if "npy" in name]
    stored = np.concatenate([array.ravel() for array in arrays])
    assert not np.isin(data.drop(columns="z"), stored).any()
    assert np.isin(data.z, stored).sum() < 400  # knots


@pytest.mark.parametrize(
    "use",
    ["fittedvalues", "resid", "predict", "get_influence", "plot_diagnostics", "representer"],
)
def test_loaded_model_has_no_training_rows(use, path):
    fitted("spline").save(path)
    with pytest.raises(SemifuncError, match="training rows"):
        getattr(load(path), use)()


def test_truncated_and_corrupted_files(path):
    fitted("spline").save(path)
    whole = path.read_bytes()
    damaged = [whole[:size] for size in (0, 10, len(whole) // 2, len(whole) - 1)]
    for content in *damaged, whole[:500] + bytes(2000) + whole[2500:], pickle.dumps({}), b"y,z\n":
        path.write_bytes(content)
        with pytest.raises(SemifuncError, match="not a semifunc model"):
            load(path)


def test_foreign_newer_and_absent_files(path):
    np.savez(path.with_suffix(".npz"), a=np.ones(3))
    for other in path.with_suffix(".npz"), path, path.parent:
        with pytest.raises(SemifuncError, match=other.name):
            load(other)
    fitted("spline").save(path)
    document = json.loads(members(path)["model.json"])
    for change, message in ({"version": 999}, "upgrade"), ({"content": []}, "not hold"):
        rewrite(path, {"model.json": json.dumps({**document, **change})})
        with pytest.raises(SemifuncError, match=message):
            load(path)


def test_pickled_arrays_are_refused(path):
    fitted("spline").save(path)
    np.save(buffer := io.BytesIO(), np.array([{}]), allow_pickle=True)
    rewrite(path, {"0.npy": buffer.getvalue()})
    with pytest.raises(SemifuncError, match="damaged"):
        load(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"np.exp(z)"', '"z.__class__"'),
        ('"np.exp(z)"', '"z.to_csv()"'),
        ('"np.exp(z)"', '"(lambda: z)()"'),
        ('"np.exp(z)"', '"[a for a in z]"'),
        ('"np.exp(z)"', '"print(z)"'),
        ('"np.exp(z)"', '"np.load(z)"'),
        ('"np.exp(z)"', '"np.exp.__call__(z)"'),
        ('"safe": "np.exp"', '"safe": "np.load"'),
        ('"safe": "np.exp"', '"function": "print"'),
        ('"expression", {', '"Popen", {'),
    ],
)
def test_edited_expressions_outside_the_safe_set_are_refused(old, new, path):
    sflm("y ~ np.exp(z)", sample()).save(path)
    edit(path, old, new)
    with pytest.raises(SemifuncError):
        load(path)


def test_callers_functions_are_handed_over(path):
    results = sflm("y ~ double(w) + s(z, kernel=laplace)", sample())
    results.save(path)
    for functions, lacking in (None, "double"), ([double], "laplace"):
        with pytest.raises(SemifuncError, match=lacking):
            load(path, functions)
    for functions in [double, laplace], {"double": double, "laplace": laplace}:
        close(load(path, functions=functions).predict(NEW), results.predict(NEW), 1e-10)


def test_two_anonymous_kernels_stay_apart(path):
    narrow, broad = (lambda a, b, k=k: np.exp(-k * np.abs(a - b.T)) for k in (9, 1))
    results = sflm("y ~ s(z, kernel=narrow) + s(w, kernel=broad)", sample())
    results.save(path)
    loaded = load(path, {"narrow": narrow, "broad": broad})
    close(loaded.predict(NEW), results.predict(NEW), 1e-10)


def test_failed_save_keeps_the_earlier_file(path):
    fitted("spline").save(path)
    earlier = path.read_bytes()
    with pytest.raises(SemifuncError, match="cannot be saved"):
        sflm("y ~ z.map(lambda a: a**2)", sample()).save(path)
    (path.parent / "folder").mkdir()
    for target in path.parent / "absent" / "model", path.parent / "folder":
        with pytest.raises(SemifuncError, match="cannot be saved"):
            fitted("spline").save(target)
    assert path.read_bytes() == earlier
    assert sorted(entry.name for entry in path.parent.iterdir()) == ["folder", path.name]

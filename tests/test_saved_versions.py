"""Files of every format version so far open, and give the answers that they gave when written."""

import inspect
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved.write import FOLDER, FUNCTIONS, answers, new_rows

import semifunc
from semifunc.state import PARTS
from semifunc.storage import VERSION

FILES = sorted(FOLDER.glob("version*/*.sflm"))


def test_every_version_has_files():
    assert {path.parent.name for path in FILES} == {f"version{n + 1}" for n in range(VERSION)}


def test_every_kind_of_part_is_in_some_file():
    documents = "".join(
        zipfile.ZipFile(path).read("model.json").decode()
        for path in FOLDER.glob("version*/*")
        if path.suffix != ".json"
    )
    ours = {tag: kind for tag, (kind, _) in PARTS.items() if kind.__module__.startswith("semifunc")}
    lacking = {tag for tag in ours if f'{{"object": ["{tag}"' not in documents}
    assert all(inspect.isabstract(ours[tag]) for tag in lacking), lacking


def as_in_training(results):
    return semifunc.SFLMResults(results._fit.for_training_rows(), results._source)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_file_opens_whole_and_saves_again(path, tmp_path):
    stored = json.loads((path.parent / "answers.json").read_text())[path.stem]
    opened = semifunc.load(path, FUNCTIONS)
    opened.save(tmp_path / "again.sflm")
    for results in opened, semifunc.load(tmp_path / "again.sflm", FUNCTIONS):
        found = answers(results, new_rows())
        assert found.keys() == stored.keys()
        if (path.parent.name, path.stem) == ("version2", "serial"):
            # These are training times, at which that release left a row's serial error out.
            found |= answers(as_in_training(results), new_rows())
        if (path.parent.name, path.stem) == ("version2", "cbind"):
            # That release did not read the trials of new rows.
            found["intervals"] = results.get_prediction(new_rows()[2:], weights=1).summary_frame()
        for name, value in found.items():
            assert_allclose(np.ravel(value), np.ravel(stored[name]), 1e-5, 1e-9, err_msg=name)
    assert all(label in opened.summary().as_text() for label in opened.edf.index)
    if len(opened.edf):
        assert len(opened.plot_components().axes) >= len(opened.edf)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("version*/*.many")), ids=lambda path: path.stem)
def test_files_of_several_fits(path):
    stored, results = json.loads((path.parent / "answers.json").read_text()), semifunc.load(path)
    assert_allclose(results.predict(new_rows()), stored[path.stem]["mean"], 1e-6)
    if intervals := stored[path.stem].get("intervals"):
        assert_allclose(results.get_prediction(new_rows()).summary_frame(), intervals, 1e-6)
    assert results.formula in str(results.summary())


def test_many_terms_in_one_file_of_version_1():
    results = semifunc.load(FOLDER / "version1.sflm")
    stored = json.loads((FOLDER / "version1.json").read_text())
    new = pd.DataFrame(stored["new"])
    components = [results.component(label).iloc[::20, -4:] for label in results.edf.index]
    assert_allclose(results.get_prediction(new).summary_frame(), stored["prediction"], 1e-6)
    assert_allclose(results.novelty(new), stored["novelty"], 1e-6)
    assert_allclose(np.vstack(components)[::10], stored["components"], 1e-6, 1e-9)
    assert_allclose(results.term_tests(), stored["tests"], 1e-6, 1e-9)
    assert_allclose(results.conf_int(), stored["intervals"], 1e-6)

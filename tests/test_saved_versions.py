"""A file of every format version so far opens, and gives the answers that it gave when written."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved.write import FOLDER, answers

import semifunc
from semifunc.storage import VERSION


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_earlier_file_opens_whole(version):
    results = semifunc.load(FOLDER / f"version{version}.sflm")
    stored = json.loads((FOLDER / f"version{version}.json").read_text())
    for name, value in answers(results, pd.DataFrame(stored["new"])).items():
        assert_allclose(value, stored[name], rtol=1e-6, atol=1e-9, err_msg=name)
    assert "re(g)" in results.summary().as_text()
    assert len(results.plot_components().axes) >= len(results.edf)

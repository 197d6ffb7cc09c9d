import os

import matplotlib
import pytest

# The tests' worker processes inherit this. With threads of their own, they would fight for cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")

"""Write a model file of the current format version, with the answers that it must keep giving.

Run it once for each new version. Files of earlier versions are never rewritten.
"""

import json
from pathlib import Path

import numpy as np

import semifunc
from semifunc.storage import VERSION

FOLDER = Path(__file__).parent
FORMULA = (
    "y ~ f(x, kernel='adaptive') + f(x, deriv=1, rank=5, kernel='gaussian', label='slope')"
    " + s(x, rank=8) + proj(x, dim=2, basis='pca', domain=(0, 0.5)) + s(z, by=arm, rank=8)"
    " + s(u, v, rank=10) + re(g) + center(np.log(w)) + offset(w)"
)


def rows(count, seed):
    data = semifunc.datasets.simulate(count, points=16, seed=seed)
    u, v, w = np.random.default_rng(seed).uniform(0.5, 1.5, (3, count))
    number = np.arange(count)
    return data.assign(u=u, v=v, w=w, g=number % 210, arm=np.where(number % 4 < 2, "a", "b"))


def answers(results, new):
    components = [results.component(label).iloc[::20, -4:] for label in results.edf.index]
    return {
        "prediction": results.get_prediction(new).summary_frame(),
        "novelty": results.novelty(new),
        "components": np.vstack(components)[::10],
        "tests": results.term_tests(),
        "intervals": results.conf_int(),
    }


if __name__ == "__main__":
    target = FOLDER / f"version{VERSION}.sflm"
    if target.exists():
        raise SystemExit(f"{target.name} exists already")
    training = rows(500, seed=1)
    new = training.iloc[:5].copy()
    new.iloc[0, new.columns.get_loc("x_0.4")] = np.nan
    results = semifunc.sflm(FORMULA, training)
    results.save(target)
    stored = {name: np.asarray(value).tolist() for name, value in answers(results, new).items()}
    target.with_suffix(".json").write_text(json.dumps({"new": new.to_dict("list"), **stored}))

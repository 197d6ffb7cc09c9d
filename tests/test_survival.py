"""Cox's model: Efron's ties against R's coxph, its check, and the ends of its data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import close, draw_curves, quietly

import semifunc
from semifunc import SemifuncError, sflm
from semifunc.families import Cox

FOLDER = Path(__file__).parent / "reference"
STORED = json.loads((FOLDER / "families.json").read_text())["efron"]
DATA = pd.read_csv(FOLDER / "data.csv").join(pd.read_csv(FOLDER / "families.csv"))
DATA = DATA.assign(year=np.ceil(DATA.time / 8), count=1 + DATA.ordinal, share=np.exp(DATA.v))
YEARLY = "Surv(year, event) ~ v + z + strata(group)"


def lives(rng, eta):
    life, end = rng.exponential(np.exp(-eta)), rng.exponential(3, len(eta))
    return {"time": np.minimum(life, end), "event": life < end}


@pytest.mark.parametrize(("case", "weights"), [("plain", None), ("counted", "count")])
def test_efrons_ties_agree_with_coxph(case, weights):
    stored, results = STORED[case], sflm(YEARLY, DATA, weights=weights)
    for name in ("params", "bse", "llf"):
        close(getattr(results, name), stored[name], 1e-4)
    close(results.resid[:20], stored["resid"], 1e-4)
    for name, table in results.survival_bands(DATA.iloc[:1], [1, 2, 3]).items():
        close(table.iloc[0], stored[name], 1e-4)


def test_efrons_score_residuals_agree_with_coxph():
    results = sflm(YEARLY, DATA, sampling_weights="share")
    sets = results._rows.risk_sets
    scores = sets.score_residuals(DATA[["v", "z"]].to_numpy(), np.ones(len(sets.times)))
    close(scores[:20] * DATA.share.mean(), STORED["scores"], 1e-4)
    close(results.bse, STORED["sampled"], 0.15)  # ours are corrected for leverage


def test_the_ties_are_named_and_saved(tmp_path):
    sflm(YEARLY, DATA, family=Cox(ties="breslow")).save(tmp_path / "model")
    assert "Breslow" in semifunc.load(tmp_path / "model").family_name
    assert "Efron" in sflm(YEARLY, DATA).family_name
    with pytest.raises(SemifuncError, match="ties"):
        Cox(ties="exact")


def test_survival_is_missing_past_each_stratums_follow_up(tmp_path):
    sflm("Surv(time, event) ~ v + strata(group)", DATA).save(tmp_path / "model")
    ends, new = DATA.groupby("group").time.max(), DATA.drop_duplicates("group")
    times = np.append(ends, ends.max() + 0.5)
    for table in semifunc.load(tmp_path / "model").survival_bands(new, times).values():
        assert np.array_equal(table.isna(), times > ends[new.group].to_numpy()[:, None])


def test_the_check_of_hazards_keeps_its_level_and_power_under_sampling_weights():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(60):
        z, w = rng.normal(size=200), np.exp(1.2 * rng.normal(size=200))
        results = sflm("Surv(time, event) ~ z", {"z": z, **lives(rng, z / 2)}, sampling_weights=w)
        pvalues.append(results.proportional_hazards_test().pvalue["z"])
    assert np.mean(np.less(pvalues, 0.05)) < 0.12
    arm = np.arange(600) % 2
    crossing = {"arm": arm, "time": rng.weibull(1 + 2 * arm), "event": np.ones(600)}
    results = sflm("Surv(time, event) ~ arm", crossing, sampling_weights=rng.uniform(1, 4, 600))
    assert results.proportional_hazards_test().pvalue["arm"] < 1e-6


def test_tests_of_terms_keep_their_level_in_forty_rows():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(40):
        data = {"x": draw_curves(rng, 40), "w": draw_curves(rng, 40), **lives(rng, np.zeros(40))}
        data["z"], data["u"] = rng.normal(size=(2, 40))
        with quietly():
            results = sflm("Surv(time, event) ~ f(x) + f(w) + s(z) + s(u)", data)
        pvalues += [*results.term_tests().pvalue, *results.linearity_tests().pvalue]
    assert 0.02 < np.mean(np.less(pvalues, 0.05)) < 0.1  # against χ² it is 0.17


def test_a_file_from_before_efrons_ties_says_breslow():
    assert "Breslow" in semifunc.load(FOLDER.parent / "saved/version2/cox.sflm").family_name


@pytest.mark.parametrize("column", ["time", "event"])
def test_a_note_says_that_no_censored_row_is_left(column):
    data = DATA.assign(**{column: DATA[column].where(DATA.event == 1)})
    with pytest.warns(semifunc.SemifuncWarning, match="No censored row is left"):
        results = sflm("Surv(time, event) ~ v", data)
    assert list(results.notes[0].rows) == list(DATA.index[DATA.event == 0])
    data.loc[DATA.event.argmin(), column] = DATA[column][DATA.event.argmin()]
    assert "censored" not in " ".join(sflm("Surv(time, event) ~ v", data).notes)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_events_in_words_get_advice_that_works(dtype):
    data = DATA.assign(status=DATA.event.map({1: "Dead", 0: "Alive"}).astype(dtype))
    with pytest.raises(SemifuncError, match=r"Surv\(time, status == 'Dead'\)"):
        sflm("Surv(time, status) ~ v", data)
    close(*(sflm(f"Surv(time, {e}) ~ v", data).params for e in ("status == 'Dead'", "event")))

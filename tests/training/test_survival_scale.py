"""The scale of an AFT model describes new rows, however long the fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from boostcore import BoostSurvival


def make_survival_data(rng, n_rows):
    """Return rows whose log time has noise of scale 1."""
    X = rng.normal(size=(n_rows, 4))
    times = np.exp(X[:, 0] + rng.normal(size=n_rows))
    censoring_times = np.exp(rng.normal(1.5, size=n_rows))
    return X, {"time": np.minimum(times, censoring_times), "event": times <= censoring_times}


@pytest.mark.parametrize("has_eval_set", [False, True])
def test_long_fit_is_not_overconfident(has_eval_set, rng):
    eval_set = [make_survival_data(rng, 500)] if has_eval_set else None
    model = BoostSurvival(objective="aft", n_estimators=200, n_jobs=1)
    model.fit(*make_survival_data(rng, 1000), eval_set=eval_set)
    X = rng.normal(size=(1000, 4))
    z_scores = (X[:, 0] + rng.normal(size=1000) - np.log(model.predict(X))) / model.model_.arrays[
        "normal_scale"
    ]
    assert np.mean(abs(z_scores) < 1.645) == pytest.approx(0.9, abs=0.05)


def test_warm_start_gives_the_scale_of_a_single_fit(rng):
    X, y = make_survival_data(rng, 300)
    expected = BoostSurvival(objective="aft", n_estimators=20).fit(X, y)
    actual = BoostSurvival(objective="aft", n_estimators=8, warm_start=True).fit(X, y)
    actual.set_params(n_estimators=20).fit(X, y)
    assert_array_equal(actual.predict_survival(X, [1.0]), expected.predict_survival(X, [1.0]))


@pytest.mark.parametrize("has_eval_set", [False, True])
def test_default_fit_has_the_scale_of_the_noise(has_eval_set, rng):
    eval_set = [make_survival_data(rng, 500)] if has_eval_set else None
    model = BoostSurvival(objective="aft", effort="low", n_jobs=1)
    model.fit(*make_survival_data(rng, 500), eval_set=eval_set)
    assert 0.95 < model.model_.arrays["normal_scale"][0] < 1.2

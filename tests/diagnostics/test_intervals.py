from dataclasses import replace

import numpy as np
import pytest
from reference.forests import make_random_forest

from boostcore.data.schema import Schema
from boostcore.diagnostics.holdout_summary import attach_holdout
from boostcore.diagnostics.intervals import predict_interval
from boostcore.model.history import Holdout
from boostcore.model.model import Model

OBJECTIVES = {"identity": "squared_error", "sort": "quantile", "normal": "normal", "exp": "gamma"}


def make_regressor(link, scores, y, weight=None, quantile=(0.9, 0.1, 0.5)):
    model = Model(
        schema=Schema.create_numeric(5),
        forest=make_random_forest(np.random.default_rng(0), n_outputs=scores.shape[1]),
        task="regression",
        objective=OBJECTIVES[link],
        link=link,
        estimator="BoostRegressor",
        parameters={"quantile": quantile},
    )
    return attach_holdout(model, Holdout(scores=scores, y=y, weight=weight))


def make_regression_data(link, seed, n_rows=5000):
    """Return overconfident raw scores, targets whose std is proportional to their mean, and that mean."""
    rng = np.random.default_rng(seed)
    mean = rng.uniform(1, 10, n_rows)
    outputs = {
        "identity": [mean],
        "sort": [0.9 * mean, mean, 1.1 * mean],
        "normal": [mean, np.log(mean / 20)],
        "exp": [np.log(mean)],
    }
    return np.column_stack(outputs[link]), rng.gamma(16, mean / 16), mean


def is_covered(bounds, y):
    return (bounds[..., 0] <= y) & (y <= bounds[..., 1])


@pytest.mark.parametrize("link", OBJECTIVES)
@pytest.mark.parametrize("coverage", [0.1, 0.9])
def test_intervals_reach_marginal_and_conditional_coverage(link, coverage):
    model = make_regressor(link, *make_regression_data(link, 0)[:2])
    scores, y, mean = make_regression_data(link, 1)
    bounds = predict_interval(model, scores, coverage)
    assert bounds.shape == (len(y), 2)
    assert (bounds[:, 0] <= bounds[:, 1]).all()
    assert is_covered(bounds, y).mean() == pytest.approx(coverage, abs=0.02)
    if link != "identity":
        assert is_covered(bounds, y)[mean > 8].mean() == pytest.approx(coverage, abs=0.05)


def test_interval_margin_is_conformal_quantile_rounded_up():
    model = make_regressor("identity", np.zeros((19, 1)), np.arange(1.0, 20))
    older_model = replace(model, stored_holdout=model.holdout, holdout_summary=None)
    for coverage, expected in [(0.9, 18), (0.95, 19)]:
        assert expected < predict_interval(model, np.zeros((1, 1)), coverage)[0, 1] < 1.1 * expected
        assert predict_interval(older_model, np.zeros((1, 1)), coverage).tolist() == [[-expected, expected]]
    with pytest.raises(ValueError, match="at least 99 held-out rows"):
        predict_interval(model, np.zeros((1, 1)), 0.99)


def test_intervals_of_single_quantile_have_equal_tails():
    holdout_scores, y_holdout, _ = make_regression_data("identity", 0)
    test_scores, y, _ = make_regression_data("identity", 1)
    lower, upper = predict_interval(
        make_regressor("sort", holdout_scores + 3, y_holdout, quantile=0.9), test_scores + 3
    ).T
    np.testing.assert_allclose([np.mean(y < lower), np.mean(y > upper)], 0.05, atol=0.015)


def test_intervals_reach_weighted_coverage():
    holdout_scores, y_holdout, holdout_mean = make_regression_data("identity", 0)
    test_scores, y, mean = make_regression_data("identity", 1)
    bounds = predict_interval(
        make_regressor("identity", holdout_scores, y_holdout, holdout_mean**2), test_scores
    )
    assert np.average(is_covered(bounds, y), weights=mean**2) == pytest.approx(0.9, abs=0.02)


def test_intervals_have_separate_width_per_target():
    y = np.random.default_rng(0).normal(size=(4000, 2)) * [1, 100]
    y[::3, 0] = np.nan
    bounds = predict_interval(make_regressor("identity", np.zeros((4000, 2)), y), np.zeros((1, 2)))
    np.testing.assert_allclose(bounds, [[[-1.645, 1.645], [-164.5, 164.5]]], rtol=0.06)


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan, "0.9"])
def test_predict_interval_rejects_invalid_coverage(coverage):
    scores, y, _ = make_regression_data("identity", 0, 50)
    with pytest.raises(ValueError, match="coverage must be"):
        predict_interval(make_regressor("identity", scores, y), scores, coverage)

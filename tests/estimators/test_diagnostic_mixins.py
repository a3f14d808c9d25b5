import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from boostcore import BoostClassifier, BoostRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(9000, 4))
TRUE_PROBABILITIES = expit(1.5 * X[:, 0] + X[:, 1] - 2.5)
LABELS = np.where(RNG.random(len(X)) < TRUE_PROBABILITIES, "yes", "no")
VALUES = 2 * X[:, 0] + np.exp(X[:, 1] / 2) * RNG.normal(size=len(X))
TRAIN, CALIBRATION, TEST = slice(3000), slice(3000, 6000), slice(6000, None)
PARAMS = {"n_estimators": 60, "learning_rate": 0.15, "max_leaves": 4, "n_jobs": 1}


@pytest.mark.parametrize("data", [(), (X[CALIBRATION], LABELS[CALIBRATION])], ids=["holdout", "explicit"])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibrate_removes_class_weight_bias(data, method):
    model = BoostClassifier(class_weight={"yes": 10, "no": 1}, **PARAMS)
    model.fit(X[TRAIN], LABELS[TRAIN], eval_set=[(X[CALIBRATION], LABELS[CALIBRATION])])
    optimal_loss = log_loss(LABELS[TEST], TRUE_PROBABILITIES[TEST])
    assert log_loss(LABELS[TEST], model.predict_proba(X[TEST])) > 1.3 * optimal_loss
    restored = pickle.loads(pickle.dumps(model.calibrate(*data, method=method)))
    assert log_loss(LABELS[TEST], restored.predict_proba(X[TEST])) < 1.08 * optimal_loss
    assert_array_equal(restored.predict_proba(X[-1:]), model.predict_proba(X[TEST])[-1:])


def test_automatic_holdout_excludes_class_weights():
    model = BoostClassifier(class_weight="balanced", n_jobs=1).fit(X[:6000], LABELS[:6000]).calibrate()
    expected = TRUE_PROBABILITIES[TEST].mean()
    assert model.predict_proba(X[TEST])[:, 1].mean() == pytest.approx(expected, abs=0.03)


def test_costs_set_decision_threshold():
    model = BoostClassifier(**PARAMS).fit(X[TRAIN], LABELS[TRAIN])
    model.calibrate(method=None, costs={"false_positive": 1, "false_negative": 9})
    assert_array_equal(model.predict(X) == "yes", model.predict_proba(X)[:, 1] > 0.1)


def test_calibrate_ignores_zero_weight_rows():
    model = BoostClassifier(**PARAMS).fit(X[TRAIN], LABELS[TRAIN])
    row_mask = X[CALIBRATION, 2] > 0
    expected = model.calibrate(X[CALIBRATION][row_mask], LABELS[CALIBRATION][row_mask]).predict_proba(X[TEST])
    model.calibrate(X[CALIBRATION], LABELS[CALIBRATION], sample_weight=3.0 * row_mask)
    assert_allclose(model.predict_proba(X[TEST]), expected)


@pytest.mark.parametrize(
    "objective_params", [{}, {"objective": "normal"}, {"objective": "quantile", "quantile": [0.05, 0.95]}]
)
def test_predict_interval_reaches_coverage_after_calibrate(objective_params):
    model = BoostRegressor(**PARAMS, **objective_params).fit(X[TRAIN], VALUES[TRAIN])
    with pytest.raises(ValueError, match=r"calibrate\(X, y\)"):
        model.predict_interval(X[TEST])
    lower, upper = model.calibrate(X[CALIBRATION], VALUES[CALIBRATION]).predict_interval(X[TEST]).T
    assert np.mean((lower <= VALUES[TEST]) & (VALUES[TEST] <= upper)) == pytest.approx(0.9, abs=0.025)
    if objective_params:
        assert np.corrcoef(upper - lower, X[TEST, 1])[0, 1] > 0.5


def test_calibrate_rejects_wrong_target_count():
    model = BoostRegressor(**PARAMS).fit(X[TRAIN], X[TRAIN, :2])
    with pytest.raises(ValueError, match="y must have 2 column"):
        model.calibrate(X[CALIBRATION], VALUES[CALIBRATION])


def test_drift_detects_shifted_columns_without_training_data():
    model = BoostRegressor(**PARAMS).fit(X[TRAIN], VALUES[TRAIN])
    unshifted = model.drift(X[TEST])
    shifted = model.drift(X[TEST] + [0.5, 0, 0, 0.5])
    assert (unshifted.drifted, unshifted.score_drifted) == ([], False)
    assert (shifted.drifted, shifted.score_drifted) == (["x0", "x3"], True)


def test_calibrate_requires_fit():
    with pytest.raises(NotFittedError):
        BoostClassifier().calibrate()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X[CALIBRATION],), "calibrate needs"),
        ((X[CALIBRATION], LABELS[:5]), "X has 3000"),
        ((X[:2], ["yes", "perhaps"]), "perhaps"),
    ],
)
def test_failed_calibrate_preserves_model(data, message):
    estimator = BoostClassifier(**PARAMS).fit(X[TRAIN], LABELS[TRAIN])
    original_model = estimator.model_
    with pytest.raises(ValueError, match=message):
        estimator.calibrate(*data)
    assert estimator.model_ is original_model

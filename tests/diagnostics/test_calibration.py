from dataclasses import replace

import numpy as np
import pytest
from reference.forests import make_random_forest
from scipy.special import expit, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from boostcore.data.schema import Schema
from boostcore.diagnostics.calibration import calibrate_model
from boostcore.diagnostics.holdout_summary import attach_holdout
from boostcore.formats.model_file import from_bytes, to_bytes
from boostcore.model.history import Holdout
from boostcore.model.model import Model

METHODS = ["sigmoid", "temperature", "isotonic"]


def make_classifier(task, scores, y, link=None, weight=None):
    model = Model(
        schema=Schema.create_numeric(5),
        forest=make_random_forest(np.random.default_rng(0), n_outputs=scores.shape[1]),
        task=task,
        objective="logloss",
        link=link or ("softmax" if task == "multiclass" else "logistic"),
        classes=np.arange(max(2, scores.shape[1])),
        estimator="BoostClassifier",
    )
    return attach_holdout(model, Holdout(scores=scores, y=y, weight=weight))


def make_classification_data(task, n_rows=10_000):
    """Return true logits, the corresponding probabilities, and labels sampled from them."""
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(n_rows, 1 if task == "binary" else 3)) * 1.5
    if task == "multiclass":
        return logits, softmax(logits, axis=1), (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    y = (rng.random(logits.shape) < expit(logits)).astype(float)
    if task == "multilabel":
        y[rng.random(y.shape) < 0.1] = np.nan
    return logits, expit(logits), y[:, 0] if task == "binary" else y


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("method", METHODS)
def test_calibration_recovers_true_probabilities_and_round_trips(task, method):
    logits, true_probabilities, y = make_classification_data(task)
    scores = 2.5 * logits + (np.arange(logits.shape[1]) + 1.0) * (method == "sigmoid")
    model = calibrate_model(make_classifier(task, scores, y), method=method)
    probabilities = model.calibration.apply(scores, model.link)
    assert np.abs(probabilities - true_probabilities).mean() < 0.02
    if task == "multiclass":
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(
        from_bytes(to_bytes(model)).calibration.apply(scores, model.link), probabilities
    )


def test_calibration_matches_scikit_learn():
    scores, _, y = make_classification_data("binary")
    weight = np.exp(y + np.random.default_rng(1).normal(size=len(y)) / 2)
    model = make_classifier("binary", scores, y, weight=weight)
    actual = calibrate_model(model).calibration
    expected = LogisticRegression().fit(scores, y, weight)
    np.testing.assert_allclose(
        [actual.slope, actual.intercept], [expected.coef_[0], expected.intercept_], atol=0.01
    )
    knots = calibrate_model(model, method="isotonic").calibration.knots[0]
    isotonic = IsotonicRegression(out_of_bounds="clip").fit(scores, y, weight)
    np.testing.assert_allclose(knots[1], isotonic.predict(knots[0]), atol=0.03)  # scores are grouped


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("link", ["logistic", "probability"])
def test_calibration_avoids_extreme_probabilities_on_separable_data(method, link):
    y = np.arange(40.0) % 2
    model = calibrate_model(make_classifier("binary", y[:, None] * 3 - 1, y, link), method=method)
    low, high = model.calibration.apply(np.array([[-1.0], [2.0]]), link)[:, 0]
    assert 0.001 < low < 0.3
    assert 0.7 < high < 0.999


def test_decision_threshold_minimizes_expected_cost():
    scores, true_probabilities, y = make_classification_data("binary")
    costs = {"false_positive": 1, "false_negative": 4}
    calibration = calibrate_model(make_classifier("binary", scores, y), method=None, costs=costs).calibration
    np.testing.assert_allclose(calibration.apply(scores, "logistic"), true_probabilities)
    grid = np.arange(1, 20) / 20
    expected_costs = [
        np.where(true_probabilities > threshold, 1 - true_probabilities, 4 * true_probabilities).sum()
        for threshold in grid
    ]
    assert calibration.threshold == pytest.approx(grid[np.argmin(expected_costs)])


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("binary", {"method": "platt"}, "method must be"),
        ("binary", {"costs": (1, 2)}, "keys"),
        ("binary", {"costs": {"false_positive": 0, "false_negative": 1}}, "positive"),
        ("multiclass", {"costs": {"false_positive": 1, "false_negative": 1}}, "two classes"),
        ("binary", {"holdout": Holdout(scores=np.zeros((3, 1)), y=np.ones(3))}, "two classes"),
    ],
)
def test_calibrate_model_rejects_invalid_arguments(task, arguments, message):
    scores, _, y = make_classification_data(task, 50)
    with pytest.raises(ValueError, match=message):
        calibrate_model(make_classifier(task, scores, y), **arguments)


def test_calibrate_model_without_holdout_suggests_passing_data():
    scores, _, y = make_classification_data("binary", 50)
    with pytest.raises(ValueError, match=r"calibrate\(X, y\)"):
        calibrate_model(replace(make_classifier("binary", scores, y), holdout_summary=None))


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"method": "other"},
        {"slope": np.array([np.nan])},
        {"intercept": np.zeros(2)},
        {"knots": ()},
        {"knots": (np.array([[1.0, 0.0], [0.2, 0.4]]),)},
        {"threshold": 1.5},
    ],
)
def test_calibration_rejects_invalid_fields(invalid_fields):
    scores, _, y = make_classification_data("binary", 50)
    with pytest.raises(ValueError, match=r"Calibration\."):
        replace(
            calibrate_model(make_classifier("binary", scores, y), method="isotonic").calibration,
            **invalid_fields,
        )

"""Every training method, on frames with missing values and categories and on sparse input, with weights."""

import pickle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference.datasets import discretize_target, make_smooth_regression
from sklearn.base import clone

from boostcore import (
    AdaBoostClassifier,
    BoostClassifier,
    BoostRanker,
    BoostRegressor,
    BoostSurvival,
    RandomForestClassifier,
    RandomForestRegressor,
    load,
)

N_TRAIN, N_TEST = 900, 600
TARGET_FUNCTIONS = {
    "regression": lambda y: y,
    "positive": lambda y: np.exp(y / 2),
    "multioutput": lambda y: np.column_stack([y, np.where(np.arange(len(y)) % 5, -y, np.nan)]),
    "binary": lambda y: np.where(y > 0, "yes", "no"),
    "multiclass": lambda y: discretize_target(y, 7),
    "multilabel": lambda y: np.column_stack([y > 0, np.where(np.arange(len(y)) % 5, y > 1, np.nan)]),
    "relevance": lambda y: discretize_target(y, 4),
    "survival": lambda y: np.column_stack([np.exp(y), np.arange(len(y)) % 3 > 0]),
}
# By output index, the sign of the correlation between the raw score and the signal from which y is derived.
INCREASING = {0: 1}
ORDERED_CLASSES = {0: -1, 6: 1}
CASES = [
    (BoostRegressor(), "regression", INCREASING),
    (
        BoostRegressor(grow_policy="symmetric", boosting="ordered", time_ordered=True),
        "regression",
        INCREASING,
    ),
    (BoostRegressor(boosting="dart", drop_rate=0.5, max_bin=400), "regression", INCREASING),
    (BoostRegressor(objective="absolute_error", sampling="goss"), "regression", INCREASING),
    (BoostRegressor(objective="huber", grow_policy="depthwise"), "regression", INCREASING),
    (
        BoostRegressor(objective="quantile", quantile=[0.2, 0.8], vector_leaves=True),
        "regression",
        {0: 1, 1: 1},
    ),
    (BoostRegressor(objective="normal"), "regression", INCREASING),
    (BoostRegressor(objective="poisson", leaf_steps=2), "positive", INCREASING),
    (BoostRegressor(objective="gamma", boosting="ordered"), "positive", INCREASING),
    (BoostRegressor(objective="tweedie", subsample=0.5), "positive", INCREASING),
    (BoostRegressor(), "multioutput", {0: 1, 1: -1}),
    (BoostRegressor(vector_leaves=True), "multioutput", {0: 1, 1: -1}),
    (BoostClassifier(class_weight={"yes": 3}, category_pairs=1), "binary", INCREASING),
    (BoostClassifier(objective="exponential", first_order=True), "binary", INCREASING),
    (BoostClassifier(objective="focal", sampling="mvs"), "binary", INCREASING),
    (BoostClassifier(class_weight="balanced", boosting="dart"), "multiclass", ORDERED_CLASSES),
    (BoostClassifier(vector_leaves=True, grow_policy="symmetric"), "multiclass", ORDERED_CLASSES),
    (BoostClassifier(), "multilabel", {0: 1, 1: 1}),
    (BoostRanker(subsample=0.7), "relevance", INCREASING),
    (BoostRanker(objective="pairwise"), "relevance", INCREASING),
    (BoostSurvival(), "survival", {0: -1}),  # a longer time means a lower hazard
    (BoostSurvival(objective="aft"), "survival", INCREASING),
    (AdaBoostClassifier(max_depth=2), "multiclass", ORDERED_CLASSES),
    (RandomForestClassifier(min_samples_leaf=3), "multiclass", ORDERED_CLASSES),
    (RandomForestRegressor(), "regression", INCREASING),
]


class FittedCase(NamedTuple):
    model: Any
    fit_arguments: dict[str, Any]
    X_test: Any
    test_signal: np.ndarray
    expected_signs: dict[int, int]


def make_table(container, rng):
    """Return X with missing values, and the noisy signal from which the targets are derived."""
    n_rows = N_TRAIN + N_TEST
    X, signal = make_smooth_regression(rng, n_rows)
    X[rng.random(X.shape) < 0.05] = np.nan
    if container == "sparse":
        return scipy.sparse.csr_array(np.hstack([X, rng.random((n_rows, 30)) < 0.03])), signal
    region = rng.integers(4, size=n_rows)
    shop = rng.integers(80, size=n_rows)
    frame = pd.DataFrame(X).add_prefix("x").assign(region=region.astype(str), shop=pd.Categorical(shop))
    return frame, signal + region / 2 + shop % 2


@pytest.fixture(scope="module", params=["frame", "sparse"])
def table(request):
    return make_table(request.param, np.random.default_rng(0))


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0]!r}-{case[1]}")
def case(request, table):
    estimator, target_type, expected_signs = request.param
    X, signal = table
    rng = np.random.default_rng(1)
    fit_arguments = {
        "X": X[:N_TRAIN],
        "y": TARGET_FUNCTIONS[target_type](signal[:N_TRAIN]),
        "sample_weight": rng.integers(4, size=N_TRAIN),
    }
    if isinstance(estimator, BoostRanker):
        fit_arguments["qid"] = rng.integers(40, size=N_TRAIN)
    model = clone(estimator).set_params(n_estimators=12, n_jobs=1).fit(**fit_arguments)
    return FittedCase(model, fit_arguments, X[N_TRAIN:], signal[N_TRAIN:], expected_signs)


def assert_same_predictions(model, case):
    for X in (case.fit_arguments["X"], case.X_test):
        assert_array_equal(model.predict_raw(X), case.model.predict_raw(X))
        assert_array_equal(model.predict(X), case.model.predict(X))


def test_raw_scores_correlate_with_signal_on_test_rows(case):
    scores = case.model.predict_raw(case.X_test).reshape(N_TEST, -1)
    for output, sign in case.expected_signs.items():
        assert sign * np.corrcoef(scores[:, output], case.test_signal)[0, 1] > 0.4


def test_save_and_pickle_preserve_parameters_and_predictions(case, tmp_path):
    case.model.save(tmp_path / "model.boost")
    for restored in (load(tmp_path / "model.boost"), pickle.loads(pickle.dumps(case.model))):
        assert type(restored) is type(case.model)
        assert restored.get_params() == case.model.get_params()
        assert_same_predictions(restored, case)


def test_thread_count_does_not_change_predictions(case):
    assert_same_predictions(clone(case.model).set_params(n_jobs=3).fit(**case.fit_arguments), case)


def test_last_stage_equals_predict(case):
    assert_array_equal(list(case.model.staged_predict(case.X_test))[-1], case.model.predict(case.X_test))


def test_explanation_reproduces_raw_scores(case):
    X = case.X_test[:5]
    assert_allclose(case.model.explain(X).raw_scores, case.model.predict_raw(X), atol=1e-9)

"""Objectives, metrics and callbacks that the user supplies."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics
from sklearn.base import clone

from boostcore import BoostClassifier, BoostRegressor, Objective

X = np.random.default_rng(0).normal(size=(400, 3))
NOISY_SCORES = X[:, 0] + np.random.default_rng(1).normal(size=400)
LABELS = {
    "binary": np.where(NOISY_SCORES > 0.5, "yes", "no"),
    "multiclass": np.digitize(NOISY_SCORES, [-1, 1]),
    "multilabel": (X[:, :2] + NOISY_SCORES[:, None] > 0).astype(int),
}


def fit_with_local_parameters():
    class SquaredError(Objective):
        def gradients(self, y, scores):
            return scores - y, 1.0

    return BoostRegressor(
        n_estimators=3,
        objective=SquaredError(),
        eval_metric=[metrics.max_error, lambda y_true, y_pred: 1.0],
        callbacks=[lambda progress: False],
    ).fit(X, X[:, 0], eval_set=[(X, X[:, 0])])


def test_pickle_omits_only_unpicklable_parameters():
    model = fit_with_local_parameters()
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.predict(X), model.predict(X))
    assert restored.eval_metric[0] is metrics.max_error
    with pytest.raises(ValueError, match="not saved"):
        restored.fit(X, X[:, 0])


@pytest.mark.parametrize("copy_estimator", [copy.copy, copy.deepcopy, clone])
def test_copies_keep_local_parameters(copy_estimator):
    model = fit_with_local_parameters()
    expected = model.predict(X)
    duplicate = copy_estimator(model).fit(X, X[:, 1], eval_set=[(X, X[:, 1])])
    assert duplicate.score(X, X[:, 1]) > 0.3
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    ("task", "function", "select_best"),
    [
        ("binary", metrics.balanced_accuracy_score, max),
        ("binary", metrics.matthews_corrcoef, max),
        ("multiclass", partial(metrics.f1_score, average="macro"), max),
        ("multiclass", metrics.cohen_kappa_score, max),
        ("multilabel", metrics.hamming_loss, min),
    ],
)
def test_label_metric_receives_predicted_labels(task, function, select_best):
    y = LABELS[task]
    model = BoostClassifier(n_estimators=12, eval_metric=function, early_stopping_rounds=12)
    model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])])
    (curve,) = model.evals_result_["validation_0"].values()
    assert select_best(curve) == pytest.approx(function(y[300:], model.predict(X[300:])))


def test_label_metric_with_reversed_direction_is_rejected():
    model = BoostClassifier(n_estimators=2, eval_metric=lambda y, labels: metrics.f1_score(y, labels))
    with pytest.raises(ValueError, match="higher_is_better to True"):
        model.fit(X, LABELS["binary"], eval_set=[(X, LABELS["binary"])])


def test_predict_uses_one_model_if_refit_completes_during_conversion():
    model = BoostClassifier(n_estimators=3).fit(X, np.where(X[:, 0] > 0, "a", "b"))
    expected = model.predict(X)

    class RefittingArray:
        def __array__(self, dtype=None, copy=None):
            model.fit(X, np.where(X[:, 0] > 0, "z", "y"))
            return X

    assert_array_equal(model.predict(RefittingArray()), expected)

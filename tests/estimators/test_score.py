import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from boostcore import BoostClassifier, BoostRegressor


def test_regressor_score_uses_weights_and_offset(frame_data):
    X, y, offset = frame_data
    weight = np.arange(300) % 3
    model = BoostRegressor(n_estimators=5).fit(X, y, offset=offset)
    expected = r2_score(y, model.predict(X, offset=offset), sample_weight=weight)
    assert model.score(X, y, weight, offset=offset) == pytest.approx(expected)


def test_regressor_score_uses_mean_of_normal_objective(frame_data):
    X, y, _ = frame_data
    model = BoostRegressor(n_estimators=5, objective="normal").fit(X, y)
    assert model.score(X, y) == pytest.approx(r2_score(y, model.predict(X)[:, 0]))


def test_regressor_score_skips_missing_targets(frame_data):
    X, y, _ = frame_data
    is_observed = np.arange(300) % 3 > 0
    targets = np.column_stack([y, np.where(is_observed, -y, np.nan)])
    model = BoostRegressor(n_estimators=5).fit(X, targets)
    y_pred = model.predict(X)
    expected = (r2_score(y, y_pred[:, 0]) + r2_score(-y[is_observed], y_pred[is_observed, 1])) / 2
    assert model.score(X, targets) == pytest.approx(expected)


def test_regressor_score_rejects_multiple_quantiles(frame_data):
    X, y, _ = frame_data
    model = BoostRegressor(n_estimators=5, objective="quantile", quantile=[0.1, 0.9]).fit(X, y)
    with pytest.raises(ValueError, match="pinball"):
        model.score(X, y)


def test_classifier_score_uses_offset(frame_data):
    X, y, offset = frame_data
    model = BoostClassifier(n_estimators=5).fit(X, y > 1, offset=offset)
    assert model.score(X, y > 1, offset=offset) == np.mean(model.predict(X, offset=offset) == (y > 1))


@pytest.mark.parametrize(
    "to_labels",
    [
        lambda codes: codes.astype(object),
        lambda codes: pd.Categorical(codes / 2),
        lambda codes: pd.cut(codes, 3),
    ],
    ids=["objects", "float categories", "intervals"],
)
def test_classifier_score_accepts_same_label_types_as_fit(to_labels, frame_data):
    X, _, _ = frame_data
    labels = to_labels(X.c)
    assert BoostClassifier(n_estimators=20).fit(X, labels).score(X, labels) == 1


def test_classifier_score_counts_unseen_class_as_error_and_skips_zero_weights(frame_data):
    X, _, _ = frame_data
    model = BoostClassifier(n_estimators=20).fit(X, X.c)
    assert model.score(X[:4], [X.c[0], 7, 7, None], [2, 1, 1, 0]) == pytest.approx(0.5)
    with pytest.raises(ValueError, match="the class '"):
        model.score(X, X.c.astype(str))


def test_multilabel_score_skips_missing_labels(frame_data):
    X, y, _ = frame_data
    labels = np.column_stack([y > 1, np.where(X.c, X.a > 0, np.nan)])
    model = BoostClassifier(n_estimators=5).fit(X, labels)
    is_correct = (model.predict(X) == labels) | np.isnan(labels)
    assert model.score(X, labels) == is_correct.all(axis=1).mean()

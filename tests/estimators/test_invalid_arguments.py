"""An invalid or ineffective argument raises an error that names it."""

import numpy as np
import pytest
from reference.datasets import make_smooth_regression
from reference.estimators import make_regressor
from sklearn.model_selection import KFold

from boostcore import BoostRanker, BoostRegressor, Dataset, cross_validate


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_leaves": 1}, "max_leaves must be an integer of at least 2"),
        ({"max_leaves": 10**12}, "max_leaves must be at most"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
        ({"learning_rate": -1}, "learning_rate must be"),
        ({"subsample": True}, "subsample must be"),
        ({"subsample": 2}, "subsample must be"),
        ({"grow_policy": "oblivious"}, "grow_policy must be"),
        ({"objective": "reg:squarederror"}, "squared_error"),
        ({"drop_rate": 0.2}, "drop_rate has no effect"),
        ({"sampling": "mvs", "subsample": 1.0}, "no effect"),
        ({"early_stopping_rounds": 5}, "early_stopping_rounds has no effect"),
        ({"cv": 3}, "cv has no effect"),
        ({"checkpoint_interval": 5}, "has no effect without checkpoint"),
        ({"quantile": 0.5}, "quantile has no effect"),
        ({"objective": "huber", "leaf_steps": 3}, "leaf_steps has no effect"),
        ({"grow_policy": "symmetric", "max_depth": 20}, "at most 12"),
        ({"categorical_features": ["unknown_column"]}, "unknown_column"),
        ({"monotone_constraints": [1]}, "1 entries for 6 columns"),
        ({"monotone_constraints": {"age": 1}}, "'age'"),
        ({"interaction_constraints": [0, 1]}, "list of lists"),
        ({"warm_start": True, "boosting": "ordered", "n_estimators": 4}, "different trees"),
        ({"warm_start": True, "n_estimators": 1}, "the total"),
    ],
)
def test_fit_rejects_invalid_parameters_and_preserves_model(params, message, rng):
    X, y = make_smooth_regression(rng, 200)
    estimator = BoostRegressor(n_estimators=3).fit(X, y)
    original_model = estimator.model_
    with pytest.raises(ValueError, match=message):
        estimator.set_params(**params).fit(X, y)
    assert estimator.model_ is original_model


def test_constructor_rejects_unknown_parameter():
    with pytest.raises(TypeError, match="max_dept"):
        BoostRegressor(max_dept=3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: cross_validate(make_regressor(), X, y, qid=np.arange(300) // 10), "qid has no effect"),
        (lambda X, y: cross_validate(make_regressor(checkpoint="unused"), X, y), "not with cross_validate"),
        (lambda X, y: cross_validate(BoostRegressor(cv=list(KFold().split(X))), X, y), "make it a splitter"),
        (lambda X, y: cross_validate(BoostRegressor(cv=KFold().split(X)), X, y), "make it a splitter"),
        (lambda X, y: cross_validate(make_regressor(), X, y, cv=301), "only 300 rows"),
        (lambda X, y: BoostRegressor(cv=10**30).fit(X, y), "only 300 rows"),
        (lambda X, y: BoostRegressor(cv=iter([])).fit(X, y), "exhausted"),
        (lambda X, y: BoostRegressor(cv=KFold).fit(X, y), "cv must be a number of folds"),
        (lambda X, y: BoostRegressor(cv=[range(200), range(200, 300)]).fit(X, y), "pairs of row indices"),
        (lambda X, y: BoostRegressor(cv=[([0], [300])]).fit(X, y, X.c), "row indices below 300"),
        (lambda X, y: BoostRanker().fit(X, X.c, qid=X.index // 10, groups=X.index % 7), "rows of a query"),
        (lambda X, y: make_regressor().fit(Dataset(X)[:0], y[:0]), "no rows"),
        (lambda X, y: Dataset.from_batches([(X, y)]), "name it in target"),
        (lambda X, y: Dataset.from_batches(["part.parquet"]), "not a path"),
        (lambda X, y: Dataset(X)["a"], "by rows only"),
    ],
)
def test_invalid_folds_and_datasets_raise_descriptive_errors(call, message, frame_data):
    X, y, _ = frame_data
    with pytest.raises((ValueError, TypeError), match=message):
        call(X, y)

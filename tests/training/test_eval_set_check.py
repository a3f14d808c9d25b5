import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline

from boostcore import BoostRegressor


def fit_pipeline(transformer, X, y):
    pipeline = Pipeline([("transformer", transformer), ("model", BoostRegressor(n_estimators=2))])
    return pipeline.fit(X[:200], y[:200], model__eval_set=[(X[200:], y[200:])])


@pytest.mark.parametrize(
    "transformer",
    [
        preprocessing.StandardScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.MaxAbsScaler(),
        preprocessing.RobustScaler(),
        preprocessing.QuantileTransformer(n_quantiles=50),
        PCA(),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_eval_set_that_bypassed_a_scaler_is_rejected(transformer, rng):
    X = rng.normal(500, 20, size=(300, 3))
    with pytest.raises(ValueError, match="eval_set 'validation_0' is not transformed like X"):
        fit_pipeline(transformer, X, X[:, 0])


def test_dataframe_that_bypassed_any_transformer_is_rejected(rng):
    X = pd.DataFrame(rng.normal(500, 20, size=(300, 2)), columns=["height", "width"])
    transformer = preprocessing.FunctionTransformer(lambda frame: np.log(frame.to_numpy()))
    with pytest.raises(ValueError, match="not transformed like X"):
        fit_pipeline(transformer, X, X["height"])


@pytest.mark.parametrize("case", ["shifted", "later", "scaled_and_shifted", "scaled_with_one_trend"])
def test_legitimate_shift_is_accepted(case, rng):
    X, X_eval = rng.normal(size=(2, 200, 2))
    if case == "shifted":
        X_eval += 1000
    elif case == "later":
        X, X_eval = np.arange(200.0)[:, None], np.arange(900.0, 1100.0)[:, None]
    else:
        X_eval += 4 if case == "scaled_and_shifted" else [100, 0]
    if case != "shifted":
        X, X_eval = map(preprocessing.StandardScaler().fit(X).transform, (X, X_eval))
    model = BoostRegressor(n_estimators=2).fit(X, X[:, 0], eval_set=[(X_eval, X_eval[:, 0])])
    assert list(model.evals_result_) == ["validation_0"]

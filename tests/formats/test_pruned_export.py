"""An XGBoost export accepts the training dataframe, although the model omits unused labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from boostcore import BoostRegressor

pd = pytest.importorskip("pandas")
xgboost = pytest.importorskip("xgboost")


@pytest.mark.parametrize(
    ("city_effect", "n_other_labels"),
    [(0, 3), (0, 400), (5, 3)],
    ids=["no_labels", "identifier", "one_of_two"],
)
def test_xgboost_accepts_labels_of_unused_column(city_effect, n_other_labels, rng, tmp_path):
    X = pd.DataFrame(
        {
            "size": rng.normal(size=400).astype(np.float32),
            "city": pd.Categorical(rng.choice(["Oslo", "Rome"], 400)),
            "other": pd.Categorical([f"label_{index % n_other_labels}" for index in range(400)]),
        }
    )
    y = X["size"] + city_effect * (X["city"] == "Oslo")
    model = BoostRegressor(n_estimators=5, max_leaves=2).fit(X, y)
    assert model.feature_importances_[2] == 0
    path = tmp_path / "model.json"
    model.export(path, format="xgboost")
    actual = xgboost.Booster(model_file=path).predict(xgboost.DMatrix(X, enable_categorical=True))
    assert_allclose(actual, model.predict(X), atol=1e-5)
    assert ("label_1" in model.model_.schema.columns[2].retained_labels) == bool(city_effect)

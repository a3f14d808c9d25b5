"""Learning-rate schedules, and prediction with a number of rounds."""

import numpy as np
import pytest

import boostcore
from boostcore import AdaBoostClassifier, BoostClassifier, BoostRegressor, RandomForestClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
y = X[:, 0] * X[:, 1] + X[:, 2]
RATES = [0.5, 0.3, 0.2, 0.1]


def test_schedule_equals_warm_starts_with_each_rate():
    expected = BoostRegressor(warm_start=True)
    for n_rounds, rate in enumerate(RATES, 1):
        expected.set_params(n_estimators=n_rounds, learning_rate=rate).fit(X, y)
    for schedule in (RATES, np.array(RATES), RATES.__getitem__):
        model = BoostRegressor(n_estimators=4, learning_rate=schedule).fit(X, y)
        np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-6)


@pytest.mark.parametrize("params", [{"boosting": "dart"}, {"boosting": "ordered"}, {"objective": "normal"}])
def test_constant_schedule_equals_number(params):
    rates = [0.2] * 12
    model = BoostRegressor(n_estimators=12, learning_rate=lambda _: rates.pop(), **params).fit(X, y)
    expected = BoostRegressor(n_estimators=12, learning_rate=0.2, **params).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))


def test_list_schedule_is_saved(tmp_path):
    BoostRegressor(n_estimators=4, learning_rate=RATES).fit(X, y).save(tmp_path / "model.boost")
    assert boostcore.load(tmp_path / "model.boost").learning_rate == RATES


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_estimators": 5, "learning_rate": RATES}, "each of the 5 rounds; got 4"),
        ({"n_estimators": 2, "learning_rate": [0.1, -1]}, "learning_rate must be"),
        ({"n_estimators": 2, "learning_rate": lambda index: 1 - index}, "got 0 for round 1"),
        ({"learning_rate": RATES}, "needs a number as n_estimators"),
    ],
)
def test_invalid_schedule_is_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        BoostRegressor(**params).fit(X, y)


@pytest.mark.parametrize("estimator_class", [BoostClassifier, RandomForestClassifier, AdaBoostClassifier])
def test_n_rounds_equals_staged_prediction(estimator_class):
    model = estimator_class(n_estimators=5).fit(X, np.digitize(y, [-0.5, 0.5]))
    for n_rounds, expected in enumerate(model.staged_predict_proba(X), 1):
        np.testing.assert_allclose(model.predict_proba(X, n_rounds=n_rounds), expected, atol=1e-12)
    np.testing.assert_array_equal(model.predict(X, n_rounds=5), model.predict(X))


@pytest.mark.parametrize("n_rounds", [0, 4, 1.5, True])
def test_invalid_n_rounds_is_rejected(n_rounds):
    with pytest.raises(ValueError, match="n_rounds must be an integer from 1 to 3"):
        BoostRegressor(n_estimators=3).fit(X, y).predict(X, n_rounds=n_rounds)

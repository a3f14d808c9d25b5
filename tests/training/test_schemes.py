import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.datasets import discretize_target, make_discrete_regression, make_smooth_regression
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from boostcore import (
    AdaBoostClassifier,
    BoostClassifier,
    BoostRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)


def fit_gini_stump(X, y, weight, n_classes):
    """Return the training predictions of the stump with the minimum weighted Gini impurity."""
    best_purity = -np.inf
    predictions = None
    for column in X.T:
        for threshold in np.unique(column)[:-1]:
            goes_left = column <= threshold
            left, right = (np.bincount(y[mask], weight[mask], n_classes) for mask in (goes_left, ~goes_left))
            purity = (left**2).sum() / left.sum() + (right**2).sum() / right.sum()
            if purity > best_purity:
                best_purity = purity
                predictions = np.where(goes_left, left.argmax(), right.argmax())
    return predictions


@pytest.mark.parametrize("n_classes", [2, 4])
def test_adaboost_matches_samme_formulas_in_each_round(n_classes, rng):
    X, y = make_discrete_regression(rng, missing_rate=0)
    y = discretize_target(y, n_classes)
    weight = rng.uniform(0.5, 2, len(y))
    model = AdaBoostClassifier(n_estimators=25).fit(X, y, weight)
    stages = list(model.staged_predict(X))
    assert len(stages) == 25
    class_votes = np.zeros((len(y), n_classes))
    for round_index, actual in enumerate(stages):
        weight = weight / weight.sum()
        y_pred = fit_gini_stump(X, y, weight, n_classes)
        error = weight[y_pred != y].sum()
        estimator_weight = np.log((1 - error) / error * (n_classes - 1)) / 2
        weight = weight * np.exp(np.where(y_pred != y, estimator_weight, -estimator_weight))
        class_votes[np.arange(len(y)), y_pred] += estimator_weight
        assert model.estimator_errors_[round_index] == pytest.approx(error)
        assert model.estimator_weights_[round_index] == pytest.approx(estimator_weight)
        assert_array_equal(actual, class_votes.argmax(axis=1))


def test_adaboost_stops_at_zero_error():
    model = AdaBoostClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    assert model.estimator_errors_.tolist() == [0]
    assert model.predict([[0], [3]]).tolist() == [0, 1]


def test_adaboost_stops_at_error_of_random_classifier():
    model = AdaBoostClassifier().fit([[0], [0], [1], [1]], [0, 1, 0, 1])
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    ("model", "reference_auc"), [(AdaBoostClassifier(), 0.993), (RandomForestClassifier(), 0.995)]
)
def test_classifier_reaches_reference_auc_on_breast_cancer(model, reference_auc):
    X, y = load_breast_cancer(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
    model.fit(X_train, y_train)
    assert roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]) > reference_auc - 0.005


@pytest.mark.parametrize("n_classes", [0, 2, 4, 11])
def test_oob_score_estimates_test_score(n_classes, rng):
    X, y = make_smooth_regression(rng, 4000)
    y = discretize_target(y, n_classes) if n_classes else y
    estimator_class = RandomForestClassifier if n_classes else RandomForestRegressor
    model = estimator_class(n_estimators=80).fit(X[:2000], y[:2000])
    assert model.score(X[:2000], y[:2000]) > 0.95
    assert model.oob_score_ == pytest.approx(model.score(X[2000:], y[2000:]), abs=0.05)
    if n_classes:
        assert_allclose(model.predict_proba(X).sum(axis=1), 1, atol=1e-5)
        assert model.oob_decision_function_.shape == (2000, n_classes)


@pytest.mark.parametrize("boosting", ["plain", "dart", "ordered"])
def test_early_stopping_returns_model_of_best_round(boosting, rng):
    X, y = make_smooth_regression(rng, 600)
    model = BoostRegressor(n_estimators=300, learning_rate=0.5, boosting=boosting, early_stopping_rounds=10)
    model.fit(X[:300], y[:300], eval_set=[(X[:300], y[:300]), (X[300:], y[300:])])
    curve = model.evals_result_["validation_1"]["rmse"]
    history = model.model_.history
    assert (history.deciding_set, history.deciding_metric) == ("validation_1", "rmse")
    assert model.best_iteration_ == np.argmin(curve) == len(curve) - 11 == model.apply(X).shape[1] - 1
    assert root_mean_squared_error(y[300:], model.predict(X[300:])) == pytest.approx(min(curve))


def test_ordered_boosting_overfits_noise_less_than_plain(rng):
    X, y = rng.normal(size=(1000, 5)), rng.normal(size=1000)
    plain = BoostRegressor(n_estimators=60, boosting="plain").fit(X, y)
    ordered = BoostRegressor(n_estimators=60, boosting="ordered").fit(X, y)
    assert ordered.score(X, y) < plain.score(X, y) - 0.02


def test_first_order_splits_ignore_hessians(rng):
    X, y = make_smooth_regression(rng)
    offset = rng.normal(size=len(y)) * 2
    params = {"n_estimators": 1, "max_leaves": 8, "reg_lambda": 0}
    model = BoostClassifier(first_order=True, **params).fit(X, y > 0, offset=offset)
    residuals = (y > 0) - 1 / (1 + np.exp(-offset - model.forest_.base_score))
    reference_model = BoostRegressor(**params).fit(X, residuals)
    assert_array_equal(model.apply(X), reference_model.apply(X))


def test_leaf_steps_converge_to_leaf_log_odds(rng):
    X, y = make_smooth_regression(rng)
    model = BoostClassifier(n_estimators=1, learning_rate=1.0, reg_lambda=0, max_leaves=3, leaf_steps=8)
    _, leaf_indices = np.unique(model.fit(X, y > 0).apply(X)[:, 0], return_inverse=True)
    positive_fractions = np.bincount(leaf_indices, y > 0) / np.bincount(leaf_indices)
    assert_allclose(model.predict_proba(X)[:, 1], positive_fractions[leaf_indices], atol=1e-5)


def test_sketched_vector_leaves_outperform_scalar_leaves_on_many_classes(rng):
    X, y = make_smooth_regression(rng, 4000)
    y = discretize_target(y, 12)
    vector_model = BoostClassifier(n_estimators=40, vector_leaves=True).fit(X[:3000], y[:3000])
    scalar_model = BoostClassifier(n_estimators=40, vector_leaves=False).fit(X[:3000], y[:3000])
    vector_loss = log_loss(y[3000:], vector_model.predict_proba(X[3000:]))
    scalar_loss = log_loss(y[3000:], scalar_model.predict_proba(X[3000:]))
    assert vector_model.forest_.n_trees == 40
    assert vector_loss < scalar_loss


def test_random_forest_stages_equal_smaller_forests(rng):
    X, y = make_smooth_regression(rng, 300)
    actual = list(RandomForestRegressor(n_estimators=4).fit(X, y).staged_predict(X))
    expected = [RandomForestRegressor(n_estimators=n_trees).fit(X, y).predict(X) for n_trees in (1, 2, 3, 4)]
    assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_random_forest_array_reallocation_preserves_first_trees(n_jobs, rng):
    X, y = make_discrete_regression(rng)
    params = {"categorical_features": [0, 1], "n_jobs": n_jobs}
    small_forest = RandomForestRegressor(n_estimators=5, **params).fit(X, y)
    large_forest = RandomForestRegressor(n_estimators=250, **params).fit(X, y)
    assert_array_equal(large_forest.apply(X)[:, :5], small_forest.apply(X))
    assert_allclose(list(large_forest.staged_predict(X))[4], small_forest.predict(X), atol=1e-10)


def test_random_forest_profile_std_matches_test_predictions(rng):
    X = rng.normal(size=(4000, 5))
    model = RandomForestRegressor().fit(X[:2000], X[:2000, 0] + 2 * rng.normal(size=2000))
    assert model.model_.profile.score_std[0] == pytest.approx(model.predict(X[2000:]).std(), rel=0.15)


@pytest.mark.parametrize("categorical_features", [None, [2]])
def test_random_forest_resamples_columns_when_sampled_column_is_constant(categorical_features, rng):
    X = np.column_stack([rng.normal(size=300), rng.integers(2, size=(300, 2))])
    y = np.sin(4 * X[:, 0])
    model = RandomForestRegressor(n_estimators=20, categorical_features=categorical_features)
    assert model.fit(X, y).score(X, y) > 0.93


def test_stepwise_training_equals_fit(rng):
    X, y = make_smooth_regression(rng)
    training = BoostRegressor(n_estimators=7).start(X, y, eval_set=[(X, y)])
    assert [progress.round for progress in iter(training.step, None)] == list(range(7))
    assert_array_equal(training.finish().predict(X), BoostRegressor(n_estimators=7).fit(X, y).predict(X))


def test_stepwise_training_rejects_calls_after_interrupted_round(rng):
    X, y = make_smooth_regression(rng, 300)

    def raise_interrupt(y_true, y_pred):
        raise KeyboardInterrupt

    training = BoostRegressor(n_estimators=7, eval_metric=raise_interrupt).start(X, y, eval_set=[(X, y)])
    with pytest.raises(KeyboardInterrupt):
        training.step()
    for method in (training.step, training.finish):
        with pytest.raises(RuntimeError, match="interrupted"):
            method()

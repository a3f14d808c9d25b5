"""scikit-learn's parameters of the forests and AdaBoost, and the hints for other libraries' names."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier

import boostcore
from boostcore import AdaBoostClassifier, BoostClassifier, RandomForestClassifier, RandomForestRegressor

rng = np.random.default_rng(0)
X = rng.integers(0, 15, (1000, 4)).astype(float)
y = np.exp(np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 100 + rng.normal(size=len(X)) / 2)
binary, classes = y > 2, np.digitize(y, [1, 3])
weight = rng.uniform(1, 3, len(X))


@pytest.mark.parametrize(
    ("target", "params"),
    [
        (y, {"min_samples_split": 150}),
        (y, {"min_samples_leaf": 0.05, "max_leaf_nodes": 9}),
        (y, {"min_impurity_decrease": 0.05}),
        (y, {"criterion": "poisson", "min_impurity_decrease": 0.01}),
        (np.floor(y / 4), {"criterion": "poisson", "max_depth": 3}),
        (np.column_stack([y, X[:, 3]]), {"min_weight_fraction_leaf": 0.06}),
        (binary, {"min_impurity_decrease": 0.004}),
        (binary, {"criterion": "entropy", "min_impurity_decrease": 0.01}),
        (classes, {"min_impurity_decrease": 0.004}),
        (classes, {"criterion": "log_loss", "min_samples_split": 0.2}),
    ],
)
@pytest.mark.parametrize("sample_weight", [None, weight])
def test_single_tree_equals_scikit_learn(target, params, sample_weight):
    is_regression = target.dtype.kind == "f"
    name, method = (
        ("RandomForestRegressor", "predict") if is_regression else ("RandomForestClassifier", "predict_proba")
    )
    actual, expected = (
        getattr(library, name)(n_estimators=1, bootstrap=False, max_features=None, **params).fit(
            X, target, sample_weight
        )
        for library in (boostcore, ensemble)
    )
    np.testing.assert_allclose(getattr(actual, method)(X), getattr(expected, method)(X), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(actual.feature_importances_, expected.feature_importances_, atol=1e-3)
    assert actual.n_outputs_ == expected.n_outputs_
    assert not hasattr(actual, "oob_score_")


@pytest.mark.parametrize(("max_samples", "expected"), [(0.2, 200), (50, 50), (2.0, 2000), (None, 1000)])
def test_max_samples_is_the_expected_sample_size(max_samples, expected):
    forest = RandomForestRegressor(n_estimators=40, max_depth=1, max_samples=max_samples).fit(X, y).forest_
    assert forest.cover[forest.tree_start[:-1]].mean() == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(
    ("max_features", "expected"), [("sqrt", 0.5), ("log2", 0.5), (1, 0.25), (1.0, 1), (0.8, 0.75)]
)
def test_max_features_sets_the_column_fraction(max_features, expected):
    model = RandomForestRegressor(n_estimators=1, max_features=max_features).fit(X, y)
    assert model.chosen_["colsample_bynode"] == expected


def test_oob_score_function_and_saved_parameters(tmp_path):
    model = RandomForestClassifier(
        n_estimators=40, oob_score=f1_score, monotonic_cst=[0, 1, 0, 0], max_features=2
    )
    model.fit(X, binary).save(tmp_path / "model.boost")
    assert model.oob_score_ == f1_score(binary, model.oob_decision_function_[:, 1] > 0.5)
    assert (model.predict_raw(X + np.eye(4)[1]) >= model.predict_raw(X) - 1e-12).all()
    loaded = boostcore.load(tmp_path / "model.boost")
    assert (loaded.oob_score_, loaded.max_features, loaded.n_classes_) == (model.oob_score_, 2, 2)


def test_estimators_average_to_the_forest():
    model = RandomForestClassifier(4, max_depth=3).fit(X, classes)
    probabilities = np.array([tree.predict_proba(X) for tree in model.estimators_])
    assert probabilities.std(axis=0).max() > 0.1
    np.testing.assert_allclose(probabilities.mean(axis=0), np.exp(model.predict_log_proba(X)), atol=1e-6)


def test_adaboost_reads_the_size_of_a_decision_tree():
    model = AdaBoostClassifier(DecisionTreeClassifier(), n_estimators=5).set_params(estimator__max_depth=2)
    expected = ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=5).fit(
        X, classes
    )
    np.testing.assert_allclose(model.fit(X, classes).estimator_errors_, expected.estimator_errors_, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (RandomForestClassifier(bootstrap=False, oob_score=True), "oob_score requires bootstrap=True"),
        (
            RandomForestClassifier(max_features=2, colsample_bynode=0.5),
            "either colsample_bynode or max_features",
        ),
        (RandomForestClassifier(criterion="entropy"), "at most 8 classes"),
        (RandomForestRegressor(criterion="poisson"), "no negative value"),
        (RandomForestRegressor(criterion="absolute_error"), "criterion must be"),
        (AdaBoostClassifier(estimator=DecisionTreeClassifier(ccp_alpha=0.1)), "got ccp_alpha=0.1"),
    ],
)
def test_unsupported_values_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, X[:, 0] - 1)


def test_unknown_parameter_names_its_counterpart():
    with pytest.raises(
        TypeError, match=r"no parameter 'num_leaves'\. Use max_leaves\..*'max_dept'\. Did you mean max_depth"
    ):
        BoostClassifier(num_leaves=31, max_dept=3)
    with pytest.raises(ValueError, match=r"no parameter 'lambda_l2'\. Use reg_lambda"):
        BoostClassifier().set_params(lambda_l2=1)

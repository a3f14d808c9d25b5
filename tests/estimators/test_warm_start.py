import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.datasets import discretize_target, make_smooth_regression

from boostcore import AdaBoostClassifier, BoostRegressor, BoostSurvival, RandomForestClassifier, load


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.5, "colsample_bynode": 0.5},
        {"sampling": "mvs"},
        {"objective": "huber"},
        {"boosting": "dart", "drop_rate": 0.5},
        {"boosting": "ordered"},
    ],
    ids=str,
)
def test_warm_start_equals_single_fit(params, rng):
    X, y = make_smooth_regression(rng)
    X[:, 5] = rng.integers(400, size=len(y))
    fit_params = {"eval_set": [(X[:99], y[:99])], "offset": None}
    expected = BoostRegressor(n_estimators=12, categorical_features=[5], **params).fit(X, y, **fit_params)
    actual = BoostRegressor(n_estimators=5, categorical_features=[5], warm_start=True, **params)
    actual.fit(X, y, **fit_params)
    actual.set_params(n_estimators=12).fit(X, y, **fit_params)
    assert_array_equal(actual.predict(X), expected.predict(X))
    assert actual.evals_result_ == expected.evals_result_


@pytest.mark.parametrize("estimator_class", [AdaBoostClassifier, RandomForestClassifier])
def test_loaded_ensemble_resumes_exactly_and_rejects_different_rows(estimator_class, rng, tmp_path):
    X, y = make_smooth_regression(rng)
    y = discretize_target(y, 3)
    estimator_class(n_estimators=5, random_state=None).fit(X, y).save(tmp_path / "model.boost")
    actual = load(tmp_path / "model.boost").set_params(n_estimators=12, warm_start=True)
    expected = estimator_class(n_estimators=12, random_state=actual.chosen_["random_state"]).fit(X, y)
    with pytest.raises(ValueError, match="different trees"):
        actual.fit(X[100:], y[100:])
    assert_array_equal(actual.fit(X, y).predict_proba(X), expected.predict_proba(X))
    np.testing.assert_equal(actual.model_.arrays, expected.model_.arrays)


def test_loaded_model_resumes_with_generator_seed_and_pandas_parameters(frame_data, tmp_path):
    X, y, _ = frame_data

    def fit_model(n_estimators):
        return BoostRegressor(
            n_estimators=n_estimators,
            subsample=0.5,
            random_state=np.random.default_rng(1),
            categorical_features=X.columns[2:],
            monotone_constraints={"a": np.int8(1)},
            interaction_constraints=[("a", "b")],
        ).fit(X, y)

    fit_model(5).save(tmp_path / "model.boost")
    model = load(tmp_path / "model.boost").set_params(n_estimators=9, warm_start=True).fit(X, y)
    assert_allclose(model.predict(X), fit_model(9).predict(X), atol=1e-12)


@pytest.mark.parametrize("boosting", ["plain", "dart"])
def test_warm_start_warns_if_no_rounds_are_added(boosting, rng):
    X, y = make_smooth_regression(rng)
    model = BoostRegressor(n_estimators=5, boosting=boosting, warm_start=True).fit(X, y)
    expected = model.predict(X)
    with pytest.warns(UserWarning, match="adds no trees"):
        model.fit(X, y)
    assert_array_equal(model.predict(X), expected)


def test_warm_start_on_different_rows_preserves_initial_rounds(rng):
    X, y = make_smooth_regression(rng)
    X[:, 5] = np.round(y * 40)
    model = BoostRegressor(n_estimators=5, categorical_features=[5], warm_start=True).fit(X[:700], y[:700])
    initial_predictions = model.predict(X)
    initial_score = model.score(X, y)
    model.set_params(n_estimators=9).fit(X[700:], y[700:])
    assert_array_equal(list(model.staged_predict(X))[4], initial_predictions)
    assert model.score(X, y) > initial_score


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("monotone_constraints", {"a": -1}),
        ("interaction_constraints", [["a"]]),
        ("categorical_features", ["c"]),
    ],
)
def test_warm_start_rejects_changed_constraints_and_column_types(name, value, frame_data):
    X, y, _ = frame_data
    model = BoostRegressor(n_estimators=5, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=f"cannot change {name}"):
        model.set_params(n_estimators=9, **{name: value}).fit(X, y)


def test_warm_start_rejects_missing_offset(frame_data):
    X, y, offset = frame_data
    model = BoostRegressor(n_estimators=5, warm_start=True).fit(X, y, offset=offset)
    with pytest.raises(ValueError, match="needs an offset"):
        model.set_params(n_estimators=9).fit(X, y)


def test_warm_start_rejects_changed_survival_objective(frame_data):
    X, signal, _ = frame_data
    y = np.column_stack([np.exp(signal), np.ones(300)])
    model = BoostSurvival(n_estimators=5, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="'cox'"):
        model.set_params(n_estimators=9, objective="aft").fit(X, y)


@pytest.mark.parametrize("n_labels", [4, 60], ids=["native_splits", "target_statistics"])
@pytest.mark.parametrize("handle_unknown", ["missing", "error"])
def test_warm_start_learns_new_labels(n_labels, handle_unknown, rng):
    codes = np.r_[2 * rng.integers(n_labels // 2, size=500) + 1, rng.integers(n_labels, size=1500)]
    X, y = np.char.add("label", codes.astype(str))[:, None], np.linspace(-5, 5, n_labels)[codes] ** 2
    model = BoostRegressor(n_estimators=20, warm_start=True, handle_unknown=handle_unknown)
    initial_predictions = model.fit(X[:500], y[:500]).predict(X[:500])
    model.set_params(n_estimators=80).fit(X[500:], y[500:])
    assert_array_equal(list(model.staged_predict(X[:500]))[19], initial_predictions)
    assert model.score(X, y) > 0.9


def test_warm_start_learns_column_that_was_all_missing():
    y = np.arange(200.0) % 2
    model = BoostRegressor(n_estimators=2, warm_start=True).fit({"city": [None] * 200}, y)
    X = {"city": ["Oslo", "Rome"] * 100}
    assert model.set_params(n_estimators=40).fit(X, y).score(X, y) > 0.9


def test_warm_start_rejects_new_columns_and_changed_label_types():
    y = np.arange(200) % 2
    model = BoostRegressor(n_estimators=2, warm_start=True).fit({"store": y.astype(str)}, y)
    model.set_params(n_estimators=4)
    with pytest.raises(ValueError, match=r"cannot add columns.*'discount'"):
        model.fit({"store": y.astype(str), "discount": y}, y)
    with pytest.raises(ValueError, match="string labels"):
        model.fit({"store": y}, y)

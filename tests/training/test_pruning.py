"""A model file or pickle has no labels, targets or paths that predictions do not need."""

import dataclasses
import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import boostcore
from boostcore import BoostClassifier, BoostRegressor, RandomForestRegressor
from boostcore.formats.model_file import HEADER, from_bytes, to_bytes

N_ROWS = 600


def make_table(n_rows=N_ROWS, n_employers=30):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_employers, size=n_rows)
    X = pd.DataFrame(
        {
            "email": [f"person{index}@example.org" for index in range(n_rows)],
            "employer": [f"employer{code}" for code in codes],
            "account": rng.permutation(10**6)[:n_rows] + 10**6,
            "age": rng.uniform(20, 60, n_rows),
        }
    )
    y = 100 + X["age"].to_numpy() + 9 * rng.normal(size=n_employers)[codes] + rng.normal(size=n_rows)
    X.loc[[0, 1], "employer"] = ["a sole trader", "a sole owner"]
    y[:2] = 200.123, 20.456
    return X, y


def collect_numbers(value):
    if isinstance(value, np.ndarray):
        return value.ravel().tolist() if value.dtype.kind == "f" else []
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, dict):
        value = list(value.values())
    return (
        [number for item in value for number in collect_numbers(item)]
        if isinstance(value, list | tuple)
        else []
    )


def get_file_text(estimator):
    return gzip.decompress(to_bytes(estimator.model_)[HEADER.size :])


def fit_estimator(name, X, y):
    estimator = getattr(boostcore, name.removesuffix("-auto"))(n_jobs=1)
    estimator.set_params(**({"effort": "low"} if name.endswith("auto") else {"n_estimators": 10}))
    if name == "BoostRanker":
        return estimator.fit(X, (y > 140).astype(int), qid=np.arange(len(y)) // 10)
    if name == "BoostSurvival":
        return estimator.fit(X, np.rec.fromarrays([np.arange(len(y)) % 5 > 0, y], names="event,time"))
    return estimator.fit(X, np.digitize(y, [130, 150]) if "Classifier" in name else y)


@pytest.mark.parametrize(
    "name",
    [
        *("BoostRegressor", "BoostRegressor-auto", "BoostClassifier-auto", "BoostRanker", "BoostSurvival"),
        *("AdaBoostClassifier", "RandomForestClassifier", "RandomForestRegressor"),
    ],
)
def test_file_omits_values_of_single_rows(name):
    X, y = make_table()
    estimator = fit_estimator(name, X, y)
    text = get_file_text(estimator)
    assert b"employer7" in text
    assert b"@example" not in text
    assert b"sole" not in text
    model = from_bytes(to_bytes(estimator.model_))
    assert model.holdout is model.stored_holdout is model.out_of_bag_scores is None
    assert not np.isin(y, collect_numbers(model)).any()
    assert not np.isin(X[["account", "age"]], model.profile.edge).any()
    assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict_raw(X), estimator.predict_raw(X))


@pytest.mark.parametrize("n_rows", [600, 2000], ids=["statistics", "native"])
def test_label_of_one_row_predicts_like_unseen_label(n_rows):
    X, y = make_table(n_rows, n_employers=15)
    model = BoostRegressor(n_estimators=30, n_jobs=1).fit(X, y)
    assert b"sole" not in get_file_text(model)
    assert_array_equal(model.predict(X[:2]), model.predict(X[:2].assign(employer="unseen")))
    assert model.score(X[2:], y[2:]) > 0.8


@pytest.mark.parametrize("n_rows", [600, 2000], ids=["statistics", "native"])
@pytest.mark.parametrize("estimator_class", [BoostRegressor, RandomForestRegressor])
def test_warm_start_from_pruned_model_equals_one_fit(estimator_class, n_rows):
    X, y = make_table(n_rows, n_employers=15)
    X["noise"] = np.random.default_rng(1).choice(list("abc"), n_rows)
    options = {"n_jobs": 1, "random_state": 0, "max_depth": 2 if n_rows == 600 else 6}
    model = pickle.loads(pickle.dumps(estimator_class(n_estimators=2, warm_start=True, **options).fit(X, y)))
    model.set_params(n_estimators=25).fit(X, y)
    assert_array_equal(model.predict(X), estimator_class(n_estimators=25, **options).fit(X, y).predict(X))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_pruned_model_accepts_its_dataset(is_sparse):
    X, y = make_table()
    options = {}
    if is_sparse:
        X = sparse.csr_array(np.column_stack([X["age"], pd.factorize(X["employer"])[0]]))
        options = {"categorical_features": [1]}
    dataset = boostcore.Dataset(X, **options)
    model = BoostRegressor(n_estimators=10, n_jobs=1).fit(dataset, y)
    assert model.model_.schema.columns[1].n_omitted_labels == 2
    assert_array_equal(model.predict(dataset), model.predict(X))


def test_cross_validation_predicts_with_pruned_models():
    X, y = make_table()
    train, test = np.arange(400), np.arange(400, N_ROWS)
    result = boostcore.cross_validate(BoostRegressor(n_estimators=10, n_jobs=1), X, y, cv=[(train, test)])
    assert_array_equal(result.predictions[test], result.estimators[0].predict(X.iloc[test]))


def test_onnx_export_keeps_input_of_unused_column_without_labels(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = make_table()
    model = BoostRegressor(n_estimators=10, n_jobs=1).fit(X[["email", "employer"]], y)
    model.export(tmp_path / "model.onnx", format="onnx")
    data = (tmp_path / "model.onnx").read_bytes()
    assert b"@example" not in data
    inputs = {name: X[[name]].to_numpy(object) for name in ("email", "employer")}
    actual = onnxruntime.InferenceSession(data).run(None, inputs)[0]
    np.testing.assert_allclose(actual.ravel(), model.predict(X), rtol=1e-5)


def test_file_and_pickle_omit_paths_and_row_indices(tmp_path):
    X, y = make_table(100)
    folds = [(np.arange(70), np.arange(70, 100))]
    options = {"checkpoint": tmp_path / "private_name", "checkpoint_interval": 7, "random_state": 0}
    model = BoostRegressor(effort="low", cv=folds, n_jobs=1, **options).fit(X, y)
    assert b"private_name" not in get_file_text(model) + pickle.dumps(model)
    assert model.cv is folds
    restored = pickle.loads(pickle.dumps(model))
    assert restored.cv == restored.model_.parameters["cv"] == "<row indices, not saved>"
    with pytest.raises(ValueError, match="cv"):
        restored.fit(X, y)
    restored.set_params(cv=None).fit(X, y)


def test_rejecting_unseen_labels_requires_all_labels():
    X, y = make_table(100)
    model = BoostRegressor(n_estimators=2, handle_unknown="error", n_jobs=1).fit(X, y)
    assert model.predict(X).shape == (100,)
    model.set_params(handle_unknown="missing").fit(X, y)
    with pytest.raises(ValueError, match="omits labels of column 'email'"):
        model.set_params(handle_unknown="error")


def test_out_of_bag_predictions_are_not_pickled():
    X, y = make_table(100)
    model = RandomForestRegressor(n_estimators=20, n_jobs=1).fit(X, y)
    restored = pickle.loads(pickle.dumps(model))
    assert model.oob_prediction_.shape == (100,)
    assert not hasattr(restored, "oob_prediction_")
    assert restored.oob_score_ == model.oob_score_
    assert_array_equal(restored.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("method", ["sigmoid", "temperature", "isotonic"])
@pytest.mark.parametrize("thresholds", [[140], [130, 150]], ids=["binary", "multiclass"])
def test_calibration_from_summary_matches_calibration_from_rows(method, thresholds):
    X, y = make_table(3000)
    labels = np.digitize(y + np.random.default_rng(1).normal(0, 8, len(y)), thresholds)
    rows = X[1000:], labels[1000:]
    model = BoostClassifier(n_estimators=10, n_jobs=1).fit(X[:1000], labels[:1000], eval_set=[rows])
    actual = pickle.loads(pickle.dumps(model)).calibrate(method=method).predict_proba(X)
    np.testing.assert_allclose(actual, model.calibrate(*rows, method=method).predict_proba(X), atol=1e-3)


def test_drift_checks_columns_without_labels():
    X, y = make_table()
    X["plan"] = np.resize(["basic", "premium"], N_ROWS)
    model = BoostRegressor(n_estimators=1, max_depth=1, n_jobs=1).fit(X, y)
    assert b"premium" not in get_file_text(model)
    assert not model.drift(X.assign(email="new " + X["email"])).drifted
    assert model.drift(X.assign(plan="premium")).drifted == ["plan"]
    assert model.drift(X.assign(plan="free"))["plan"].unseen == 1


@pytest.mark.parametrize("has_identifier", [False, True])
def test_drift_accounts_for_clustered_rows(has_identifier):
    def make_customers(seed, shift=0):
        rng = np.random.default_rng(seed)
        customers = rng.permutation(np.repeat(np.arange(100), 20))
        columns = {"income": rng.normal(shift, size=100), "region": rng.choice(list("abcd"), 100)}
        if has_identifier:
            columns["customer"] = np.array([f"{seed}-{index}" for index in range(100)])
        return {name: values[customers] for name, values in columns.items()} | {
            "amount": rng.normal(size=2000)
        }

    X = make_customers(0)
    model = BoostRegressor(n_estimators=5, n_jobs=1).fit(X, X["income"] + X["amount"])
    tables = [model.drift(make_customers(seed)) for seed in range(1, 21)]
    assert sum(bool(set(table.drifted) - {"customer"}) or table.score_drifted for table in tables) <= 1
    assert "income" in model.drift(make_customers(1, shift=1.5)).drifted
    assert "amount" in model.drift(X | {"amount": X["amount"] + 0.3}).drifted


@pytest.mark.parametrize("prefix", ["x", "größe "])
def test_large_schema_round_trips_compactly(prefix):
    X = pd.DataFrame(np.eye(20, 1500)).add_prefix(prefix)
    X[f"{prefix}7"] = np.resize(["low", "high"], 20)
    model = BoostRegressor(n_estimators=2, min_samples_leaf=1, n_jobs=1).fit(X, np.arange(20) % 2)
    assert get_file_text(model).count(b'"Column"') == 1
    restored = pickle.loads(pickle.dumps(model))
    assert restored.feature_names_in_.tolist() == list(X)
    assert_array_equal(restored.predict(X), model.predict(X))

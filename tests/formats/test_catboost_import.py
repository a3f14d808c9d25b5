import json
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boostcore
from boostcore.data.derived.lookups import HashTerm
from boostcore.data.ingest.label_hash import hash_label

catboost = pytest.importorskip("catboost")
pd = pytest.importorskip("pandas")

OPTIONS = {"iterations": 4, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
CATEGORICAL_COLUMNS = ["town", "plan", "floor"]


def make_data(seed, n_towns):
    rng = np.random.default_rng(seed)
    town, plan, floor = (rng.integers(count, size=500) for count in (n_towns, 2, 4))
    size = rng.normal(size=500)
    y = town % 3 * (floor % 2) + plan * (town % 2) + 2 * (size > 0) * (floor - 1.5)
    size[::9] = np.nan
    towns = np.array([f"Zürich {index}" for index in town], object)
    return pd.DataFrame({"town": towns, "size": size, "plan": plan > 0, "floor": floor - 1}), y


X, Y = make_data(0, n_towns=8)
NEW_X, _ = make_data(1, n_towns=10)  # two towns are unseen
NUMERIC_X = np.column_stack([np.zeros(len(X)), X["size"], X["floor"]])


@pytest.fixture(scope="module")
def categorical_source():
    """CatBoost combines features only from 200 iterations on."""
    options = OPTIONS | {"iterations": 200, "nan_mode": "Max"}
    return catboost.CatBoostRegressor(cat_features=CATEGORICAL_COLUMNS, **options).fit(X, Y)


def test_label_hash_matches_catboost_for_every_length(tmp_path, rng):
    labels = ["".join(rng.choice(list("abcé"), length)) for length in range(200)]
    labels += ["x" * length for length in range(1, 200)]
    pool = catboost.Pool(np.array(labels, object)[:, None], np.arange(len(labels)), cat_features=[0])
    source = catboost.CatBoostRegressor(**OPTIONS).fit(pool)
    source.save_model(str(tmp_path / "model.json"), format="json", pool=pool)
    entries = json.loads((tmp_path / "model.json").read_bytes())["features_info"]["cat_features_hash"]
    actual = {label: hash_label(label.encode()) % 2**32 for label in labels}
    assert actual == {entry["value"]: entry["hash"] for entry in entries}


def test_import_preserves_combinations_of_features(categorical_source):
    model = boostcore.import_model(categorical_source)
    terms = {term for transform in model.model_.derived.transforms for term in transform.coefficients[0]}
    assert terms == {HashTerm.VALUE, HashTerm.IS_GREATER_OR_MISSING, HashTerm.IS_EQUAL}
    assert_allclose(model.predict(NEW_X), categorical_source.predict(NEW_X), atol=1e-12)


@pytest.mark.parametrize(
    "parameters",
    [
        {"one_hot_max_size": 20},
        {"grow_policy": "Lossguide"},
        {"max_ctr_complexity": 3, "iterations": 40, "depth": 4},
        {"simple_ctr": ["Buckets:TargetBorderCount=3", "Borders:TargetBorderCount=3:Prior=-1"]},
        {"simple_ctr": ["BinarizedTargetMeanValue:TargetBorderCount=5", "Counter:Prior=3"]},
    ],
    ids=str,
)
def test_import_preserves_counters_and_one_hot_splits(parameters):
    source = catboost.CatBoostRegressor(
        cat_features=CATEGORICAL_COLUMNS, **OPTIONS | {"iterations": 20} | parameters
    )
    source.fit(X, Y)
    assert_allclose(boostcore.import_model(source).predict(NEW_X), source.predict(NEW_X), atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_import_preserves_categorical_classifier_without_names(n_classes):
    source = catboost.CatBoostClassifier(cat_features=[0, 1, 2], **OPTIONS)
    source.fit(X[CATEGORICAL_COLUMNS].to_numpy(object), Y.astype(int) % n_classes)
    rows = NEW_X[CATEGORICAL_COLUMNS].to_numpy(object)
    assert_allclose(
        boostcore.import_model(source).predict_proba(rows), source.predict_proba(rows), atol=1e-12
    )


def test_categorical_import_is_invariant_to_file_format_and_container(categorical_source, tmp_path):
    model = boostcore.import_model(categorical_source)
    expected = model.predict(NEW_X)
    model.save(tmp_path / "model.boost")
    copies = [boostcore.load(tmp_path / "model.boost"), pickle.loads(pickle.dumps(model))]
    for format in ("cbm", "json"):
        categorical_source.save_model(str(tmp_path / "model"), format=format)
        copies.append(boostcore.import_model(tmp_path / "model"))
    for copy in copies:
        assert_array_equal(copy.predict(NEW_X), expected)
    assert_array_equal(model.predict(NEW_X.astype({"town": "category", "floor": str})), expected)
    assert_array_equal(
        np.hstack([model.predict(row) for row in NEW_X[:30].to_dict("records")]), expected[:30]
    )


def test_categorical_import_explains_by_input_column(categorical_source):
    model = boostcore.import_model(categorical_source)
    explanation = model.explain(NEW_X[:20])
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(NEW_X[:20]))
    assert explanation.values.shape == (20, 4)


def test_categorical_import_rejects_missing_values_export_and_warm_start(categorical_source, tmp_path):
    model = boostcore.import_model(categorical_source)
    for value in (None, np.nan, 0.5):
        for rows in (NEW_X.assign(floor=value), NEW_X.iloc[0].to_dict() | {"floor": value}):
            with pytest.raises(ValueError, match="'floor' contained strings or integers"):
                model.predict(rows)
    for format in ("onnx", "lightgbm", "xgboost"):
        with pytest.raises(ValueError, match="'town'"):
            model.export(tmp_path / "model.json", format)
    with pytest.raises(ValueError, match="warm_start does not support column 'town'"):
        model.set_params(warm_start=True, n_estimators=201).fit(X, Y)


def test_binary_import_names_the_cause_of_a_failure(tmp_path, monkeypatch):
    path = tmp_path / "model.cbm"
    catboost.CatBoostRegressor(**OPTIONS).fit(NUMERIC_X, Y).save_model(str(path))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="Cannot import"):
        boostcore.import_model(path)
    monkeypatch.setitem(sys.modules, "catboost", None)
    with pytest.raises(ImportError, match="requires the catboost package"):
        boostcore.import_model(path)


@pytest.mark.parametrize(
    ("parameters", "y"),
    [
        ({"loss_function": "MultiClass", "classes_count": 5}, 2 * (X["floor"] % 3)),
        ({"loss_function": "MultiClass", "class_names": list("dcba")}, np.array(list("abd"))[X["floor"] % 3]),
        ({"class_names": ["z", "a"]}, np.where(Y > 0, "a", "z")),
        ({"loss_function": "MultiLogloss"}, np.column_stack([Y > 0, Y > 1, Y > 2]).astype(int)),
    ],
)
def test_import_preserves_classes(parameters, y):
    source = catboost.CatBoostClassifier(**OPTIONS | parameters).fit(NUMERIC_X, y)
    model = boostcore.import_model(source)
    assert_allclose(model.predict_proba(NUMERIC_X), source.predict_proba(NUMERIC_X), atol=1e-12)
    assert_array_equal(model.predict(NUMERIC_X), source.predict(NUMERIC_X).squeeze())


def test_import_preserves_probability_threshold():
    source = catboost.CatBoostClassifier(**OPTIONS).fit(NUMERIC_X, (Y > 0).astype(int))
    default_labels = source.predict(NUMERIC_X)
    source.set_probability_threshold(0.8)
    assert (source.predict(NUMERIC_X) != default_labels).any()
    assert_array_equal(boostcore.import_model(source).predict(NUMERIC_X), source.predict(NUMERIC_X))


@pytest.mark.parametrize(
    "rows", [NUMERIC_X, pd.DataFrame(NUMERIC_X, columns=list("abc"))], ids=["array", "frame"]
)
def test_import_supports_summed_models_and_dropped_features(rows):
    members = [catboost.CatBoostRegressor(random_seed=seed, **OPTIONS).fit(rows, Y) for seed in (0, 1)]
    summed = catboost.sum_models(members, weights=[0.25, 0.75])
    members[0].drop_unused_features()
    for source in (summed, members[0]):
        assert_allclose(boostcore.import_model(source).predict(rows), source.predict(rows), atol=1e-12)

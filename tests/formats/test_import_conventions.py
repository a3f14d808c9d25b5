"""An imported model follows its source's conventions for offsets, sparse input, labels and ties."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.peer_versions import require_recent_xgboost
from scipy import sparse
from sklearn import ensemble

from boostcore import import_model, load

pd = pytest.importorskip("pandas")
xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")

XGBOOST_OPTIONS = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
LIGHTGBM_OPTIONS = {"n_estimators": 4, "n_jobs": 1, "verbose": -1, "min_data_per_group": 2}
X = np.random.default_rng(0).normal(size=(400, 3))
Y = X[:, 0] + X[:, 1] * X[:, 2]


def make_category_data(labels):
    codes = np.arange(400) % len(labels)
    return pd.DataFrame({"category": pd.Categorical.from_codes(codes, labels)}), codes * 7.0 % 5


def save_and_load(model, tmp_path):
    model.save(tmp_path / "model.boost")
    return load(tmp_path / "model.boost")


def test_xgboost_offset_replaces_base_score(tmp_path):
    offset = X[:, 1] / 2
    source = xgboost.XGBRegressor(objective="count:poisson", **XGBOOST_OPTIONS)
    source.fit(X, np.exp(2 + X[:, 0] + offset), base_margin=offset)
    model = save_and_load(import_model(source), tmp_path)
    expected = source.predict(X, base_margin=offset)
    assert_allclose(model.predict(X), source.predict(X), rtol=1e-5)
    assert_allclose(model.predict(X, offset=offset), expected, rtol=1e-5)
    assert_allclose(list(model.staged_predict(X, offset=offset))[-1], expected, rtol=1e-5)
    explanation = model.explain(X, offset=offset)
    assert_allclose(np.exp(explanation.base_values + explanation.values.sum(axis=1)), expected, rtol=1e-5)
    model.set_params(warm_start=True, n_estimators=5, objective="poisson").fit(X, expected, offset=offset)
    assert_allclose(model.predict(X, offset=offset), expected, rtol=1e-4)


def test_xgboost_reads_absent_sparse_entries_as_missing(tmp_path):
    matrix = sparse.csr_array(np.where(abs(X) < 0.7, 0, X))
    source = xgboost.XGBRegressor(**XGBOOST_OPTIONS).fit(matrix, Y + 5 * (abs(X[:, 0]) < 0.7))
    model = save_and_load(import_model(source), tmp_path)
    matrix.data[::5] = 0  # a stored 0 is not missing
    dense = matrix.toarray()
    sparse_frame = pd.DataFrame(dense).astype(pd.SparseDtype(float, 0))
    assert abs(source.predict(matrix) - source.predict(dense)).max() > 1
    for rows in (matrix, matrix.tocsc(), matrix[:1], matrix.astype(np.int32), dense):
        assert_allclose(model.predict(rows), source.predict(rows), atol=1e-5)
    assert_array_equal(model.predict(sparse_frame), model.predict(dense))


def test_xgboost_base_score_of_constant_label_is_clipped():
    y = np.column_stack([Y > 0, np.zeros(400), np.ones(400)]).astype(int)
    source = xgboost.XGBClassifier(**XGBOOST_OPTIONS).fit(X, y)
    assert_allclose(import_model(source).predict_proba(X), source.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.int8, np.int64])
def test_xgboost_file_preserves_integer_labels(tmp_path, suffix, dtype):
    if dtype in (np.uint16, np.uint32):
        require_recent_xgboost()
    limits = np.iinfo(dtype)
    frame, y = make_category_data(pd.Index(np.array([limits.min, 1, limits.max - 1, limits.max], dtype)))
    source = xgboost.XGBRegressor(enable_categorical=True, **XGBOOST_OPTIONS).fit(frame, y)
    source.save_model(tmp_path / f"model.{suffix}")
    assert_allclose(
        import_model(tmp_path / f"model.{suffix}").predict(frame), source.predict(frame), atol=1e-5
    )


def test_xgboost_non_ascii_labels_require_byte_offsets(tmp_path):
    require_recent_xgboost()
    frame, y = make_category_data(["Málaga", "Oslo", "Rome"])
    source = xgboost.XGBRegressor(enable_categorical=True, **XGBOOST_OPTIONS).fit(frame, y)
    assert_allclose(import_model(source).predict(frame), source.predict(frame), atol=1e-5)
    document = json.loads(source.get_booster().save_raw("json")) | {"version": [3, 3, 0]}
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="non-ASCII"):
        import_model(tmp_path / "model.json")


def test_xgboost_file_preserves_estimator_type(tmp_path):
    source = xgboost.XGBRegressor(objective="binary:logistic", **XGBOOST_OPTIONS).fit(X, Y > 0)
    source.save_model(tmp_path / "model.json")
    assert_allclose(import_model(tmp_path / "model.json").predict(X), source.predict(X), atol=1e-5)


@pytest.mark.parametrize("n_stores", [3, 6])
def test_lightgbm_labels_of_an_ordered_column_are_not_assigned_to_another(rng, n_stores):
    store, size = rng.integers(n_stores, size=400), rng.choice([10, 20, 30], 400)
    frame = pd.DataFrame({"store": store, "size": pd.Categorical(size, ordered=True)})
    source = lightgbm.LGBMRegressor(**LIGHTGBM_OPTIONS).fit(
        frame, store + size, categorical_feature=["store"]
    )
    with pytest.raises(ValueError, match="cannot be matched to columns"):
        import_model(source)


@pytest.mark.parametrize(
    "pattern", [r"end of trees\n\nfeature_importances:", r"(?<=\[categorical_feature: )0"]
)
def test_lightgbm_file_of_old_version(tmp_path, pattern):
    """Old versions wrote no "end of trees" line, or left categorical_feature empty."""
    frame, y = make_category_data(list("abcde"))
    source = lightgbm.LGBMRegressor(**LIGHTGBM_OPTIONS).fit(frame, y)
    replacement = "feature importances:" if pattern.startswith("end") else ""
    text, count = re.subn(pattern, replacement, source.booster_.model_to_string())
    (tmp_path / "model.txt").write_text(text)
    assert count == 1
    assert_allclose(import_model(tmp_path / "model.txt").predict(frame), source.predict(frame))


@pytest.mark.parametrize(
    "labels",
    [pd.interval_range(0, 4), pd.date_range("2024-01-01", periods=4, unit="ns"), [b"a", b"b", b"c"]],
    ids=["interval", "datetime", "bytes"],
)
def test_scikit_learn_labels_are_normalized(labels):
    frame, y = make_category_data(labels)
    source = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(frame, y)
    assert_allclose(import_model(source).predict(frame), source.predict(frame))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_random_forest_tie_selects_first_class(rng, n_classes):
    source = ensemble.RandomForestClassifier(100, random_state=0).fit(
        X[:50], rng.integers(n_classes, size=50)
    )
    probabilities = np.sort(source.predict_proba(X))
    assert (probabilities[:, -1] == probabilities[:, -2]).any()
    model = import_model(source)
    assert_array_equal(model.predict(X), source.predict(X))
    assert not hasattr(model, "decision_function")


@pytest.mark.parametrize(
    ("estimator_class", "objective", "y"),
    [
        (xgboost.XGBRegressor, "reg:squarederror", Y + 5),
        (xgboost.XGBRegressor, "count:poisson", np.exp(2 + X[:, 0])),
        (xgboost.XGBClassifier, "binary:logistic", Y > 1),
        (xgboost.XGBClassifier, "multi:softprob", np.digitize(Y, [0, 1])),
    ],
    ids=["identity", "exp", "logistic", "softmax"],
)
def test_xgboost_round_trip_keeps_base_margin_and_sparse_rules(estimator_class, objective, y, tmp_path):
    matrix = sparse.csr_array(np.where(abs(X) < 0.7, 0, X))
    source = estimator_class(objective=objective, **XGBOOST_OPTIONS).fit(matrix, y)
    import_model(source).export(tmp_path / "model.json", format="xgboost")
    exported = xgboost.Booster(model_file=tmp_path / "model.json")
    for base_margin in None, X if objective == "multi:softprob" else X[:, 1]:
        rows = xgboost.DMatrix(matrix, base_margin=base_margin)
        assert_allclose(exported.predict(rows), source.get_booster().predict(rows), rtol=1e-5)


@pytest.mark.parametrize("name", ["oob_score_", "oob_decision_function_"])
def test_imported_forest_has_no_out_of_bag_attributes(name):
    model = import_model(ensemble.RandomForestClassifier(n_estimators=2, max_depth=2).fit(X, Y > 0))
    with pytest.raises(AttributeError, match="imported"):
        getattr(model, name)

"""Text, labels made of words, and vector columns, from detection to the other parts of the library."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("pandas")

import pandas as pd
from reference.queue_collective import run_workers

import boostcore
from boostcore import BoostClassifier, BoostRegressor, Dataset
from boostcore.data.ingest.schema_reader import infer_schema
from boostcore.formats.model_file import to_bytes
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.auto.portfolio import TableTraits, select_portfolio
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.linear.features import fit_linear_features
from boostcore.training.problem import RowStructure
from boostcore.training.problem_reader import read_problem
from boostcore.training.train import train

WORDS = np.array(
    ["".join(row) for row in np.random.default_rng(0).choice(list("abcdefghiklmnoprstu"), (80, 6))]
)


def make_data(n_rows, seed):
    """Return X, and y, which depends on a word of each of two columns and on a direction of the vectors."""
    rng = np.random.default_rng(seed)
    reviews = rng.integers(30, size=(n_rows, 12))
    titles = rng.integers([30, 40], [40, 50], size=(n_rows, 2))
    vectors = rng.normal(size=(n_rows, 40)).astype(np.float32)
    X = pd.DataFrame(
        {
            "vector": list(vectors),
            "review": [" ".join(words) for words in WORDS[reviews]],
            "title": [" ".join(words) for words in WORDS[titles]],
            "noise": [" ".join(words) for words in rng.choice(WORDS, (n_rows, 5))],
            "size": rng.normal(size=n_rows),
        }
    )
    X.loc[3, "review"] = X.loc[5, "title"] = X.at[7, "vector"] = None
    y = 2.0 * (reviews < 2).any(axis=1) + 2.0 * (titles[:, 0] < 33) + vectors.sum(axis=1) / 6
    return X, y + rng.normal(size=n_rows) / 10


X, y = make_data(600, 0)
X_NEW, Y_NEW = make_data(200, 1)


@pytest.fixture(scope="module")
def model():
    return BoostRegressor(n_estimators=40, learning_rate=0.2, max_leaves=6, n_jobs=1).fit(X, y)


def get_fitted_bytes(model):
    return to_bytes(replace(model, parameters={}))


def test_model_learns_words_and_vectors(model):
    assert model.score(X_NEW, Y_NEW) > 0.8


def test_automatic_classifier_learns_words():
    def get_classes(X):
        return X["review"].fillna("").map(lambda text: 2 if WORDS[0] in text else int(WORDS[1] in text))

    classifier = BoostClassifier(effort="low").fit(X[["review"]], get_classes(X))
    assert classifier.score(X_NEW, get_classes(X_NEW)) > 0.95
    assert classifier.chosen_["validation_split"] == "shuffled"


@pytest.mark.parametrize(
    ("values", "kind", "has_text"),
    [
        (X["review"], "text", True),
        (X["title"], "category", True),
        (X["title"].astype("category"), "category", False),
        (
            ["".join(map(chr, row)) for row in np.random.default_rng(0).integers(0x4E00, 0x4F00, (99, 9))],
            "text",
            True,
        ),
        ([f"store {index}" for index in range(99)], "category", False),
        ([f"{word}-{index:x}" for index, word in enumerate(WORDS)], "category", False),
        (["very good", "not so bad"] * 50, "category", False),
    ],
)
def test_text_detection(values, kind, has_text):
    (column,) = infer_schema({"column": values}).columns
    assert (column.kind, column.has_text) == (kind, has_text)


def test_parameters_override_detection():
    estimator = BoostRegressor(
        n_estimators=2, categorical_features=["review", "noise"], text_features=["title", "noise"]
    )
    columns = estimator.fit(X, y).model_.schema.columns[1:4]
    assert [(column.kind, column.has_text) for column in columns] == [
        ("category", False),
        ("text", True),
        ("category", True),
    ]
    with pytest.raises(ValueError, match="text_features"):
        BoostRegressor(text_features=["absent"]).fit(X, y)


def test_model_has_no_free_text(model):
    review, title = model.model_.schema.columns[1:3]
    assert review.labels is None
    assert set(title.retained_labels) <= set(X["title"][X["title"].duplicated()])
    for transform in model.model_.derived.transforms:
        assert not any(word.encode() in pickle.dumps(transform) for word in WORDS)


def test_predictions_are_equal_for_any_container(model):
    expected = model.predict(X_NEW)
    records = X_NEW.to_dict("records")
    assert_array_equal(model.predict(records), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_NEW), expected)
    reordered = [dict(reversed(record.items())) for record in records[:9]]
    for rows in (records[:9], reordered):
        assert_array_equal([model.predict(record)[0] for record in rows], expected[:9])
    table = pytest.importorskip("pyarrow").table(X_NEW)
    for container in (
        table,
        table.to_pandas(types_mapper=pd.ArrowDtype),
        pytest.importorskip("polars").DataFrame(table),
    ):
        assert_array_equal(model.predict(container), expected)
        assert infer_schema(container).columns[0].vector_length == 40


def test_model_is_equal_for_any_threads_workers_and_batches(model, monkeypatch):
    monkeypatch.setattr("boostcore.training.linear.features.MAX_SAMPLE_ROWS", 400)
    estimator = BoostRegressor(n_estimators=5, n_jobs=1)
    expected = get_fitted_bytes(estimator.fit(X, y).model_)
    shards = [slice(0, 0), slice(0, 250), slice(250, 600)]

    def train_shard(collective):
        rows = shards[collective.rank]
        return train(estimator.resolve_params(), FitInputs(X=X[rows], y=y[rows]), collective=collective)

    assert {get_fitted_bytes(result) for result in run_workers(train_shard, 3)} == {expected}
    stream = Dataset.from_batches([X[rows] for rows in shards])
    assert get_fitted_bytes(estimator.set_params(n_jobs=2).fit(stream, y).model_) == expected


@pytest.mark.parametrize("split", ["shuffled", "groups", "time"])
def test_score_excludes_targets_of_row_group_and_later_rows(split):
    def compute_scores(y):
        problem = read_problem(BoostRegressor().resolve_params(), FitInputs(X=X, y=y), [], get_thread_pool(1))
        groups = np.arange(600) // 10 if split == "groups" else None
        problem = replace(problem, structure=RowStructure(split), groups=groups)
        return fit_linear_features(problem, get_thread_pool(1))[1].read(slice(None))

    changed = {"shuffled": slice(300, 301), "groups": slice(300, 310), "time": slice(300, 600)}[split]
    new_y = y.copy()
    new_y[changed] = np.clip(3 - y[changed], y[:300].min(), y[:300].max())
    y_range = np.ptp(y) / np.ptp(new_y)
    before, after = compute_scores(y), compute_scores(new_y)
    assert y_range == 1
    assert_allclose(after[300], before[300], atol=1e-4)
    assert np.nanmax(np.abs(after - before)) > 1e-3


def test_shap_values_and_importances_credit_source_columns(model):
    explanation = model.explain(X_NEW)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(X_NEW))
    assert explanation.data[0, 1] == X_NEW["review"][0]
    assert_array_equal(model.explain(X_NEW.to_dict("records")[0]).values[0], explanation.values[0])
    assert np.abs(explanation.values).mean(axis=0)[:3].min() > 5 * np.abs(explanation.values[:, 3]).mean()
    assert model.feature_importances_[:3].min() > 5 * model.feature_importances_[3]
    assert_array_equal(model.explain(Dataset(X)).values, model.explain(X).values)


def test_drift_detects_longer_texts(model):
    assert model.drift(X_NEW).drifted == []
    assert model.drift(X_NEW.assign(review=X_NEW["review"] + " and more")).drifted == ["review"]


def test_report_has_text_columns(model, tmp_path):
    pytest.importorskip("matplotlib")
    pytest.importorskip("jinja2")
    boostcore.report(model, X_NEW[:60], Y_NEW[:60]).save(tmp_path / "report.html")
    assert "review" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["vector", "review", "title"])
def test_export_rejects_column_by_name(name, tmp_path):
    estimator = BoostRegressor(n_estimators=3).fit(X[[name]], y)
    with pytest.raises(ValueError, match=f"'{name}'"):
        estimator.export(tmp_path / "model.onnx", "onnx")


def test_warm_start_equals_longer_fit(model):
    estimator = BoostRegressor(**model.get_params()).set_params(n_estimators=3, warm_start=True).fit(X, y)
    assert_array_equal(estimator.set_params(n_estimators=40).fit(X, y).predict(X_NEW), model.predict(X_NEW))


@pytest.mark.parametrize("value", [[1.0, 2.0], "text", 3.0, [np.inf] * 40, ["1"] * 40])
def test_invalid_vector_is_rejected(model, value):
    with pytest.raises(ValueError, match="column 'vector' must be a vector of 40 numbers"):
        model.predict([X_NEW.to_dict("records")[0] | {"vector": value}])


def test_unit_without_number_is_missing():
    estimator = BoostRegressor(n_estimators=2).fit(
        {"power": [f"{index} bhp" for index in range(30)]}, range(30)
    )
    assert estimator.predict({"power": " bhp"}) == estimator.predict({"power": None})


def test_constant_columns_get_no_features():
    table = {"text": ["a b"] * 30, "empty": [None] * 30, "vector": [[1, 2]] * 30, "x": np.arange(30)}
    estimator = BoostRegressor(n_estimators=3, text_features=["text", "empty"]).fit(table, np.arange(30))
    assert len(estimator.model_.derived) == 0


@pytest.mark.parametrize(
    ("derived_features", "expected"),
    [(False, set()), (["statistics"], {"CategoryLookup"}), (["text"], {"TextTransform"})],
)
def test_derived_features_selects_kinds(derived_features, expected):
    estimator = BoostRegressor(derived_features=derived_features, effort="low").fit(X[["title", "size"]], y)
    assert {type(transform).__name__ for transform in estimator.model_.derived.transforms} == expected
    assert estimator.score(X_NEW, Y_NEW) > 0.05


def test_column_that_needs_excluded_features_is_reported():
    with pytest.warns(UserWarning, match=r"'review'.*statistics"):
        BoostRegressor(n_estimators=2, derived_features=False).fit(X[["review", "size"]], y)
    with pytest.raises(ValueError, match=r"'vector'.*derived_features"):
        BoostRegressor(n_estimators=2, derived_features=False).fit(X, y)


@pytest.mark.parametrize("value", ["text", ["words"], True])
def test_invalid_derived_features_is_rejected(value):
    with pytest.raises((TypeError, ValueError), match="derived_features must be"):
        BoostRegressor(derived_features=value).fit(X, y)


def test_model_learns_the_magnitude_of_a_number_in_a_text():
    rng = np.random.default_rng(0)
    sizes = rng.uniform(10, 900, 400).round(1)
    words = ["oak", "pine", "shelf", "table", "white", "black", "wide", "tall", "solid", "frame"]
    frame = pd.DataFrame({"name": [f"{' '.join(rng.choice(words, 3))} {size} cm" for size in sizes]})
    fitted = BoostRegressor(n_estimators=60).fit(frame[:300], sizes[:300])
    assert fitted.score(frame[300:], sizes[300:]) > 0.99
    assert fitted.predict(frame.iloc[350].to_dict()) == fitted.predict(frame)[350]


@pytest.mark.parametrize("needs_memorization", [False, True])
def test_complex_table_with_text_has_few_members(needs_memorization):
    configs = select_portfolio("text", TableTraits(max_categories=20, needs_memorization=needs_memorization))
    assert [config.name for config in configs] == ["symmetric", "random", "decorrelated", "statistics"]


def test_tokens_with_digits_are_text():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 60, (500, 4))
    X = pd.DataFrame({"diagnoses": [" ".join(f"d{code}" for code in row) for row in codes]})
    y = (codes < 6).sum(axis=1)
    assert BoostRegressor(n_estimators=40).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.7

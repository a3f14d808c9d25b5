"""Rows that are not independent are detected, and no copy, neighbor or entity leaks into validation."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from reference.barrier_collective import run_on_row_shards
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold

from boostcore import BoostClassifier, BoostRegressor, RandomForestRegressor, cross_validate, load
from boostcore.data.row_hashing import hash_rows
from boostcore.formats.model_file import to_bytes
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.problem_reader import read_problem
from boostcore.training.train import prepare_rows, train


def detect_structure(X, y, **parameters):
    params = BoostRegressor(**parameters).resolve_params()
    thread_pool = get_thread_pool(1)
    problem = read_problem(params, FitInputs(X, y), (), thread_pool)
    return prepare_rows(params, problem, thread_pool).problem.structure


def compute_coverage(model, X, y):
    lower, upper = model.predict_interval(X, coverage=0.9).T
    return np.mean((lower <= y) & (y <= upper))


def make_customers(customers, seed, n_customers=3000):
    """Return a row for each entry of `customers`, with constant attributes and a random effect of std 1.5."""
    population = np.random.default_rng(0)
    attributes = population.normal(size=(n_customers, 3))
    effects = 1.5 * population.normal(size=n_customers)
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(attributes[customers], columns=["a", "b", "c"])
    X["amount"] = rng.normal(size=len(X))
    X["name"] = [f"customer {index}" for index in customers]
    return X, (X["a"] + X["amount"] + effects[customers] + 0.5 * rng.normal(size=len(X))).to_numpy()


def make_series(n_rows, seed=0):
    """Return autocorrelated features, and a target with an autocorrelated part that they do not explain."""
    noise = 0.25 * np.random.default_rng(seed).normal(size=(n_rows, 4))
    series = np.zeros_like(noise)
    for row in range(1, n_rows):
        series[row] = 0.97 * series[row - 1] + noise[row]
    X = pd.DataFrame(series[:, :3], columns=["a", "b", "c"])
    X["recorded"] = pd.date_range("2024-01-01", periods=n_rows, freq="h")
    return X, series[:, 0] + series[:, 3]


CUSTOMER_FORMS = {
    "string identifier": lambda X: X,
    "integer identifier": lambda X: X.assign(name=X["name"].str[9:].astype(int)),
    "attributes only": lambda X: X.drop(columns="name"),
    "rounded attributes": lambda X: X.drop(columns="name").round({"a": 1, "b": 1, "c": 1}),
    "identifier only": lambda X: X[["amount", "name"]],
    "sparse matrix": lambda X: scipy.sparse.csr_array(X.drop(columns="name").to_numpy()),
}


@pytest.mark.parametrize("form", CUSTOMER_FORMS)
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_repeated_entities_are_grouped(form, is_shuffled, rng):
    customers = np.repeat(np.arange(150), 8)
    X, y = make_customers(rng.permutation(customers) if is_shuffled else customers, seed=1)
    structure = detect_structure(CUSTOMER_FORMS[form](X), y)
    assert structure.split == "groups"
    assert structure.entity_columns


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_entities_are_detected_in_sample_of_large_table(is_shuffled, rng):
    customers = np.repeat(np.arange(20_000), 5)
    X, y = make_customers(rng.permutation(customers) if is_shuffled else customers, 1, n_customers=20_000)
    assert detect_structure(X.drop(columns="name"), y).split == "groups"


@pytest.mark.parametrize("form", ["string identifier", "attributes only"])
def test_model_is_accurate_on_seen_and_unseen_entities(form, rng, tmp_path):
    def make_rows(customers, seed):
        X, y = make_customers(customers, seed)
        return CUSTOMER_FORMS[form](X), y

    model = BoostRegressor(n_jobs=1).fit(*make_rows(rng.permutation(np.repeat(np.arange(200), 6)), 1))
    assert model.chosen_["validation_split"] == "groups"
    assert model.chosen_["n_entity_effects"] == 200
    X_seen, y_seen = make_rows(np.arange(1000) % 200, 2)
    X_unseen, y_unseen = make_rows(np.arange(200, 3000), 3)
    assert root_mean_squared_error(y_seen, model.predict(X_seen)) < 0.65  # the noise is 0.5
    assert root_mean_squared_error(y_unseen, model.predict(X_unseen)) < 1.75  # noise and effect are 1.58
    assert 0.82 < compute_coverage(model, X_unseen, y_unseen) < 0.97

    model.save(tmp_path / "model.boost")
    expected = model.predict(X_seen)
    np.testing.assert_array_equal(load(tmp_path / "model.boost").predict(X_seen), expected)
    assert model.predict(X_seen.iloc[5].to_dict())[0] == expected[5]
    np.testing.assert_array_equal(list(model.staged_predict(X_seen))[-1], expected)
    explanation = model.explain(X_seen[:20])
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, expected[:20])


def test_entity_effects_export_to_onnx(rng, tmp_path):
    import onnxruntime

    X, y = make_customers(np.repeat(np.arange(150), 6), seed=1)
    X = X.drop(columns="name").to_numpy().copy()
    X[:60, 1] = np.nan
    model = BoostRegressor(effort="low", n_jobs=1).fit(X, y)
    assert model.chosen_["n_entity_effects"] == 150
    model.export(tmp_path / "model.onnx", format="onnx")
    X = np.vstack([X, rng.normal(size=(5, 4)), np.full((1, 4), np.inf)])
    actual = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": X})[0]
    np.testing.assert_allclose(actual.ravel(), model.predict(X), atol=1e-6)


def test_entity_effects_respect_monotone_constraints():
    X, y = make_customers(np.repeat(np.arange(150), 6), seed=1)
    model = BoostRegressor(effort="low", monotone_constraints={"a": 1}).fit(X.drop(columns="name"), y)
    assert model.chosen_["validation_split"] == "groups"
    assert model.chosen_["n_entity_effects"] == 0


def test_oversampled_rows_match_class_weights(rng):
    X = rng.normal(size=(6000, 4))
    y = rng.logistic(size=6000) < X[:, 0] + 0.7 * X[:, 1] - 2
    rows = np.r_[np.arange(1000), rng.choice(np.flatnonzero(y[:1000]), 650)]
    expected = BoostClassifier(class_weight="balanced", n_jobs=1).fit(X[:1000], y[:1000])
    actual = BoostClassifier(n_jobs=1).fit(X[rows], y[rows])
    assert actual.chosen_["validation_reason"] == "some rows are copies of others"
    assert actual.chosen_["n_entity_effects"] == 0
    weight = np.where(y[1000:], 1 / y.mean(), 1 / (1 - y.mean()))
    losses = [
        log_loss(y[1000:], model.predict_proba(X[1000:]), sample_weight=weight)
        for model in (actual, expected)
    ]
    assert losses[0] < 1.06 * losses[1]


@pytest.mark.parametrize("estimator", [BoostRegressor(n_jobs=1), RandomForestRegressor(n_estimators=40)])
def test_intervals_keep_coverage_with_copied_rows(estimator, rng):
    X = rng.normal(size=(3300, 4))
    y = X[:, 0] + rng.normal(size=3300)
    rows = np.tile(np.arange(300), 3)
    assert 0.83 < compute_coverage(estimator.fit(X[rows], y[rows]), X[300:], y[300:]) < 0.97


@pytest.mark.parametrize("noise", [1e-6, 0.01, 0.1])
def test_intervals_keep_coverage_with_near_copies(noise, rng):
    X = rng.normal(size=(3300, 5))
    y = X[:, 0] + rng.normal(size=3300)
    rows = rng.permutation(np.tile(np.arange(300), 3))
    model = BoostRegressor(effort="low").fit(X[rows] + noise * rng.normal(size=(900, 5)), y[rows])
    assert model.chosen_["validation_reason"] == "some rows are near copies of others"
    assert 0.83 < compute_coverage(model, X[300:], y[300:]) < 0.97


def test_copies_on_a_coarse_grid_do_not_mislead_coinciding_rows(rng):
    X = rng.normal(size=(5600, 6)).round()
    y = rng.logistic(size=len(X)) < X[:, 0] + 0.7 * X[:, 1]
    expected, actual = (
        log_loss(y[600:], BoostClassifier(effort="low").fit(X[rows], y[rows]).predict_proba(X[600:]))
        for rows in (np.arange(600), np.tile(np.arange(600), 3))
    )
    assert actual < 1.12 * expected


def test_near_copies_are_found_beyond_the_sample(rng):
    X = rng.normal(size=(20_000, 5))
    y = X[:, 0] + rng.normal(size=len(X))
    rows = rng.permutation(np.tile(np.arange(len(X)), 3))
    copies = X[rows] + 0.003 * rng.normal(size=(len(rows), 5))
    assert detect_structure(copies, y[rows]).reason == "some rows are near copies of others"
    assert detect_structure(X, y).split == "shuffled"


def test_target_statistics_exclude_copies_with_fixed_rounds(rng):
    X = pd.DataFrame(
        {"size": rng.normal(size=3000), "noise": np.char.add("n", rng.integers(0, 2000, 3000).astype(str))}
    )
    y = (X["size"] + rng.normal(size=3000)).to_numpy()
    rows = np.tile(np.arange(1000), 3)
    model = BoostRegressor(n_estimators=30).fit(X.iloc[rows], y[rows])
    assert root_mean_squared_error(y[1000:], model.predict(X[1000:])) < 1.08  # the noise is 1
    assert model.feature_importances_[1] < 0.1


def test_cross_validate_keeps_copies_together(rng):
    X = np.tile(rng.normal(size=(300, 4)), (3, 1))
    y = np.tile(rng.normal(size=300), 3)
    assert cross_validate(BoostRegressor(n_estimators=50), X, y).scores["rmse"].mean() > 0.95


SERIES_FORMS = {
    "sorted": lambda X, rng: X,
    "shuffled": lambda X, rng: X.sample(frac=1, random_state=0),
    "descending": lambda X, rng: X[::-1],
    "epoch seconds": lambda X, rng: X.assign(recorded=0, timestamp=1.7e9 + 60 * X.index).sample(
        frac=1, random_state=0
    ),
    "step number": lambda X, rng: X.drop(columns="recorded").assign(day=X.index),
    "no time column": lambda X, rng: X.drop(columns="recorded"),
}


@pytest.mark.parametrize("form", SERIES_FORMS)
def test_autocorrelated_rows_are_validated_forward(form, rng):
    X, y = make_series(1000)
    X = SERIES_FORMS[form](X, rng)
    assert detect_structure(X, y[X.index]).split == "time"
    assert detect_structure(X, y[X.index], time_column=None).split == "shuffled"


def test_unsorted_series_keeps_coverage(rng):
    X, y = make_series(4000)
    rows = rng.permutation(2500)
    model = BoostRegressor(n_jobs=1).fit(X.iloc[rows], y[rows])
    assert "'recorded'" in model.chosen_["validation_reason"]
    assert compute_coverage(model, X[2500:], y[2500:]) > 0.75


def test_time_ordered_sorts_concatenated_series(rng):
    dates = pd.date_range("2024-01-01", periods=50)
    X = pd.DataFrame({"store": np.repeat(np.arange(20), 50).astype(str), "date": np.tile(dates, 20)})
    assert "'date' restarts" in detect_structure(X, rng.normal(size=1000), time_ordered=True).reason


INDEPENDENT_TABLES = {
    "continuous": lambda rng: rng.normal(size=(1500, 4)),
    "discrete": lambda rng: rng.integers(0, 5, (1500, 4)),
    "rounded with transformed copy": lambda rng: np.round(rng.normal(size=(1500, 1)), 1) ** [1, 2, 3],
    "sorted by feature": lambda rng: np.column_stack([np.linspace(-3, 3, 1500), rng.normal(size=1500)]),
    "grid": lambda rng: np.mgrid[-2:2:40j, -2:2:40j].reshape(2, -1).T,
}


@pytest.mark.parametrize("name", INDEPENDENT_TABLES)
def test_independent_rows_are_shuffled(name, rng):
    X = INDEPENDENT_TABLES[name](rng)
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=len(X))
    assert detect_structure(X, y).split == "shuffled"
    if name == "continuous":
        order = np.argsort(y)
        assert detect_structure(X[order], y[order]).split == "shuffled"
        frame = (
            pd.DataFrame(X).assign(created=pd.date_range("2024-01-01", periods=len(X))).rename(columns=str)
        )
        assert detect_structure(frame, y).split == "shuffled"


def test_declared_validation_takes_precedence():
    X, y = make_series(500)
    quick = {"effort": "low", "n_jobs": 1}
    models = {
        "cv": BoostRegressor(**quick, cv=KFold(3)).fit(X, y),
        "groups": BoostRegressor(**quick).fit(X, y, groups=np.arange(500) // 10),
        "eval_set": BoostRegressor(**quick).fit(X[:400], y[:400], eval_set=[(X[400:], y[400:])]),
        "time": BoostRegressor(**quick, time_column="a").fit(X, y),
    }
    assert [model.chosen_["validation_split"] for model in models.values()] == list(models)
    assert models["time"].chosen_["validation_reason"] == "time_column is 'a'"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"time_column": "absent"}, "time_column.*absent"),
        ({"time_column": "name"}, "time_column must hold dates or numbers"),
        ({"time_column": "constant"}, "two distinct values"),
    ],
)
def test_fit_rejects_invalid_time_column(parameters, message):
    X, y = make_customers(np.arange(100), seed=1)
    with pytest.raises(ValueError, match=message):
        BoostRegressor(**parameters).fit(X.assign(constant=1.0), y)


def test_fit_rejects_groups_with_eval_set():
    X, y = make_series(100)
    with pytest.raises(ValueError, match="groups has no effect with an eval_set"):
        BoostRegressor().fit(X, y, groups=np.arange(100), eval_set=[(X, y)])


@pytest.mark.parametrize("kind", ["identifier", "attributes", "time"])
def test_detected_structure_gives_same_model_on_any_workers(kind, rng):
    if kind == "time":
        X, y = make_series(900)
        X["shop"] = rng.integers(0, 300, 900).astype(str)
    else:
        X, y = make_customers(np.repeat(np.arange(150), 6), seed=1)
        X = X if kind == "identifier" else X.drop(columns="name")
    order = rng.permutation(900)
    X, y = X.iloc[order], y[order]
    params = BoostRegressor(effort="low", n_jobs=1).resolve_params()
    expected = train(params, FitInputs(X, y))
    assert expected.resolved_params["validation_split"] != "shuffled"
    models = run_on_row_shards(
        lambda rows, collective: train(params, FitInputs(X.iloc[rows], y[rows]), (), collective),
        [0, 100, 555, 900],
    )
    assert [to_bytes(model) for model in models] == [to_bytes(expected)] * 3


def test_row_hashes_depend_only_on_values(rng):
    block = rng.integers(0, 3, (500, 4)).astype(np.float32)
    block[block == 2] = np.nan
    hashes = hash_rows(block)
    expected = np.unique(np.nan_to_num(block, nan=2), axis=0, return_inverse=True)[1].ravel()
    np.testing.assert_array_equal(hashes[:, None] == hashes, expected[:, None] == expected)
    np.testing.assert_array_equal(hash_rows(scipy.sparse.csr_array(block)), hashes)
    np.testing.assert_array_equal(hash_rows(np.where(block == 0, -0.0, block.astype(np.float64))), hashes)


def test_forest_uses_column_of_many_labels(rng):
    codes = rng.integers(100, size=3000)
    X = pd.DataFrame({"branch": [f"b{code}" for code in codes], "size": rng.normal(size=3000)})
    y = np.where(codes % 2, 10, -10) + X["size"] + rng.normal(size=3000)
    assert RandomForestRegressor(n_estimators=10).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.9

"""The serialized model does not depend on the sharding of the rows. Each worker is a thread.

Only the tests of `concatenate_partitions` require Dask.
"""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

pytest.importorskip("pandas")

import pandas as pd
from reference.queue_collective import run_workers

import boostcore
from boostcore import BoostClassifier, BoostRanker, BoostRegressor, BoostSurvival
from boostcore.formats.model_file import to_bytes
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.train import train

# A sharding lists the boundaries between the workers' rows, as fractions of the number of rows.
SHARDINGS = [(0, 0.5, 1), (0, 0, 0.001, 0.003, 0.37, 0.37, 1), (0, 1, 1)]
AUTO_MODE_SHARDINGS = [(0, 0.001, 0.37, 1)]


def make_data(n_rows, seed):
    """Order the rows so that low ranks lack a class, a category, missing values and nonzero weights."""
    rng = np.random.default_rng(seed)
    position = np.arange(n_rows) / n_rows
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["nullable"] = np.where((position > 0.6) & (X["a"] > 0), np.nan, X["b"].round())
    X["color"] = np.where(position > 0.9, "orange", rng.choice(["red", "green"], n_rows))
    X["town"] = [f"t{code}" for code in rng.integers(90, size=n_rows)]
    signal = X["a"] * X["b"] + X["c"] + X["town"].str.endswith("3") + (X["color"] == "red")
    y = signal.to_numpy(float) + rng.normal(size=n_rows)
    return {
        "X": X,
        "real": y,
        "positive": np.exp(y / 2),
        "pair": np.column_stack([y, np.where(position < 0.5, np.nan, -y)]),
        "binary": (y > 0.5) & (position > 0.1),
        "classes": np.where((position > 0.8) & (y > 1), "rare", np.where(y > 0, "high", "low")),
        "labels": np.column_stack([y > 0, y > 1]),
        "grade": np.clip(y, 0, 3).round(),
        "survival": np.column_stack([np.exp(y / 2), rng.random(n_rows) < 0.7]),
        "sample_weight": rng.integers(4, size=n_rows) * (position > 0.003) * (1 + position),
        "offset": rng.normal(size=n_rows) / 5,
        "qid": np.array([f"q{query * 37 % 1000}" for query in np.arange(n_rows) // 13]),
        "groups": np.array([f"g{group}" for group in rng.integers(40, size=n_rows) + np.arange(n_rows) // 5]),
    }


TRAINING_DATA = make_data(1500, 0)
VALIDATION_DATA = make_data(700, 1)


def make_case(estimator_class, target, *argument_names, **params):
    estimator = estimator_class(**{"n_estimators": 6, **params})
    param_texts = [f"{name}={value}" for name, value in params.items()]
    case_id = "-".join([estimator_class.__name__, target, *argument_names, *param_texts])
    return pytest.param(estimator, target, argument_names, id=case_id)


CASES = [
    make_case(BoostRegressor, "real"),
    make_case(BoostRegressor, "real", "sample_weight", "offset", "eval_set", eval_metric=["mae", "rmse"]),
    make_case(
        BoostRegressor, "real", "eval_set", n_estimators=60, learning_rate=0.9, early_stopping_rounds=2
    ),
    make_case(BoostRegressor, "real", subsample=0.5, colsample_bynode=0.5, min_samples_leaf=9),
    make_case(BoostRegressor, "real", sampling="goss", grow_policy="depthwise", max_bin=600),
    make_case(BoostRegressor, "real", "eval_set", boosting="dart", drop_rate=0.5),
    make_case(BoostRegressor, "real", time_ordered=True, category_pairs=1, monotone_constraints={"c": 1}),
    make_case(BoostRegressor, "real", "eval_set", objective="quantile", quantile=[0.1, 0.5]),
    make_case(BoostRegressor, "real", "sample_weight", objective="quantile", quantile=0.3),
    make_case(BoostRegressor, "real", objective="absolute_error"),
    make_case(BoostRegressor, "real", "sample_weight", objective="huber"),
    make_case(BoostRegressor, "real", "eval_set", objective="normal"),
    make_case(BoostRegressor, "positive", "offset", "eval_set", objective="poisson"),
    make_case(BoostRegressor, "positive", "sample_weight", objective="gamma"),
    make_case(BoostRegressor, "pair", "eval_set", vector_leaves=True),
    make_case(BoostClassifier, "binary", "eval_set", eval_metric=["auc", "error"], sampling="mvs"),
    make_case(BoostClassifier, "binary", "offset", grow_policy="symmetric", leaf_steps=3),
    make_case(BoostClassifier, "classes", "sample_weight", "eval_set", class_weight="balanced"),
    make_case(BoostClassifier, "labels", "eval_set"),
    make_case(BoostRanker, "grade", "qid", "eval_set", subsample=0.6),
    make_case(BoostRanker, "grade", "qid", "sample_weight", objective="pairwise"),
    make_case(BoostSurvival, "survival", "eval_set", objective="aft", eval_metric="concordance"),
    make_case(boostcore.AdaBoostClassifier, "classes", "sample_weight"),
    make_case(boostcore.RandomForestClassifier, "classes", "sample_weight", max_depth=5),
    make_case(boostcore.RandomForestRegressor, "real", max_leaves=20),
]


AUTO_MODE_CASES = [
    (BoostRegressor(learning_rate=1, early_stopping_rounds=2, max_leaves=4), "real", ("sample_weight",)),
    (BoostClassifier(learning_rate=1, early_stopping_rounds=2, max_leaves=4), "classes", ("eval_set",)),
    (BoostRegressor(effort="low", learning_rate=1, early_stopping_rounds=2), "real", ("groups",)),
    (
        BoostClassifier(effort="low", learning_rate=1, early_stopping_rounds=2, time_ordered=True),
        "binary",
        ("groups", "sample_weight"),
    ),
    (BoostRanker(effort="low", learning_rate=1, early_stopping_rounds=2), "grade", ("qid",)),
]
RANKING_CASES = [
    *((*case.values, SHARDINGS) for case in CASES if isinstance(case.values[0], BoostRanker)),
    *((*case, AUTO_MODE_SHARDINGS) for case in AUTO_MODE_CASES if isinstance(case[0], BoostRanker)),
]


def select_datasets(target, argument_names):
    """Return the training arguments of `fit`, followed by those of the evaluation set if there is one."""
    sources = [TRAINING_DATA, VALIDATION_DATA] if "eval_set" in argument_names else [TRAINING_DATA]
    names = [name for name in argument_names if name != "eval_set"]
    return [{"X": data["X"], "y": data[target], **{name: data[name] for name in names}} for data in sources]


def make_large_dataset():
    """Return more rows than the binning samples contain, with one-hot columns and one rare value."""
    X = np.random.default_rng(0).normal(size=(80_000, 12)).astype(np.float32)
    X[:, 2:] = np.arange(10) == np.arange(80_000)[:, None] % 11
    X[-3, 4] = 7
    return {"X": X, "y": X[:, :5].sum(axis=1)}


def find_query_boundary(qid, row):
    """Return the first index at or after `row` that is not inside a query."""
    while 0 < row < len(qid) and qid[row] == qid[row - 1]:
        row += 1
    return row


def slice_shard(dataset, start, stop, collective):
    """Return the rows from `start` to `stop`, with both moved to a query boundary if there is a qid."""
    if "qid" in dataset:
        start = find_query_boundary(dataset["qid"], start)
        stop = find_query_boundary(dataset["qid"], stop)
    return FitInputs(**{name: values[start:stop] for name, values in dataset.items()})


@pytest.fixture
def load_dask_shard():
    """A replacement for `slice_shard` that passes the rows through the code of a Dask worker."""
    pytest.importorskip("distributed")
    from boostcore.dask.worker import concatenate_partitions

    def load_dask_shard(dataset, start, stop, collective):
        partitions = {name: [values[start:stop]] for name, values in dataset.items()}
        return concatenate_partitions(partitions, collective)

    return load_dask_shard


def fit_sharded(estimator, datasets, sharding, load_shard=slice_shard):
    """Return the serialized model of each worker. The workers alternate between 1 and 2 threads."""

    def fit_on_worker(collective):
        shards = []
        for dataset in datasets:
            n_rows = dataset["X"].shape[0]
            start = int(sharding[collective.rank] * n_rows)
            stop = int(sharding[collective.rank + 1] * n_rows)
            shards.append(load_shard(dataset, start, stop, collective))
        params = replace(clone(estimator).resolve_params(), n_jobs=1 + collective.rank % 2)
        return to_bytes(train(params, shards[0], shards[1:], collective))

    return run_workers(fit_on_worker, len(sharding) - 1)


def assert_sharding_invariant(estimator, datasets, shardings=SHARDINGS, load_shard=slice_shard):
    (expected,) = fit_sharded(estimator, datasets, (0, 1), load_shard)
    for sharding in shardings:
        is_equal = [actual == expected for actual in fit_sharded(estimator, datasets, sharding, load_shard)]
        assert is_equal == [True] * (len(sharding) - 1)


@pytest.mark.parametrize(("estimator", "target", "argument_names"), CASES)
def test_train_is_sharding_invariant(estimator, target, argument_names):
    assert_sharding_invariant(estimator, select_datasets(target, argument_names))


@pytest.mark.parametrize(("estimator", "target", "argument_names"), AUTO_MODE_CASES)
def test_train_is_sharding_invariant_in_auto_mode(estimator, target, argument_names):
    assert_sharding_invariant(estimator, select_datasets(target, argument_names), AUTO_MODE_SHARDINGS)


def test_train_is_sharding_invariant_on_sparse_input():
    X = sparse.random_array((3000, 40), density=0.04, format="csr", rng=0)
    assert_sharding_invariant(BoostRegressor(n_estimators=4), [{"X": X, "y": X[:, :9].sum(axis=1)}])


def test_train_is_sharding_invariant_beyond_sample_size():
    assert_sharding_invariant(BoostRegressor(n_estimators=3), [make_large_dataset()])


@pytest.mark.parametrize(("estimator", "target", "argument_names", "shardings"), RANKING_CASES)
def test_concatenate_partitions_merges_split_queries(
    load_dask_shard, estimator, target, argument_names, shardings
):
    assert_sharding_invariant(estimator, select_datasets(target, argument_names), shardings, load_dask_shard)


def test_concatenate_partitions_is_sharding_invariant_on_float_arrays(load_dask_shard):
    estimator = BoostRegressor(n_estimators=3)
    assert_sharding_invariant(estimator, [make_large_dataset()], load_shard=load_dask_shard)


def test_leafwise_growth_sends_few_messages_per_tree():
    def count_messages(n_estimators):
        def fit_on_worker(collective):
            rows = slice(collective.rank, None, 2)
            params = BoostRegressor(n_estimators=n_estimators, max_leaves=63).resolve_params()
            inputs = FitInputs(TRAINING_DATA["X"][["a", "b", "c"]][rows], TRAINING_DATA["real"][rows])
            train(params, inputs, collective=collective)
            return collective.n_messages

        return run_workers(fit_on_worker, 2)[0]

    assert 8 <= (count_messages(11) - count_messages(1)) / 10 <= 28


def test_train_uses_one_seed_on_all_workers_if_random_state_is_none():
    estimator = BoostRegressor(n_estimators=3, colsample_bynode=0.5, random_state=None)
    assert len(set(fit_sharded(estimator, select_datasets("real", ()), (0, 0.5, 1)))) == 1


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (
            BoostRanker(),
            {"y": TRAINING_DATA["grade"], "qid": TRAINING_DATA["groups"]},
            "rows on several workers",
        ),
        (BoostSurvival(), {"y": TRAINING_DATA["survival"]}, "'cox' cannot be distributed"),
        (BoostRegressor(boosting="ordered"), {"y": TRAINING_DATA["real"]}, "ordered"),
    ],
)
def test_train_rejects_configurations_that_cannot_be_distributed(estimator, arguments, message):
    dataset = {"X": TRAINING_DATA["X"], **arguments}
    with pytest.raises(ValueError, match=message):
        fit_sharded(estimator.set_params(n_estimators=2), [dataset], (0, 0.5, 1))

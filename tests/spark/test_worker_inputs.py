"""Tests of what a Spark task does with its Arrow batches. Workers are threads, and no JVM is started."""

import numpy as np
import pytest
from scipy import sparse

pytest.importorskip("pyspark")

import pyarrow
from reference.queue_collective import run_workers

from boostcore import BoostRegressor
from boostcore.spark.columns import ColumnRoles
from boostcore.spark.features import read_features
from boostcore.spark.worker import create_fit_inputs
from boostcore.training.train import train

VECTOR_TYPE = pyarrow.struct(
    {
        "type": pyarrow.int8(),
        "size": pyarrow.int32(),
        "indices": pyarrow.list_(pyarrow.int32()),
        "values": pyarrow.list_(pyarrow.float64()),
    }
)


def encode_vectors(matrix):
    """Store the rows as Spark does, every 20th as a dense vector and the others as sparse ones."""
    vectors = [
        {"type": 0, "size": len(row), "indices": np.flatnonzero(row), "values": row[row != 0]}
        if index % 20
        else {"type": 1, "values": row}
        for index, row in enumerate(matrix)
    ]
    return pyarrow.array(vectors, VECTOR_TYPE)


@pytest.mark.parametrize("size", [4, 300])
@pytest.mark.parametrize("has_scalar_column", [False, True])
def test_vector_elements_are_features_on_any_sharding(size, has_scalar_column, rng):
    matrix = sparse.random_array((400, size), density=2 / size, rng=rng).toarray()
    columns = {f"v[{index}]": values for index, values in enumerate(matrix.T)}
    scalars = {"town": rng.choice(["a", "b"], 400)} if has_scalar_column else {}
    y = matrix[:, ::2].sum(axis=1) + (scalars.get("town") == "a")
    table = pyarrow.table({"v": encode_vectors(matrix), **scalars, "y": y})
    roles = ColumnRoles(["v", *scalars], ["v"], {"y": "y"}, None)
    estimator = BoostRegressor(n_estimators=3, min_samples_leaf=1)
    batches = [[], [table[:7], table[7:250]], [table[250:]]]

    def fit_on_worker(collective):
        (inputs,) = create_fit_inputs(batches[collective.rank], roles, collective)
        return train(estimator.resolve_params(), inputs, (), collective)

    model = run_workers(fit_on_worker, 3)[0]
    expected = estimator.fit(columns | scalars, y).predict(columns | scalars)
    X = read_features(table.select(roles.features), ["v"])
    assert X.names == list(model.schema.names) == [*columns, *scalars]
    assert sparse.issparse(X.matrix) == (size == 300 and not has_scalar_column)
    assert expected.std() > 0
    np.testing.assert_array_equal(estimator.set_model(model).predict(X), expected)


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([{"type": 1, "values": [1.0]}, None], "'v' has 1 null"),
        ([{"type": 1, "values": [1.0]}, {"type": 1, "values": [1.0, 2.0]}], "one size; got 1 and 2"),
    ],
)
def test_invalid_vectors_are_rejected(vectors, message):
    with pytest.raises(ValueError, match=message):
        read_features(pyarrow.table({"v": pyarrow.array(vectors, VECTOR_TYPE)}), ["v"])


@pytest.mark.parametrize(
    ("flags", "message"), [([True, None], "got null"), ([False, False], "true for no row")]
)
def test_invalid_validation_flags_are_rejected(flags, message):
    table = pyarrow.table({"a": [1, 2], "y": [1, 2], "flag": flags})
    roles = ColumnRoles(["a"], [], {"y": "y"}, "flag")
    with pytest.raises(ValueError, match=message):
        run_workers(lambda collective: create_fit_inputs([table], roles, collective), 1)


@pytest.mark.parametrize(
    ("session_zone", "expected"),
    [
        ("GMT+8", "+08:00"),
        ("UTC-03:30", "-03:30"),
        ("+0100", "+01:00"),
        ("Z", None),
        ("Etc/GMT+1", "Etc/GMT+1"),
    ],
)
def test_java_time_zones_are_normalized(session_zone, expected):
    hours = np.arange(100)
    table = pyarrow.table(
        {"time": pyarrow.array(hours * 3600 * 10**6, pyarrow.timestamp("us", session_zone))}
    )
    model = BoostRegressor(n_estimators=1).fit(read_features(table, []), hours % 24).model_
    assert model.schema.columns[0].time_zone == expected

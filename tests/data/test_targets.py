import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference.barrier_collective import run_on_row_shards
from reference.containers import MEMORY_LAYOUTS

from boostcore.data.ingest.class_targets import encode_classes, get_class_codes
from boostcore.data.ingest.group_labels import read_groups
from boostcore.data.ingest.survival_targets import read_survival
from boostcore.data.ingest.targets import read_numbers, read_weights

COLUMN_CONTAINERS = [
    list,
    tuple,
    np.array,
    pd.Series,
    pd.Index,
    pd.array,
    pd.Categorical,
    pl.Series,
    pa.array,
    lambda values: np.array(values, object),
    lambda values: np.array(values)[:, None],
    lambda values: pd.DataFrame({"y": values}),
    lambda values: pl.DataFrame({"y": values}),
    lambda values: pa.table({"y": values}),
]


@pytest.mark.parametrize("container", COLUMN_CONTAINERS)
@pytest.mark.parametrize("labels", [["a", "b", "c"], [-7, 3, 2**60], [1, 5, 9], [False, True], [0.0, 2.0]])
def test_encode_classes_preserves_labels_and_their_types(container, labels):
    expected = [1, 0, len(labels) - 1, 1]
    y = [labels[code] for code in expected]
    classes, codes = encode_classes(container(y))
    assert [(type(label), label) for label in classes.tolist()] == [(type(label), label) for label in labels]
    assert codes.dtype == np.float32 and codes.tolist() == expected
    assert get_class_codes(container(y[:1]), classes).tolist() == [1]
    assert read_groups(container(y), 4).tolist() == expected


@pytest.mark.parametrize(
    "container",
    [
        *COLUMN_CONTAINERS,
        *(lambda y, layout=layout: layout(np.array(y)) for layout in MEMORY_LAYOUTS.values()),
    ],
)
def test_read_numbers_accepts_all_containers(container):
    y = [1.5, -2.0, 0.25]
    numbers = read_numbers(container(y), "y", 3)
    assert numbers.tolist() == y and numbers.dtype == np.float64 and numbers.flags.c_contiguous


def test_read_numbers_preserves_shape_and_does_not_copy(rng):
    y = rng.normal(size=4)
    table = np.array([[1, np.nan], [3, 4]])
    assert np.shares_memory(read_numbers(y), y) and read_numbers(y, ndim=2).shape == (4, 1)
    for container in (np.asfortranarray, pd.DataFrame, np.ndarray.tolist, np.ma.masked_invalid):
        assert_array_equal(read_numbers(container(table), allow_missing=True, ndim=None), table)


def test_zero_weight_rows_are_not_validated():
    rows = np.array([0, 2])
    assert encode_classes(["a", None, "b", "c"], rows)[0].tolist() == ["a", "b"]
    assert read_numbers([1, "?", 3], rows=rows).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("read_input", "message"),
    [
        (lambda: read_numbers([1, np.nan]), r"y contains NaN.*row 1"),
        (lambda: read_numbers(pd.array([1, None])), "y contains NaN"),
        (lambda: read_numbers([np.inf], allow_missing=True), "infinity"),
        (lambda: read_numbers(["1"], "offset"), "offset must contain numbers"),
        (lambda: read_numbers(pd.date_range("2020", periods=2)), "must contain numbers"),
        (lambda: read_numbers([1j]), "Complex data"),
        (lambda: read_numbers([1], "y", 2), "X has 2 rows and y has 1"),
        (lambda: read_numbers(np.ones((2, 2))), "1d array"),
        (lambda: read_numbers(None), "requires y to be passed"),
        (lambda: read_numbers("price"), "one entry for each row"),
        (lambda: encode_classes([0.5, 1]), r"Unknown label type: continuous.*regressor"),
        (lambda: encode_classes(np.arange(500) % 450), r"450 classes in 500 rows.*regressor"),
        (lambda: encode_classes(np.arange(60_000) // 3), "limit is 10,000"),
        (lambda: encode_classes([1, "a"]), "mixes"),
        (lambda: encode_classes([1, np.inf]), "infinity"),
        (lambda: encode_classes([1, np.nan]), "NaN"),
        (lambda: encode_classes(pd.Categorical(["a", None])), "missing label"),
        (lambda: get_class_codes(["a", "z"], np.array(["a", "b"])), "'z'"),
        (lambda: read_groups([1, None], 2), "qid contains NaN"),
        (lambda: read_weights([1, -1], 2), "Negative"),
        (lambda: read_weights([1, np.nan], 2), "sample_weight contains NaN"),
        (lambda: read_weights([0, 0], 2), r"weight.*zero"),
        (lambda: read_survival([[1, 2], [3, 1], [4, 0]]), "event"),
        (lambda: read_survival(([-1], [1])), "negative"),
        (lambda: read_survival([1, 2, 3]), "two columns"),
    ],
)
def test_target_readers_reject_invalid_input(read_input, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_input()


@pytest.mark.parametrize("scale", [1e-300, 1e-8, 1, 1e8, 5e307])
def test_read_weights_is_scale_invariant(scale):
    weight, rows = read_weights(np.array([1, 0, 3, 2]) * scale, 4)
    assert_allclose(weight, [0.5, 1.5, 1], rtol=1e-15)
    assert rows.tolist() == [0, 2, 3]
    assert read_weights([scale] * 3, 3) == (None, None)


def test_workers_without_some_classes_or_rows_get_same_encoding(rng):
    y = np.repeat(["x", "yy", "z"], 10)
    weight = rng.random(30) * (np.arange(30) > 4)

    def run_worker(rows, collective):
        nonzero_weights, nonzero_weight_rows = read_weights(weight[rows], len(y[rows]), collective)
        return nonzero_weights, *encode_classes(y[rows], nonzero_weight_rows, collective)

    weights, classes, codes = zip(*run_on_row_shards(run_worker, [0, 0, 3, 12, 30]), strict=True)
    assert_array_equal(np.concatenate(weights), read_weights(weight, 30)[0])
    assert all(worker_classes.tolist() == ["x", "yy", "z"] for worker_classes in classes)
    assert_array_equal(classes[0][np.concatenate(codes).astype(int)], y[5:])


def test_read_survival_accepts_all_containers():
    time, event = [5.0, 1.0, 0.0], [True, False, True]
    for y in (
        (time, event),
        [np.array(time), pd.Series(event)],
        np.column_stack([time, event]),
        list(zip(time, event, strict=True)),
        np.rec.fromarrays([event, time], names="status,days"),
        pd.DataFrame({"event": [1, 0, 1], "time": time}),
        pl.DataFrame({"days": time, "died": event}),
    ):
        assert [array.tolist() for array in read_survival(y, 3)] == [time, event]

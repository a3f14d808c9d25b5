import pickle
import weakref

import numpy as np
import pytest
from scipy import sparse

from boostcore import BoostClassifier, BoostRanker, BoostRegressor, BoostSurvival, Dataset
from boostcore.data.ingest import streamed_table

pd = pytest.importorskip("pandas")


def make_frame(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "count": rng.poisson(3, n_rows),
            "color": rng.choice(["red", "green", None], n_rows),
            "town": [f"t{code}" for code in rng.integers(400, size=n_rows)],
            "day": np.datetime64("2020-01-01") + rng.integers(900, size=n_rows).astype("m8[D]"),
            "flag": np.arange(n_rows) == n_rows - 7,
        }
    )
    frame.loc[n_rows - 40 :, "color"] = "late"
    signal = (
        frame["size"].fillna(1) + (frame["color"] == "red") + frame["town"].str.endswith("3") + frame["flag"]
    )
    return frame, signal.to_numpy(float) + rng.normal(size=n_rows)


class PassCountingSource:
    """Yields the row ranges of `table` between consecutive `bounds`, and counts the passes."""

    def __init__(self, table, bounds):
        self.table = table
        self.bounds = bounds
        self.n_passes = 0

    def __iter__(self):
        self.n_passes += 1
        return (self.table[start:stop] for start, stop in zip(self.bounds, self.bounds[1:], strict=False))


@pytest.mark.parametrize("is_memory_mapped", [False, True])
def test_from_batches_matches_in_memory_dataset_in_three_passes(is_memory_mapped, tmp_path):
    frame, y = make_frame(90_000)
    source = PassCountingSource(frame.assign(y=y), [0, 0, 1, 30_000, 30_000, 89_000, 90_000])
    dataset = Dataset.from_batches(
        source, target="y", path=tmp_path / "bins" if is_memory_mapped else None, n_jobs=3
    )
    np.testing.assert_array_equal(dataset.binned.column_major_bins, Dataset(frame).binned.column_major_bins)
    assert source.n_passes == 3
    streamed_model = BoostRegressor(n_estimators=5).fit(dataset, dataset.y)
    assert source.n_passes == 4  # one more, for the calendar features
    expected = BoostRegressor(n_estimators=5).fit(frame, y).predict(frame)
    np.testing.assert_array_equal(streamed_model.predict(frame), expected)
    np.testing.assert_array_equal(streamed_model.predict(dataset), expected)
    assert (dataset[:10].binned.column_major_bins.base.base.__class__ is memoryview) == is_memory_mapped
    assert not list(tmp_path.glob("bins/*"))


def test_from_batches_matches_in_memory_fit_in_auto_mode():
    frame, y = make_frame(600)
    labels = np.where(y > 0.5, "yes", "no")
    dataset = Dataset.from_batches(PassCountingSource(frame.assign(y=labels), [0, 100, 600]), target="y")
    streamed_model = BoostClassifier().fit(dataset, dataset.y)
    in_memory_model = BoostClassifier().fit(frame, labels)
    np.testing.assert_array_equal(streamed_model.predict_proba(frame), in_memory_model.predict_proba(frame))


def test_metadata_columns_propagate_to_fit_and_row_subsets():
    frame, y = make_frame(2000)
    rows = np.arange(2000)
    metadata = {"sample_weight": np.where(rows < 60, 0, rows % 3), "offset": rows % 5 / 9, "qid": rows // 20}
    relevance = np.clip(y, 0, 3).round()
    source = PassCountingSource(frame.assign(y=relevance, **metadata), [0, 50, 777, 2000])
    dataset = Dataset.from_batches(source, target="y", **{name: name for name in metadata})
    nonzero_weight_rows = metadata["sample_weight"] > 0
    np.testing.assert_array_equal(dataset[5:9].qid, metadata["qid"][nonzero_weight_rows][5:9])
    streamed_model = BoostRanker(n_estimators=5).fit(dataset, dataset.y, eval_set=[(dataset, dataset.y)])
    in_memory_model = BoostRanker(n_estimators=5).fit(
        frame, relevance, **metadata, eval_set=[(frame, relevance, metadata)]
    )
    np.testing.assert_array_equal(
        streamed_model.predict(frame, offset=y), in_memory_model.predict(frame, offset=y)
    )
    np.testing.assert_equal(streamed_model.evals_result_, in_memory_model.evals_result_)


@pytest.mark.parametrize("estimator_class", [BoostSurvival, BoostRegressor, BoostClassifier])
def test_from_batches_supports_multi_column_target(estimator_class):
    frame, y = make_frame(1000)
    targets = pd.DataFrame(
        {"event": y > -0.5, "time": y > 1 if estimator_class is BoostClassifier else np.exp(y)}
    )
    dataset = Dataset.from_batches(
        PassCountingSource(frame.join(targets), [0, 300, 1000]), target=["event", "time"]
    )
    streamed_model = estimator_class(n_estimators=4).fit(dataset, dataset.y)
    in_memory_model = estimator_class(n_estimators=4).fit(frame, targets)
    np.testing.assert_array_equal(streamed_model.predict(frame), in_memory_model.predict(frame))


def test_from_batches_supports_sparse_batches_with_target_index():
    X = sparse.random_array((70_000, 30), density=0.05, format="csr", rng=0)
    y = X[:, :5].sum(axis=1)
    X_with_target = sparse.hstack([X, y[:, None]], format="csr")
    dataset = Dataset.from_batches(PassCountingSource(X_with_target, [0, 9, 40_000, 70_000]), target=-1)
    streamed_model = BoostRegressor(n_estimators=3).fit(dataset, dataset.y)
    np.testing.assert_array_equal(
        streamed_model.predict(X), BoostRegressor(n_estimators=3).fit(X, y).predict(X)
    )


def test_streamed_table_reads_arbitrary_rows_when_source_reuses_buffer(monkeypatch):
    monkeypatch.setattr(streamed_table, "MAX_WINDOW_ELEMENTS", 20_000)
    X = np.random.default_rng(0).normal(size=(100_000, 3))
    buffer = np.empty((5000, 3))

    def source():
        for batch in np.split(X, 20):
            buffer[:] = batch
            yield buffer

    dataset = Dataset.from_batches(source)
    np.testing.assert_array_equal(dataset.binned.column_major_bins, Dataset(X).binned.column_major_bins)
    for rows in (slice(4990, 12_000), np.array([99_999, 3, 3, 70_001]), slice(0, 0), slice(None, None, 7)):
        np.testing.assert_array_equal(dataset.read(rows, slice(1, 3)), X[rows, 1:])


def test_from_batches_releases_batches():
    batch_references = []

    def source():
        for seed in range(6):
            batch = np.random.default_rng(seed).normal(size=(500, 3))
            batch_references.append(weakref.ref(batch))
            assert sum(reference() is not None for reference in batch_references) <= 2
            yield batch

    assert len(Dataset.from_batches(source)) == 3000
    assert all(reference() is None for reference in batch_references)


def test_streamed_dataset_is_readable_after_pickling():
    X = np.random.default_rng(0).normal(size=(80_000, 2))
    dataset = pickle.loads(pickle.dumps(Dataset.from_batches(np.split(X, 4))))
    np.testing.assert_array_equal(dataset.read(slice(None)), X)


STREAM_CHANGES = {
    "shorter": lambda batches: batches[:-1],
    "longer": lambda batches: batches + batches[:1],
    "reordered": lambda batches: batches[::-1],
    "number": lambda batches: [batches[0], batches[1].assign(count=0)],
    "label": lambda batches: [batches[0], batches[1].replace({"red": "blue"})],
}


@pytest.mark.parametrize("change", STREAM_CHANGES)
@pytest.mark.parametrize("n_unchanged_passes", [1, 2])
def test_from_batches_rejects_source_that_changes_between_passes(change, n_unchanged_passes):
    frame, _ = make_frame(100)
    frame = pd.concat([frame] * (1 if n_unchanged_passes == 1 else 900)).drop(columns="town")
    batches = [frame[:50], frame[50:]]
    pass_indices = iter(range(9))
    with pytest.raises(ValueError, match="changed between passes"):
        Dataset.from_batches(
            lambda: batches if next(pass_indices) < n_unchanged_passes else STREAM_CHANGES[change](batches)
        )


def test_from_batches_rejects_invalid_arguments(tmp_path):
    frame, _ = make_frame(100)
    (tmp_path / "data").write_text("existing content")
    for source, options, error, message in [
        (iter([frame]), {}, TypeError, "only once"),
        (frame, {}, TypeError, "list of tables"),
        ([], {}, ValueError, "0 sample"),
        ([frame], {"target": "price"}, ValueError, "target has 'price'"),
        ([frame], {"path": tmp_path / "data"}, ValueError, "must be a directory"),
        ([frame, frame.drop(columns="day")], {}, ValueError, "differ in their columns"),
        ([np.eye(3), sparse.eye_array(3)], {}, ValueError, "all sparse or all dense"),
    ]:
        with pytest.raises(error, match=message):
            Dataset.from_batches(source, **options)

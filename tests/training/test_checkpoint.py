import copy
import errno
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone

from boostcore import BoostClassifier, BoostRegressor
from boostcore.formats.model_file import to_bytes
from boostcore.training import checkpoint_storage

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=(1500, 4)), RNG.integers(300, size=1500)])
y = X[:, 0] * X[:, 1] + X[:, 4] % 2 + RNG.normal(size=1500)
DAMAGED_FILE_MESSAGE = "not a checkpoint, or is damaged"


class SimulatedCrashError(Exception):
    pass


def make_crash_callback(crash_round, error_type=SimulatedCrashError):
    def raise_at_round(progress):
        if progress.round == crash_round:
            raise error_type

    return raise_at_round


def serialize_model(estimator):
    """Return the bytes of the model file, without the parameters, which include `checkpoint`."""
    return to_bytes(replace(estimator.model_, parameters={}))


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (BoostRegressor(subsample=0.5, colsample_bynode=0.5, categorical_features=[4]), y),
        (BoostRegressor(objective="quantile", quantile=[0.2, 0.8], grow_policy="symmetric"), y),
        (BoostClassifier(sampling="goss", eval_metric=["auc", "logloss"]), y > 0),
        (BoostClassifier(vector_leaves=True), np.digitize(y, [0, 1])),
        (BoostRegressor(boosting="dart", drop_rate=0.5), y),
        (BoostClassifier(boosting="dart", drop_rate=0.5), np.digitize(y, [0, 1])),
        (BoostRegressor(boosting="ordered"), y),
        (BoostClassifier(boosting="ordered"), np.digitize(y, [0, 1])),
    ],
)
def test_resume_before_and_after_best_round_gives_same_model(estimator, target, tmp_path):
    def fit_model(**params):
        model = clone(estimator).set_params(
            n_estimators=200, learning_rate=0.5, early_stopping_rounds=4, **params
        )
        return model.fit(X[:1000], target[:1000], eval_set=[(X[1000:], target[1000:])])

    expected = fit_model()
    best_round = expected.best_iteration_
    checkpoint_params = {"checkpoint": tmp_path / "state", "checkpoint_interval": 0}
    for crash_round in (0, 1, best_round + 3):
        with pytest.raises(SimulatedCrashError):
            fit_model(**checkpoint_params, callbacks=[make_crash_callback(crash_round)])

    reports = []
    resumed = fit_model(**checkpoint_params, callbacks=[reports.append], n_jobs=3)
    assert serialize_model(resumed) == serialize_model(expected)
    assert [progress.round for progress in reports] == [best_round + 3, best_round + 4]

    # The checkpoint is now complete, so no round is trained and the callback is never called.
    restored = fit_model(**checkpoint_params, callbacks=[make_crash_callback(best_round + 4)])
    assert serialize_model(restored) == serialize_model(expected)


@pytest.mark.parametrize("boosting", ["plain", "dart"])
def test_auto_fit_resumes_to_same_model_from_each_stage(boosting, tmp_path):
    def fit_model(**params):
        model = BoostRegressor(boosting=boosting, learning_rate=0.5, early_stopping_rounds=3, **params)
        return model.fit(X[:500], y[:500])

    reports = []
    expected = fit_model(callbacks=[reports.append])
    n_rounds = len(reports)
    for crash_round in (2, n_rounds // 2, n_rounds - 2):
        checkpoint_params = {"checkpoint": tmp_path / f"state_{crash_round}", "checkpoint_interval": 0}
        with pytest.raises(SimulatedCrashError):
            fit_model(**checkpoint_params, callbacks=[make_crash_callback(crash_round)])
        reports.clear()
        resumed = fit_model(**checkpoint_params, callbacks=[reports.append])
        assert serialize_model(resumed) == serialize_model(expected)
        assert len(reports) == n_rounds - crash_round


def test_killed_process_resumes(tmp_path):
    np.savez(tmp_path / "rows.npz", X=X, y=y)
    script = """
import os, sys, numpy, boostcore
exit_at_round_6 = lambda progress: progress.round == 6 and os._exit(9)
checkpoint_params = {"checkpoint": sys.argv[1], "checkpoint_interval": 0}
model = boostcore.BoostRegressor(n_estimators=9, callbacks=[exit_at_round_6], **checkpoint_params)
model.fit(**numpy.load(sys.argv[2]))
"""
    command = [sys.executable, "-c", script, tmp_path / "state", tmp_path / "rows.npz"]
    assert subprocess.run(command, check=False).returncode == 9
    resumed = BoostRegressor(
        n_estimators=9, checkpoint=tmp_path / "state", callbacks=[make_crash_callback(5)]
    )
    assert serialize_model(resumed.fit(X, y)) == serialize_model(BoostRegressor(n_estimators=9).fit(X, y))


def test_keyboard_interrupt_saves_before_interval_elapses(tmp_path):
    model = BoostRegressor(n_estimators=9, checkpoint=tmp_path / "state", checkpoint_interval=1e9)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[make_crash_callback(6, KeyboardInterrupt)]).fit(X, y)
    reports = []
    model.set_params(callbacks=[reports.append]).fit(X, y)
    assert [progress.round for progress in reports] == [7, 8]
    assert serialize_model(model) == serialize_model(BoostRegressor(n_estimators=9).fit(X, y))


def test_failed_update_warns_and_training_continues(tmp_path, monkeypatch):
    def raise_disk_full(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill_disk(progress):
        monkeypatch.setattr(checkpoint_storage, "replace_atomically", raise_disk_full)

    model = BoostRegressor(n_estimators=3, checkpoint=tmp_path / "state", callbacks=[fill_disk])
    with pytest.warns(UserWarning, match="could not be updated.*No space"):
        model.fit(X, y)
    assert serialize_model(model) == serialize_model(BoostRegressor(n_estimators=3).fit(X, y))


@pytest.mark.parametrize(("boosting", "n_initial_rows"), [("plain", 500), ("dart", 1500), ("ordered", 1500)])
def test_checkpoint_of_warm_start_extends_to_more_rounds(boosting, n_initial_rows, tmp_path):
    initial = BoostRegressor(n_estimators=3, boosting=boosting, warm_start=True)
    initial.fit(X[:n_initial_rows], y[:n_initial_rows])

    def continue_fit(**params):
        return copy.copy(initial).set_params(**params).fit(X, y)

    path = str(tmp_path / "state")
    continue_fit(n_estimators=5, checkpoint=path)
    resumed = continue_fit(n_estimators=8, checkpoint=path, callbacks=[make_crash_callback(4)])
    assert serialize_model(resumed) == serialize_model(continue_fit(n_estimators=8))


@pytest.mark.parametrize(
    ("params", "fit_arguments", "message"),
    [
        ({}, {"X": X[::-1]}, "differs in the data"),
        ({}, {"X": X * 2}, "differs in the data"),
        ({}, {"y": y + 1}, "differs in the data"),
        ({}, {"sample_weight": 1 + (y > 0)}, "differs in the data"),
        ({}, {"eval_set": [(X, y)]}, "differs in eval_set"),
        ({"learning_rate": 0.2}, {}, "differs in learning_rate"),
        ({"objective": "huber"}, {}, "objective"),
        ({"monotone_constraints": {0: 1}}, {}, "differs in monotone_constraints"),
        ({"n_estimators": 2}, {}, "more than n_estimators"),
        ({"n_estimators": "auto"}, {}, "differs in .*n_estimators"),
        ({"random_state": None}, {}, "random_state"),
        ({"boosting": "dart"}, {}, "differs in boosting"),
        ({"boosting": "ordered"}, {}, "differs in boosting"),
    ],
)
def test_different_fit_is_rejected_and_preserves_file(params, fit_arguments, message, tmp_path):
    path = tmp_path / "state"
    model = BoostRegressor(n_estimators=3, checkpoint=path).fit(X, y)
    original_content = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(**{"X": X, "y": y, **fit_arguments})
    assert path.read_bytes() == original_content


@pytest.mark.parametrize(
    "corrupt",
    [lambda _: b"a,b\n1,2\n", lambda data: data[:-99], lambda data: data[:5000] + b"\x55\xaa" + data[5002:]],
    ids=["csv file", "truncated", "modified bytes"],
)
def test_corrupted_file_is_rejected(corrupt, tmp_path):
    path = tmp_path / "state.npz"
    model = BoostRegressor(n_estimators=3, checkpoint=path).fit(X, y)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ValueError, match=DAMAGED_FILE_MESSAGE):
        model.fit(X, y)


def test_flipped_bit_in_archive_directory_is_rejected_or_has_no_effect(tmp_path):
    path = tmp_path / "state.npz"
    model = BoostRegressor(n_estimators=2, max_leaves=2, checkpoint=path)
    expected = model.fit(X[:50], y[:50]).predict(X)
    content = path.read_bytes()
    for index in range(len(content) - 100, len(content)):
        path.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        with suppress(ValueError):
            np.testing.assert_array_equal(model.fit(X[:50], y[:50]).predict(X), expected)


@pytest.mark.parametrize("field", ["bin", "left", "feature", "output"])
def test_out_of_range_tree_field_is_rejected(field, tmp_path):
    path = tmp_path / "state.npz"
    model = BoostRegressor(n_estimators=3, checkpoint=path).fit(X, y)
    with np.load(path) as archive:
        arrays = dict(archive)
    values = arrays["tree_outputs"] if field == "output" else arrays["nodes"][field]
    values[0] = 300
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match=DAMAGED_FILE_MESSAGE):
        model.fit(X, y)


@pytest.mark.parametrize("boosting", ["dart", "ordered"])
def test_scheme_state_of_wrong_shape_is_rejected(boosting, tmp_path):
    path = tmp_path / "state.npz"
    model = BoostRegressor(n_estimators=3, boosting=boosting, checkpoint=path).fit(X, y)
    with np.load(path) as archive:
        arrays = dict(archive)
    arrays["arr_0"] = arrays["arr_0"][:, :1]  # would broadcast without an error
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match=DAMAGED_FILE_MESSAGE):
        model.fit(X, y)


def test_invalid_path_fails_before_training(tmp_path):
    path = tmp_path / "missing_directory" / "state"
    with pytest.raises(FileNotFoundError):
        BoostRegressor(n_estimators=3, checkpoint=path, callbacks=[make_crash_callback(0)]).fit(X, y)

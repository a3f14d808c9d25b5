"""Tests of the driver and the workers, in which real worker processes are killed or stopped."""

import os
import signal

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

if os.name == "nt":
    pytest.skip("requires POSIX signals", allow_module_level=True)

from reference.process_cluster import Fault, ProcessCluster, stop_after_round_ten

from boostcore import AdaBoostClassifier, BoostClassifier, BoostRegressor, RandomForestClassifier
from boostcore.cluster import worker
from boostcore.formats.model_file import to_bytes

pytestmark = pytest.mark.filterwarnings("ignore:.*Resuming the fit")

rng = np.random.default_rng(0)
X = rng.normal(size=(1200, 5))
y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=1200)
REGRESSION = {"X": X, "y": y}
CLASSIFICATION = {"X": X, "y": np.digitize(y, [-1, 1])}
VALIDATION = {"X": X[:301] + 0.1, "y": y[:301]}
N_ROUNDS = 24


def fit_locally(estimator, datasets):
    eval_set = (
        {"eval_set": [(dataset["X"], dataset["y"]) for dataset in datasets[1:]]} if datasets[1:] else {}
    )
    return to_bytes(clone(estimator).fit(**datasets[0], **eval_set).model_)


@pytest.mark.parametrize(
    ("estimator", "datasets"),
    [
        (
            BoostRegressor(n_estimators=N_ROUNDS, subsample=0.7, early_stopping_rounds=20),
            [REGRESSION, VALIDATION],
        ),
        (BoostRegressor(n_estimators=N_ROUNDS, boosting="dart", drop_rate=0.5), [REGRESSION, VALIDATION]),
        (BoostRegressor(n_estimators=N_ROUNDS, objective="normal"), [REGRESSION]),
        (BoostClassifier(n_estimators=N_ROUNDS), [{**CLASSIFICATION, "X": sparse.csr_array(X * (X > 1.5))}]),
        (AdaBoostClassifier(n_estimators=N_ROUNDS), [CLASSIFICATION]),
        (AdaBoostClassifier(n_estimators=N_ROUNDS), [{"X": X, "y": y > 0}]),
        (RandomForestClassifier(n_estimators=N_ROUNDS, max_depth=4), [CLASSIFICATION]),
        (
            BoostRegressor(learning_rate=0.5, max_leaves=4, effort="low"),
            [{**REGRESSION, "groups": np.arange(1200) % 70}],
        ),
        (
            BoostRegressor(learning_rate=1, boosting="dart", early_stopping_rounds=3, effort="low"),
            [REGRESSION],
        ),
    ],
)
def test_fit_resumes_to_same_model_after_two_kills(estimator, datasets, request):
    rng = np.random.default_rng(request.node.callspec.indices["estimator"])
    faults = [Fault(rng.integers(world_size), rng.integers(4, 10)) for world_size in (3, 2)]
    uninterrupted, cluster = ProcessCluster(datasets, n_workers=1), ProcessCluster(datasets, faults=faults)
    uninterrupted.fit_model(estimator)
    assert to_bytes(cluster.fit_model(estimator)) == fit_locally(estimator, datasets)
    assert len(cluster.round_counts) == 3
    assert (
        sum(cluster.round_counts) <= uninterrupted.round_counts[0] + 2 * 2
    )  # each kill loses at most 2 rounds


def test_fit_survives_kill_while_resuming():
    estimator = BoostRegressor(n_estimators=8)
    cluster = ProcessCluster([REGRESSION], faults=[Fault(0, 5), Fault(1, 0)])
    with pytest.warns(RuntimeWarning, match=r"Worker 1 died .* \(retry 2 of 3\)"):
        assert to_bytes(cluster.fit_model(estimator)) == fit_locally(estimator, [REGRESSION])
    assert cluster.round_counts == [5, 0, 4]


def test_callback_stops_resumed_default_fit_at_same_round():
    estimator = BoostRegressor(effort="low", callbacks=[stop_after_round_ten])
    cluster = ProcessCluster([REGRESSION], n_workers=2, faults=[Fault(0, 7)])
    assert to_bytes(cluster.fit_model(estimator)) == fit_locally(estimator, [REGRESSION])
    assert cluster.round_counts == [7, 5]


def test_retry_keeps_seed_if_random_state_is_none():
    estimator = BoostRegressor(n_estimators=6, subsample=0.5, random_state=None)
    cluster = ProcessCluster([REGRESSION], n_workers=2, faults=[Fault(0, 4)])
    model = cluster.fit_model(estimator)
    expected = clone(estimator).set_params(random_state=model.resolved_params["random_state"]).fit(X, y)
    np.testing.assert_array_equal(estimator.set_model(model).predict(X), expected.predict(X))
    assert cluster.round_counts == [4, 3]


def test_retries_are_bounded():
    cluster = ProcessCluster([REGRESSION], faults=[Fault(0, 1)] * 5)
    with pytest.raises(RuntimeError, match=r"failed after max_retries=1 retries. Worker 0 died"):
        cluster.fit_model(BoostRegressor(n_estimators=4), max_retries=1)
    assert len(cluster.round_counts) == 2


@pytest.mark.parametrize(("n_workers", "fault"), [(2, Fault(1, 2, signal.SIGSTOP)), (1, Fault(0, 2, None))])
def test_fit_resumes_after_worker_stalls(n_workers, fault):
    estimator = BoostRegressor(n_estimators=4)
    cluster = ProcessCluster([REGRESSION], n_workers, [fault])
    with pytest.warns(RuntimeWarning, match=f"no progress for timeout=3 s. Stalled workers: {fault.rank}. "):
        assert to_bytes(cluster.fit_model(estimator, timeout=3)) == fit_locally(estimator, [REGRESSION])


def test_worker_exception_is_raised_without_retry():
    cluster = ProcessCluster([{"X": X, "y": np.append(y[1:], np.nan)}])
    with pytest.raises(ValueError, match=r"(?s)y contains NaN.*Raised on worker 2"):
        cluster.fit_model(BoostRegressor(n_estimators=4))
    assert len(cluster.round_counts) == 1


def test_worker_warning_is_shown_on_driver():
    estimator = BoostRegressor(n_estimators=2, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="adds no trees"):
        ProcessCluster([REGRESSION], n_workers=2).fit_model(estimator)


class ReorderingCluster(ProcessCluster):
    """Has the rows in reverse order from the second attempt on."""

    def launch_workers(self, config, stalled_workers):
        if self.round_counts:
            self.datasets = [{"X": X[::-1], "y": y[::-1]}]
        return super().launch_workers(config, stalled_workers)


def test_state_of_other_rows_is_never_resumed():
    estimator = BoostRegressor(n_estimators=6, subsample=0.5)
    cluster = ReorderingCluster([REGRESSION], 2, [Fault(1, 4)])
    with pytest.warns(RuntimeWarning, match="restarts from the first round"):
        assert to_bytes(cluster.fit_model(estimator)) == fit_locally(estimator, cluster.datasets)
    with pytest.raises(RuntimeError, match="may no longer be aligned"):
        ReorderingCluster([REGRESSION], 2, [Fault(1, 4)]).fit_model(estimator, allows_restart=False)


@pytest.mark.parametrize("boosting", ["plain", "dart"])
def test_checkpoint_moves_between_one_process_and_clusters(boosting, tmp_path):
    estimator = BoostRegressor(n_estimators=4, boosting=boosting, checkpoint=tmp_path / "state").fit(X, y)
    estimator.set_params(n_estimators=12)
    failing, resumed = ProcessCluster([REGRESSION], 3, [Fault(0, 4)]), ProcessCluster([REGRESSION], 2)
    with pytest.raises(RuntimeError, match="max_retries=0"):
        failing.fit_model(estimator, max_retries=0)
    assert to_bytes(resumed.fit_model(estimator)) == fit_locally(
        clone(estimator).set_params(checkpoint=None), [REGRESSION]
    )
    assert resumed.round_counts == [5]
    with pytest.raises(ValueError, match="differs in the data"):
        ProcessCluster([{"X": X[::-1], "y": y}], 2).fit_model(estimator)


def test_unwritable_checkpoint_fails_at_first_state(tmp_path):
    estimator = BoostRegressor(n_estimators=10**8, checkpoint=tmp_path / "missing_directory" / "state")
    with pytest.raises(FileNotFoundError):
        ProcessCluster([REGRESSION], 1).fit_model(estimator)


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 4), (-1, 4), (-2, 3), (6, 6)])
def test_n_jobs_follows_worker_thread_count_despite_omp_num_threads(n_jobs, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as Dask does
    monkeypatch.setattr(worker, "get_available_cpus", lambda: 16)
    assert worker.resolve_worker_thread_count(n_jobs, 4) == expected

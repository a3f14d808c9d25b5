"""Each stage of training and prediction in isolation."""

from functools import cache

import numpy as np

from boostcore import BoostRegressor, Dataset
from boostcore.data.target import Target
from boostcore.inference.bitvector_engine import BitvectorEngine
from boostcore.inference.engine import ForestAnalysis
from boostcore.inference.quantized_traversal_engine import QuantizedTraversalEngine
from boostcore.inference.traversal_engine import TraversalEngine
from boostcore.objectives.registry import make_loss
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.row_sampler import GradientSample
from boostcore.training.settings import TrainingSettings
from boostcore.training.tree_learner import TreeLearner

from .datasets import DatasetSpec, create_query_ids, generate_dataset
from .timing import N_THREADS, _TimeAndMemoryBenchmark

TALL_SPEC = DatasetSpec(200_000, 28)


@cache
def create_learner_and_sample(spec, max_leaves):
    """Return a tree learner, and the squared-error gradients at scores of zero."""
    data = generate_dataset(spec)
    thread_pool = get_thread_pool(N_THREADS)
    loss = make_loss("squared_error", Target(y=data.y), task="regression")
    gradient_pairs = np.empty((1, len(data.y), 2), np.float32)
    loss.compute_gradients(np.zeros((1, len(data.y))), gradient_pairs, thread_pool)
    binned = Dataset(data.X).binned.with_row_major_bins(thread_pool)
    settings = TrainingSettings(max_leaves=max_leaves)
    learner = TreeLearner(binned, loss, settings, thread_pool, loss.quantization_tolerance)
    return learner, GradientSample(gradient_pairs, None, len(data.y))


class Binning(_TimeAndMemoryBenchmark):
    SPECS = {"dense": TALL_SPEC, "sparse": DatasetSpec(100_000, 3_000, container="sparse")}
    params = list(SPECS)
    param_names = ("container",)

    def setup(self, container):
        X = generate_dataset(self.SPECS[container]).X
        self.run = lambda: Dataset(X, n_jobs=N_THREADS)


class TreeGrowth(_TimeAndMemoryBenchmark):
    """One tree. Histograms dominate a stump on many rows, and split search a large tree on few rows."""

    CASES = {
        "histogram": (TALL_SPEC, 2),
        "split search": (DatasetSpec(1_000, 200), 255),
        "whole tree": (TALL_SPEC, 63),
    }
    params = list(CASES)
    param_names = ("stage",)

    def setup(self, stage):
        learner, sample = create_learner_and_sample(*self.CASES[stage])
        self.run = lambda: learner.grow_tree(sample, key=0, round_index=0)


class Partitioning(_TimeAndMemoryBenchmark):
    def setup(self):
        learner, sample = create_learner_and_sample(TALL_SPEC, 63)
        node_buffer = learner.grow_tree(sample, key=0, round_index=0)
        self.run = lambda: learner.apply_tree(node_buffer)


class Gradients(_TimeAndMemoryBenchmark):
    params = ("squared_error", "binary", "multiclass", "lambdamart", "cox")
    param_names = ("loss",)

    def setup(self, case):
        y = generate_dataset(TALL_SPEC).y
        grades = np.digitize(y, [-1, 0, 1, 2]).astype(np.float64)
        objective, task, target = {
            "squared_error": (case, "regression", Target(y=y)),
            "binary": ("logloss", case, Target(y=(y > 0).astype(np.float32))),
            "multiclass": ("logloss", case, Target(y=grades.astype(np.float32))),
            "lambdamart": (case, "ranking", Target(y=grades, query=create_query_ids(len(y)))),
            "cox": (case, "survival", Target(y=np.exp(y), event=np.arange(len(y)) % 3 > 0)),
        }[case]
        loss = make_loss(objective, target, task=task, n_classes={"binary": 2, "multiclass": 5}.get(task, 0))
        scores = np.random.default_rng(0).normal(size=(loss.n_outputs, len(y)))
        gradient_pairs = np.empty((*scores.shape, 2), np.float32)
        self.run = lambda: loss.compute_gradients(scores, gradient_pairs, get_thread_pool(N_THREADS))


@cache
def fit_small_forest():
    data = generate_dataset(TALL_SPEC)
    return BoostRegressor(n_estimators=50, max_leaves=63).fit(data.X[:20_000], data.y[:20_000]).forest_


class PredictionEngines(_TimeAndMemoryBenchmark):
    ENGINES = {
        "traversal": TraversalEngine,
        "bitvector": BitvectorEngine,
        "quantized traversal": QuantizedTraversalEngine,
    }
    params = list(ENGINES)
    param_names = ("engine",)

    def setup(self, name):
        engine = self.ENGINES[name](ForestAnalysis(fit_small_forest()))
        X = generate_dataset(TALL_SPEC).X_test
        scores = np.zeros((len(X), 1))
        self.run = lambda: engine.add_scores(X, scores)

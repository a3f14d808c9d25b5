"""Compare each CUDA kernel with its CPU counterpart, which is tested against a NumPy reference."""

import numpy as np
import pytest

from boostcore.data.binning.binned_table import bin_for_training
from boostcore.data.gpu_table import GpuTable
from boostcore.data.table_views import ArrayTable
from boostcore.data.target import Target
from boostcore.objectives.registry import make_loss
from boostcore.runtime.collective import SINGLE_PROCESS
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.training.backends import get_backend
from boostcore.tree.backend import CPU_BACKEND
from boostcore.tree.sampling_kernels import SamplingMethod, SamplingParams
from boostcore.tree.tree import NODE_DTYPE

THREAD_POOL = get_thread_pool(2)


@pytest.fixture
def gpu_backend(cupy):
    return get_backend("cuda")


@pytest.fixture
def gradient_pairs(rng):
    """Gradient pairs of three outputs, including zeros and subnormal values."""
    values = rng.normal(size=(3, 70_001, 2)).astype(np.float32)
    values[:, ::7] = 0
    values[:, 1::50] = 1e-41
    values[..., 1] = abs(values[..., 1])
    return values


def assert_backends_agree(gpu_backend, compute_results):
    for actual, expected in zip(compute_results(gpu_backend), compute_results(CPU_BACKEND), strict=True):
        np.testing.assert_array_equal(gpu_backend.to_host(actual), expected)


@pytest.mark.parametrize("is_wide", [False, True])
def test_quantizer_matches_cpu(gpu_backend, gradient_pairs, is_wide):
    def run_quantizer(backend):
        quantizer = backend.create_quantizer(backend.array_module.asarray(gradient_pairs), THREAD_POOL)
        quantized_gradients = backend.array_module.zeros((6, gradient_pairs.shape[1]), np.int64)
        quantizer.quantize(1e12 if is_wide else 1234.56, 2.0**10, is_wide, quantized_gradients)
        return quantizer.compute_max_magnitudes(), quantizer.compute_totals(7e5, 6e5), quantized_gradients

    assert_backends_agree(gpu_backend, run_quantizer)


@pytest.mark.parametrize("method", list(SamplingMethod))
def test_sample_rows_matches_cpu(gpu_backend, gradient_pairs, method):
    probability = 1.0 if method == SamplingMethod.BOOTSTRAP else 0.3  # only forests, on the CPU, use others
    params = SamplingParams(method, probability=probability, threshold=2.5, hessian_factor=0.25)

    def sample_rows(backend):
        input_pairs = backend.array_module.asarray(gradient_pairs)
        weighted_pairs = backend.array_module.empty_like(input_pairs)
        row_mask = backend.array_module.empty(gradient_pairs.shape[1], np.uint8)
        backend.sampling_kernels.sample_rows(
            params, 2**63 + 12345, 5, None, input_pairs, weighted_pairs, row_mask, THREAD_POOL
        )
        return weighted_pairs, row_mask

    assert_backends_agree(gpu_backend, sample_rows)


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_gradients_match_cpu(gpu_backend, rng, task, is_weighted):
    n_classes = {"regression": 0, "binary": 2, "multiclass": 4}[task]
    y = rng.integers(n_classes, size=5000).astype(np.float32) if n_classes else rng.normal(size=(5000, 2))
    target = Target(y=y, weight=rng.lognormal(0, 5, 5000) if is_weighted else None)
    loss = make_loss("logloss" if n_classes else "squared_error", target, task=task, n_classes=n_classes)
    scores = rng.standard_cauchy((loss.n_outputs, 5000))

    def compute_gradients(backend):
        out = backend.array_module.empty((*scores.shape, 2), np.float32)
        backend.get_gradient_function(loss)(backend.array_module.asarray(scores), out, THREAD_POOL)
        return out

    actual = compute_gradients(gpu_backend).get()
    expected = compute_gradients(CPU_BACKEND)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-30 if n_classes else 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("order", ["C", "F"])
def test_binning_matches_cpu_on_values_outside_sample(gpu_backend, cupy, rng, dtype, order):
    X = np.asarray(rng.normal(size=(150_000, 5)) * 500, dtype, order=order)
    X[:, 1] = 0
    X[77, 1] = 4
    X[:, 2] = rng.integers(3, size=len(X))
    if dtype != np.int16:
        X[::9, 0] = np.nan
        X[5, 2] = np.nan
        X[6:8, 3] = np.inf, -np.inf
        X[:, 4] *= 1e-43
    expected = bin_for_training(ArrayTable(X), 255, {}, THREAD_POOL)
    for table in (ArrayTable(X), GpuTable(cupy.asarray(X))):
        actual = gpu_backend.bin_for_training(table, 255, {}, THREAD_POOL, SINGLE_PROCESS, None)
        np.testing.assert_array_equal(actual.bin_edges.upper_edges, expected.bin_edges.upper_edges)
        np.testing.assert_array_equal(actual.column_major_bins.get(), expected.column_major_bins)


def test_child_histograms_of_row_sample_match_numpy(gpu_backend, cupy, rng):
    table = ArrayTable(rng.normal(size=(100_003, 37)))
    binned = bin_for_training(table, 255, {}, THREAD_POOL)
    quantized_gradients = rng.integers(-(2**45), 2**45, (2, table.n_rows))
    row_mask = rng.random(table.n_rows) < 0.8
    nodes = np.zeros(3, NODE_DTYPE)
    nodes["feature"] = 35
    nodes["bin"] = 100
    nodes["left"] = 1, -1, -1
    gpu_binned = gpu_backend.prepare_binned_table(binned, table, 1, THREAD_POOL)
    partition = gpu_backend.create_partition(gpu_binned, THREAD_POOL)
    partition.reset(cupy.asarray(row_mask, np.uint8))
    partition.split_nodes(nodes.tobytes(), np.array([0], np.intc))
    actual = partition.build_histograms(np.array([2, 1], np.intc), cupy.asarray(quantized_gradients))

    feature_layouts = binned.layout.feature_layouts
    is_left = binned.column_major_bins[feature_layouts["column"][35]] <= 100
    expected = np.zeros_like(actual)
    for histogram, rows in zip(expected, (row_mask & ~is_left, row_mask & is_left), strict=True):
        for layout in feature_layouts:
            bins = binned.column_major_bins[layout["column"], rows].astype(int)
            offsets = layout["histogram_offset"] + layout["histogram_stride"] * bins
            np.add.at(histogram.T, offsets, quantized_gradients[:, rows].T)
    np.testing.assert_array_equal(actual, expected)

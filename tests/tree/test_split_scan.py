"""The split scan equals the gain formula of second-order boosting, evaluated with NumPy in float64."""

import numpy as np
import pytest

from boostcore.data.binning.histogram_layout import LANES
from boostcore.runtime.memory import allocate_aligned_zeros
from boostcore.tree.kernel_bindings import scan_thresholds

N_BINS = 21
N_ROWS = 400
DEFAULT_PARAMS = {
    "active_lanes": [True] * LANES,
    "directions": [0] * LANES,
    "reg_lambda": 30.0,
    "reg_alpha": 0.0,
    "min_hessian": 1.0,
    "min_rows": 0,
    "lower": -np.inf,
    "upper": np.inf,
}
CASES = {
    "plain": {},
    "inactive lanes": {"active_lanes": [True, False, True, True, False, False, True, False]},
    "min_hessian": {"min_hessian": 6000.0},
    "min_rows": {"min_rows": 90},
    "reg_alpha": {"reg_alpha": 400.0},
    "monotone": {"directions": [1, -1, 0, 1, -1, 0, 1, -1]},
    "bounds": {"lower": -0.05, "upper": 0.1, "reg_alpha": 50.0},
}

pytestmark = pytest.mark.usefixtures("simd_level")


def generate_histograms(rng, n_outputs):
    """Return gradient and hessian sums, each (n_outputs, N_BINS, LANES), and counts, (N_BINS, LANES)."""
    one_hot = np.eye(N_BINS, dtype=np.int64)[rng.integers(N_BINS, size=(N_ROWS, LANES))]
    gradients = np.einsum("or,rlb->obl", rng.integers(-200, 201, (n_outputs, N_ROWS)), one_hot)
    hessians = np.einsum("or,rlb->obl", rng.integers(1, 100, (n_outputs, N_ROWS)), one_hot)
    return gradients, hessians, one_hot.sum(axis=0).T


def compute_reference_gains(histograms, missing_left, params):
    """Return twice the gain of each threshold, or 0 if it is invalid: shape (N_BINS - 1, LANES)."""

    def compute_value_and_score(gradient, hessian, _):
        denominator = hessian + params["reg_lambda"]
        shrunk_gradient = np.sign(gradient) * np.maximum(abs(gradient) - params["reg_alpha"], 0)
        value = np.clip(-shrunk_gradient / denominator, params["lower"], params["upper"])
        return value, -2 * (gradient * value + denominator * value**2 / 2 + params["reg_alpha"] * abs(value))

    parent = [sums.sum(axis=-2, keepdims=True) for sums in histograms]
    left = [sums[..., 1:, :].cumsum(axis=-2) + missing_left * sums[..., :1, :] for sums in histograms]
    right = [total - left_sums for total, left_sums in zip(parent, left, strict=True)]
    left_value, left_score = compute_value_and_score(*left)
    right_value, right_score = compute_value_and_score(*right)
    gains = (left_score + right_score - compute_value_and_score(*parent)[1]).sum(axis=0)
    is_valid = (params["directions"] * (right_value - left_value) >= 0).all(axis=0) & params["active_lanes"]
    for _, hessians, counts in (left, right):
        is_valid &= (hessians.sum(axis=0) >= params["min_hessian"]) & (counts >= params["min_rows"])
    return np.where(is_valid, np.maximum(gains, 0), 0)


def run_scan(histograms, params, is_wide=False, missing_left=False, gains=None):
    """Return the gains and the result of the kernel. If `gains` is given, the kernel accumulates into it."""
    gradients, hessians, counts = histograms
    channels = []
    for gradient, hessian in zip(gradients, hessians, strict=True):
        channels += [gradient, hessian] if is_wide else [(gradient << 32) + hessian]
    if params["min_rows"]:
        channels.append(counts)
    bins = allocate_aligned_zeros((len(channels), N_BINS, LANES), np.int64)
    bins[:] = channels
    accumulate = gains is not None
    if not accumulate:
        gains = allocate_aligned_zeros((N_BINS - 1, LANES), np.float32)
        gains[:] = 1e9  # must be overwritten
    options = {"is_wide": is_wide, "missing_left": missing_left, "accumulate": accumulate}
    totals = bins[:, :, 0].sum(axis=1)
    return gains, scan_thresholds(bins, totals, gains, n_outputs=len(gradients), **options, **params)


@pytest.mark.parametrize("is_wide", [False, True], ids=["packed", "wide"])
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("case", CASES)
def test_gains_match_reference(rng, case, n_outputs, is_wide):
    histograms = generate_histograms(rng, n_outputs)
    params = DEFAULT_PARAMS | CASES[case]
    for missing_left in (False, True):
        expected = compute_reference_gains(histograms, missing_left, params)
        unconstrained = compute_reference_gains(histograms, missing_left, DEFAULT_PARAMS)
        assert expected.max() > 10
        assert np.allclose(expected, unconstrained) == (case == "plain")
        gains, (max_gain, lane, threshold) = run_scan(histograms, params, is_wide, missing_left)
        np.testing.assert_allclose(np.maximum(gains, 0), expected, rtol=1e-5, atol=1e-3)
        assert max_gain == gains.max() == gains[threshold, lane]


@pytest.mark.parametrize("is_wide", [False, True], ids=["packed", "wide"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_accumulation_sums_positive_gains_over_nodes(rng, n_outputs, is_wide):
    gains = allocate_aligned_zeros((N_BINS - 1, LANES), np.float32)
    expected = 0
    for _ in range(3):
        histograms = generate_histograms(rng, n_outputs)
        expected += compute_reference_gains(histograms, False, DEFAULT_PARAMS)
        _, (max_gain, _, _) = run_scan(histograms, DEFAULT_PARAMS, is_wide, gains=gains)
    np.testing.assert_allclose(gains, expected, rtol=1e-5, atol=1e-3)
    assert max_gain == gains.max()


def test_ties_select_lowest_active_lane_then_lowest_threshold():
    counts = np.zeros((N_BINS, LANES), np.int64)
    counts[[4, 9]] = 10  # the thresholds with indices 3 to 7 separate these bins
    gradients = counts * np.where(np.arange(N_BINS) < 5, -50, 50)[:, None]
    params = DEFAULT_PARAMS | {"active_lanes": [False, False, *[True] * 6]}
    _, (max_gain, lane, threshold) = run_scan((gradients[None], counts[None], counts), params)
    assert (max_gain, lane, threshold) == (pytest.approx(2 * 500**2 / 40), 2, 3)


def test_max_gain_is_zero_without_valid_split(rng):
    _, (max_gain, _, _) = run_scan(generate_histograms(rng, 1), DEFAULT_PARAMS | {"min_hessian": 1e9})
    assert max_gain == 0

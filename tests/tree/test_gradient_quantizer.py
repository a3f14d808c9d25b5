import numpy as np
import pytest

from boostcore.runtime.collective import SINGLE_PROCESS
from boostcore.runtime.thread_pool import get_thread_pool
from boostcore.tree.gradient_quantization import choose_quantization
from boostcore.tree.gradient_quantizer import GradientQuantizer


def make_gradient_pairs(gradients, hessians):
    """Return float32 gradient pairs of one output, shape (1, n_rows, 2)."""
    return np.stack([gradients, hessians], axis=1).astype(np.float32)[None]


def quantize_pairs(gradient_pairs, needs_count=False):
    """Return the quantization, and the integer gradients and hessians with shape (n_rows, 2)."""
    n_rows = gradient_pairs.shape[1]
    quantizer = GradientQuantizer(gradient_pairs, get_thread_pool(3))
    quantization = choose_quantization(quantizer, 1, n_rows, needs_count, 0.0, SINGLE_PROCESS)
    channels = np.zeros((quantization.n_channels, n_rows), np.int64)
    quantizer.quantize(
        1 / quantization.gradient_scale, 1 / quantization.hessian_scale, quantization.is_wide, channels
    )
    gradients, hessians = (
        channels[:2] if quantization.is_wide else (channels[0] >> 32, channels[0] & 0xFFFFFFFF)
    )
    return quantization, np.column_stack((gradients, hessians))


@pytest.mark.parametrize(("outlier_factor", "is_wide"), [(1.0, False), (1e9, True)])
def test_quantizer_rounds_gradients_without_overflow(outlier_factor, is_wide, rng, simd_level):
    gradient_pairs = make_gradient_pairs(rng.normal(size=20_001), rng.uniform(0.1, 1, 20_001))
    gradient_pairs[0, 0, 0] *= outlier_factor
    quantization, actual = quantize_pairs(gradient_pairs)
    expected = gradient_pairs[0] / np.array([quantization.gradient_scale, quantization.hessian_scale])
    assert quantization.is_wide == is_wide
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1)
    assert (abs(actual).sum(axis=0, dtype=np.float64) < 2.0 ** (63 if is_wide else 31)).all()


def test_quantization_omits_count_channel_only_for_constant_hessian(rng):
    gradient_pairs = make_gradient_pairs(rng.normal(size=500), np.ones(500))
    quantization, quantized_pairs = quantize_pairs(gradient_pairs, needs_count=True)
    assert not quantization.has_count_channel
    assert (quantized_pairs[:, 1] == quantization.constant_hessian).all()
    gradient_pairs[0, 3, 1] = 0.5
    quantization, _ = quantize_pairs(gradient_pairs, needs_count=True)
    assert quantization.has_count_channel


def test_quantization_rejects_non_finite_gradient():
    with pytest.raises(ValueError, match="diverged"):
        quantize_pairs(make_gradient_pairs([np.nan], [1]))

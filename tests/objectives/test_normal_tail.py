import numpy as np
from scipy.special import log_ndtr

from boostcore.objectives.pointwise_kernel import LossType, PointwiseKernel
from boostcore.runtime.thread_pool import get_thread_pool


def test_censored_normal_loss_matches_scipy_in_both_tails():
    noise = np.linspace(-45, 30, 10_001)[None]
    kernel = PointwiseKernel(LossType.AFT_NORMAL, noise, None, np.zeros(noise.size, bool), np.zeros(1), 1.0)
    losses = np.empty_like(noise)
    kernel.compute_losses(np.zeros_like(noise), losses, get_thread_pool(1))
    np.testing.assert_allclose(losses, -log_ndtr(-noise), rtol=1e-14, atol=1e-14)

import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards
from reference.losses import AFT_DISTRIBUTIONS, LossCase, make_random_scores

from boostcore.data.target import Target
from boostcore.objectives.survival import compute_survival_curves

COX = LossCase("cox", "survival")


def test_cox_survival_curves_match_breslow_estimator():
    target = COX.make_target(weighted=True)
    loss = COX.create_loss(target)
    scores = make_random_scores(loss) + 40
    times = np.array([0, 5, 5.5, 20, 1e3])
    risk = np.exp(scores[0])
    hazard_increments = (
        target.event * target.weight / ((target.y >= target.y[:, None]) @ (risk * target.weight))
    )
    expected = np.exp(-np.outer(risk, (target.y <= times[:, None]) @ hazard_increments))
    np.testing.assert_allclose(
        compute_survival_curves(loss.compute_model_arrays(scores), scores[0], times), expected, rtol=1e-9
    )


@pytest.mark.parametrize("distribution", AFT_DISTRIBUTIONS)
def test_aft_recovers_scale_under_censoring(distribution, rng):
    scores = rng.normal(size=4000)
    noise = AFT_DISTRIBUTIONS[distribution]
    time = np.exp(scores + 0.5 * noise.rvs(size=4000, random_state=1))
    censoring = rng.exponential(3, 4000)
    target = Target(y=np.minimum(time, censoring), event=time < censoring)
    arrays = (
        LossCase("aft", "survival", {"aft_distribution": distribution})
        .create_loss(target)
        .compute_model_arrays(scores[None])
    )
    actual = compute_survival_curves(arrays, scores[:20], [0, 1, 2, np.inf])
    expected = noise.sf((np.array([-np.inf, 0, np.log(2), np.inf]) - scores[:20, None]) / 0.5)
    np.testing.assert_allclose(actual, expected, atol=0.015)


def test_aft_uses_explicit_scale():
    case = LossCase("aft", "survival", {"aft_scale": 3})
    assert case.create_loss(case.make_target()).compute_model_arrays(np.zeros((1, 200))) == {
        "normal_scale": 3
    }


def test_cox_rejects_distributed_training():
    with pytest.raises(ValueError, match="objective='cox' cannot be distributed"):
        run_on_row_shards(
            lambda rows, collective: COX.create_loss(COX.make_target().take(rows), collective), [0, 90, 200]
        )


def test_survival_curves_reject_invalid_times_and_non_survival_models():
    with pytest.raises(ValueError, match="times"):
        compute_survival_curves({"normal_scale": np.ones(1)}, np.zeros(2), [np.nan])
    with pytest.raises(ValueError, match="no survival curves"):
        compute_survival_curves({}, np.zeros(2), [1])

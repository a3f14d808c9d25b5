import numpy as np
import pytest
from reference.losses import LossCase, compute_gradient_pairs, make_random_scores
from scipy.special import expit, softmax

from boostcore.data.target import Target
from boostcore.objectives.custom import Objective


class FunctionObjective(Objective):
    def __init__(self, function, link=None):
        self.function = function
        self.link = link

    def gradients(self, y, scores):
        return self.function(y, scores)


def compute_squared_derivatives(y, scores):
    return scores - y, 1.0


def compute_logistic_derivatives(y, scores):
    return expit(scores) - y, expit(scores) * expit(-scores)


def compute_softmax_derivatives(y, scores):
    probabilities = softmax(scores, axis=1)
    return probabilities - np.eye(4)[y.astype(int)], probabilities * (1 - probabilities)


def compute_gamma_derivatives(y, scores):
    return 1 - y * np.exp(-scores), y * np.exp(-scores)


EQUIVALENT_OBJECTIVES = [
    (LossCase("squared_error"), FunctionObjective(compute_squared_derivatives)),
    (LossCase("squared_error", n_targets=3), FunctionObjective(compute_squared_derivatives)),
    (LossCase("logloss", "binary"), FunctionObjective(compute_logistic_derivatives)),
    (LossCase("logloss", "multilabel", n_targets=2), FunctionObjective(compute_logistic_derivatives)),
    (LossCase("logloss", "multiclass"), FunctionObjective(compute_softmax_derivatives)),
    (LossCase("gamma"), FunctionObjective(compute_gamma_derivatives, "exp")),
]


def create_custom_loss(function, y, link=None):
    return LossCase("custom").create_loss(Target(y=y), objective=FunctionObjective(function, link))


@pytest.mark.parametrize(
    ("case", "objective"), EQUIVALENT_OBJECTIVES, ids=[str(case) for case, _ in EQUIVALENT_OBJECTIVES]
)
@pytest.mark.parametrize("has_weights_and_offset", [False, True])
def test_custom_objective_matches_builtin_loss(case, objective, has_weights_and_offset):
    target = case.make_target(weighted=has_weights_and_offset, offset=has_weights_and_offset)
    builtin_loss = case.create_loss(target)
    custom_loss = case.create_loss(target, objective=objective)
    for name in ("link", "n_outputs", "gradient_scale", "quantization_tolerance"):
        assert getattr(custom_loss, name) == getattr(builtin_loss, name)
    np.testing.assert_allclose(custom_loss.compute_base_score(), builtin_loss.compute_base_score(), atol=1e-6)
    scores = make_random_scores(builtin_loss)
    np.testing.assert_allclose(
        compute_gradient_pairs(custom_loss, scores),
        compute_gradient_pairs(builtin_loss, scores),
        rtol=1e-5,
        atol=1e-6,
    )


@pytest.mark.parametrize("hessian", [0.0, -3.0])
def test_nonpositive_hessian_gives_descent_step_in_unit_of_y(hessian, rng):
    y = rng.lognormal(size=201) * 1e6
    loss = create_custom_loss(lambda y, scores: (np.sign(scores - y), hessian), y)
    assert loss.compute_base_score()[0] == pytest.approx(np.median(y), rel=1e-4)
    sum_gradients, sum_hessians = compute_gradient_pairs(loss, np.zeros((1, 201)))[0].sum(axis=0)
    assert sum_hessians == pytest.approx(201)
    assert -sum_gradients / sum_hessians * loss.gradient_scale == pytest.approx(y.std())


def test_custom_base_score_is_used_and_validated():
    loss = create_custom_loss(compute_squared_derivatives, np.arange(3.0))
    loss.objective.start = lambda y, weight: y.max()
    assert loss.compute_base_score() == 2
    loss.objective.start = lambda y, weight: np.nan
    with pytest.raises(ValueError, match="start must return"):
        loss.compute_base_score()


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda y, scores: (y * np.nan, 1), ValueError, "gradients that are NaN"),
        (lambda y, scores: (y, np.inf), ValueError, "hessians that are NaN or infinite"),
        (lambda y, scores: (y[:, None], 1), ValueError, r"shape \(3, 1\); expected \(3,\)"),
        (lambda y, scores: (y * 1e60, 1), ValueError, "too large"),
        (lambda y, scores: y, TypeError, "a pair"),
        (lambda y, scores: (np.subtract(scores, y, out=scores), 1), ValueError, "read-only"),
    ],
)
def test_custom_objective_rejects_invalid_derivatives(function, error, message):
    with pytest.raises(error, match=message):
        create_custom_loss(function, np.arange(3.0)).compute_base_score()


def test_custom_objective_rejects_callable_link():
    with pytest.raises(ValueError, match="link must be 'identity' or 'exp'"):
        create_custom_loss(compute_squared_derivatives, np.arange(3.0), link=np.exp)

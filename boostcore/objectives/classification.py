"""Classification losses. All raw scores are log odds."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from boostcore.objectives.base import Loss, OutputGradientFunction
from boostcore.objectives.base_score import find_base_score
from boostcore.objectives.moments import get_output_weight, get_per_output_arrays
from boostcore.objectives.options import get_number_option
from boostcore.objectives.pointwise import PointwiseLoss
from boostcore.objectives.pointwise_kernel import LossType
from boostcore.runtime.exact_sum import compute_exact_sums
from boostcore.runtime.thread_pool import ThreadPool

MAX_LOG_ODDS_STEP = 10.0
LOG_ODDS_QUANTIZATION_TOLERANCE = 1e-3
ABSENT_CLASS_WEIGHT = 0.1  # the pseudocount of a class without rows, whose optimal score is -inf


def sum_class_weights(loss: Loss) -> np.ndarray:
    """Return the total weight of each class, of shape (1 or n_labels, n_classes)."""
    n_classes = loss.n_classes if loss.task == "multiclass" else 2
    y, weight = get_per_output_arrays(loss.target)
    totals = []
    for output, class_codes in enumerate(y):
        output_weight = get_output_weight(weight, output)
        if output_weight is not None:
            codes = class_codes.astype(np.intp)
            totals.append(compute_exact_sums(output_weight, codes, n_classes, loss.collective))
        else:
            totals.append(loss.collective.allreduce(_count_classes(class_codes, n_classes)))
    return np.array(totals, np.float64)


def _count_classes(class_codes: np.ndarray, n_classes: int) -> np.ndarray:
    if n_classes > 2:
        return np.bincount(class_codes.astype(np.intp), minlength=n_classes)
    n_positives = np.count_nonzero(class_codes == 1)  # many times as fast
    return np.array([len(class_codes) - n_positives, n_positives])


def compute_class_base_score(loss: Loss, has_closed_form: bool) -> np.ndarray:
    """Return the log odds of the class priors, refined by Newton's method unless they are optimal.

    They are optimal if `has_closed_form` and there is no offset.
    """
    totals = sum_class_weights(loss)
    is_absent = totals == 0
    pseudocount = ABSENT_CLASS_WEIGHT * totals[~is_absent].min().clip(max=1)
    log_totals = np.vectorize(math.log)(np.where(is_absent, pseudocount, totals))
    if loss.task == "multiclass":
        prior_scores = log_totals[0] - math.log(totals.sum())
        is_frozen = is_absent[0]
    else:
        prior_scores = log_totals[:, 1] - log_totals[:, 0]
        is_frozen = is_absent.any(axis=1)
    if has_closed_form and loss.target.offset is None:
        return prior_scores
    return find_base_score(loss, prior_scores, is_frozen)


class ClassificationLoss(PointwiseLoss):
    tasks: tuple[str, ...] = ("binary", "multilabel")
    link = "logistic"
    max_step = MAX_LOG_ODDS_STEP
    quantization_tolerance = LOG_ODDS_QUANTIZATION_TOLERANCE

    def compute_base_score(self) -> np.ndarray:
        return compute_class_base_score(self, has_closed_form=True)


class LogLoss(ClassificationLoss):
    name = default_metric = "logloss"
    tasks: tuple[str, ...] = ("binary", "multiclass", "multilabel")

    def prepare(self, options: Mapping[str, Any]) -> None:
        if self.task == "multiclass":
            self.link = "softmax"
            # All classes are updated at once, so a full Newton step can be up to twice too long unless the
            # hessian is doubled. With a factor of 1, a small learning rate converges in fewer rounds.
            self.set_formula(LossType.SOFTMAX, 1.0)
        else:
            self.set_formula(LossType.LOGLOSS)

    def get_per_output_gradient_function(
        self, scores: np.ndarray, thread_pool: ThreadPool
    ) -> OutputGradientFunction | None:
        if self.task != "multiclass":
            return None
        self.kernel.cache_softmax_normalizers(scores, thread_pool)
        return partial(self.kernel.compute_class_gradients, scores)


class Exponential(ClassificationLoss):
    name = default_metric = "exponential"

    def prepare(self, options: Mapping[str, Any]) -> None:
        self.set_formula(LossType.EXPONENTIAL)


class Focal(ClassificationLoss):
    name = default_metric = "focal"
    options: Mapping[str, Any] = {"focal_gamma": 2.0}

    def prepare(self, options: Mapping[str, Any]) -> None:
        gamma = get_number_option(options, "focal_gamma", "from 0 to 20", lambda value: 0 <= value <= 20)
        self.set_formula(LossType.FOCAL, gamma)

    def compute_base_score(self) -> np.ndarray:
        return compute_class_base_score(self, has_closed_form=False)

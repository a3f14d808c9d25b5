"""Times and losses of boostcore and each installed peer. The libraries of a workload run consecutively."""

import math
import warnings
from functools import partial

from .datasets import compute_test_loss, generate_dataset, get_predict_method
from .libraries import ESTIMATOR_FACTORIES, INSTALLED_LIBRARIES, WORKLOADS, is_supported
from .timing import IS_QUICK, measure_min_seconds, set_unit

WORKLOAD_NAMES = ["medium"] if IS_QUICK else list(WORKLOADS)
FIT_BUDGET_SECONDS = 0.75
PREDICT_BUDGET_SECONDS = 0.2
LINEAR_LEAF_PARAMETERS = {"boostcore": {"linear_leaves": True}, "lightgbm": {"linear_tree": True}}


def measure_model(model, data, is_classifier, first_fit_seconds=math.inf):
    """Return the seconds of a fit and of a batch prediction, and the test loss.

    `first_fit_seconds` is the duration of a previous fit of `model` on `data`. A long one is not repeated.
    """
    fit_seconds = first_fit_seconds
    if not FIT_BUDGET_SECONDS < first_fit_seconds < math.inf:
        fit = partial(model.fit, data.X, data.y)
        fit_seconds = min(fit_seconds, measure_min_seconds(fit, FIT_BUDGET_SECONDS))
    predict = partial(get_predict_method(model, is_classifier), data.X_test)
    loss = compute_test_loss(model, data, is_classifier)  # also warms up prediction
    return {"fit": fit_seconds, "predict": measure_min_seconds(predict, PREDICT_BUDGET_SECONDS), "loss": loss}


def measure_workload(library, workload, seed=0, **overrides):
    model = ESTIMATOR_FACTORIES[library](workload.reduce_if_quick(), **overrides)
    return measure_model(model, generate_dataset(workload.spec, seed), workload.is_classification)


class Peers:
    params = (WORKLOAD_NAMES, INSTALLED_LIBRARIES)
    param_names = ("workload", "library")

    def setup_cache(self):
        warnings.simplefilter("ignore")
        return {
            (name, library): measure_workload(library, WORKLOADS[name])
            for name in WORKLOAD_NAMES
            for library in INSTALLED_LIBRARIES
            if is_supported(library, WORKLOADS[name])
        }

    def setup(self, results, name, library):
        if (name, library) not in results:
            raise NotImplementedError  # makes asv skip the case

    @set_unit("seconds")
    def track_fit(self, results, name, library):
        return results[name, library]["fit"]

    @set_unit("seconds")
    def track_predict(self, results, name, library):
        return results[name, library]["predict"]

    @set_unit("loss")
    def track_loss(self, results, name, library):
        return results[name, library]["loss"]


class LinearLeaves(Peers):
    """`linear_leaves=True` beside LightGBM's `linear_tree=True`."""

    params = (["medium"] if IS_QUICK else ["tall", "medium", "small"], list(LINEAR_LEAF_PARAMETERS))

    def setup_cache(self):
        warnings.simplefilter("ignore")
        return {
            (name, library): measure_workload(library, WORKLOADS[name], **parameters)
            for name in self.params[0]
            for library, parameters in LINEAR_LEAF_PARAMETERS.items()
            if library in INSTALLED_LIBRARIES
        }

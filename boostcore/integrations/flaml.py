"""A learner for FLAML's AutoML."""

from typing import Any

from flaml import tune
from flaml.automl.model import BaseEstimator

from boostcore.estimators.boosting import BoostClassifier, BoostRanker, BoostRegressor

MAX_SIZE = 32_768  # of the number of rounds and of leaves, as for FLAML's LightGBM learner
BYTES_PER_LEAF = 90  # of a leaf and a split in a Forest
MIN_TIME_LIMIT = 1e-3  # seconds; FLAML's remaining budget can be negative


class BoostLearner(BaseEstimator):
    """Classification, regression and ranking: `automl.add_learner("boostcore", BoostLearner)`.

    FLAML's `custom_hp` may add any parameter of the estimators to the search.
    """

    def __init__(self, task: Any = "binary", **config: Any) -> None:
        super().__init__(task, **config)
        self.estimator_class: type = BoostRanker if self._task.is_rank() else BoostRegressor
        if self._task.is_classification():
            self.estimator_class = BoostClassifier

    @classmethod
    def search_space(cls, data_size: tuple[int, int], **params: Any) -> dict[str, dict[str, Any]]:
        """Return the domains. The search starts with cheap models, and grows them while that helps."""
        sizes = tune.lograndint(4, max(33, min(MAX_SIZE, data_size[0])))
        return {
            "n_estimators": {"domain": sizes, "init_value": 32, "low_cost_init_value": 32},
            "max_leaves": {"domain": sizes, "init_value": 8, "low_cost_init_value": 8},
            "learning_rate": {"domain": tune.loguniform(1 / 256, 1), "init_value": 0.15},
            "min_child_weight": {"domain": tune.loguniform(1 / 64, 64), "init_value": 1.0},
            "colsample_bynode": {"domain": tune.uniform(0.05, 1), "init_value": 0.5},
            "reg_lambda": {"domain": tune.loguniform(1 / 64, 256), "init_value": 2.0},
        }

    @classmethod
    def size(cls, config: dict[str, Any]) -> float:
        """Return the bytes of a model."""
        return BYTES_PER_LEAF * config["n_estimators"] * config["max_leaves"]

    @classmethod
    def cost_relative2lgbm(cls) -> float:
        return 0.5

    def fit(
        self,
        X_train: Any,
        y_train: Any,
        budget: float | None = None,
        free_mem_ratio: float = 0,
        **kwargs: Any,
    ) -> float:
        """Train a model within `budget` seconds, and return the seconds that it took."""
        groups = kwargs.pop("groups", None)
        if self._task.is_rank():
            kwargs["qid"] = groups
        is_limited = budget is not None and budget < float("inf") and not kwargs.get("is_retrain")
        self.params.update(verbose=0, time_limit=max(budget or 0, MIN_TIME_LIMIT) if is_limited else None)
        return super().fit(X_train, y_train, budget, free_mem_ratio, **kwargs)

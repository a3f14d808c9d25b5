"""A model for AutoGluon's TabularPredictor."""

from typing import Any, ClassVar

from autogluon.core.models import AbstractModel

from boostcore.estimators.boosting import BoostClassifier, BoostRegressor

TIME_LIMIT_FRACTION = 0.9  # of AutoGluon's limit; the rest is for building and validating the model
EARLY_STOPPING_ROUNDS = 100


class BoostModel(AbstractModel):
    """Classification, regression and quantiles: `predictor.fit(data, hyperparameters={BoostModel: {}})`.

    The hyperparameters are the estimators' parameters. By default it is an automatic fit, which AutoGluon's
    validation rows guide.
    """

    ag_key = "BOOSTCORE"
    ag_name = "Boostcore"
    seed_name = "random_state"
    _supported_problem_types: ClassVar[list[str]] = ["binary", "multiclass", "regression", "quantile"]
    _default_auxiliary_params_extra: ClassVar[dict[str, Any]] = {
        "valid_raw_types": ["bool", "int", "float", "category"]
    }

    def _fit(
        self,
        X: Any,
        y: Any,
        X_val: Any = None,
        y_val: Any = None,
        time_limit: float | None = None,
        sample_weight: Any = None,
        sample_weight_val: Any = None,
        num_cpus: int | None = None,
        **kwargs: Any,
    ) -> None:
        params: dict[str, Any] = {"n_jobs": num_cpus or None, "verbose": 0, **self._get_model_params()}
        if time_limit is not None:
            params.setdefault("time_limit", max(TIME_LIMIT_FRACTION * time_limit, 1e-3))
        if self.problem_type == "quantile":
            params.update(objective="quantile", quantile=list(self.quantile_levels))
        eval_set = None
        if X_val is not None:
            eval_set = [(self.preprocess(X_val), y_val, {"sample_weight": sample_weight_val})]
            if params.get("n_estimators", "auto") != "auto":
                params.setdefault("early_stopping_rounds", EARLY_STOPPING_ROUNDS)
        else:
            params.pop("early_stopping_rounds", None)
        estimator_class = BoostClassifier if self.problem_type in ("binary", "multiclass") else BoostRegressor
        self.model = estimator_class(**params).fit(self.preprocess(X), y, sample_weight, eval_set=eval_set)
        if self.model.n_estimators != "auto":
            self.params_trained["n_estimators"] = self.model.best_iteration_ + 1

    def _more_tags(self) -> dict[str, bool]:
        return {"can_refit_full": True}

"""The base class of all estimators, which connects their parameters to the training function."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from sklearn.utils import Tags

from boostcore.estimators.diagnostic_mixins import DriftMixin
from boostcore.estimators.inspection_mixin import InspectionMixin
from boostcore.parameters.declaration import validate_parameters
from boostcore.parameters.external_names import describe_unknown_parameters
from boostcore.training.fit_inputs import FitInputs, parse_eval_set
from boostcore.training.params import ResolvedParams, TaskFamily, resolve_params
from boostcore.training.pruning import remove_private_values
from boostcore.training.train import train


class TreeEnsemble(DriftMixin, InspectionMixin):
    _task_family: ClassVar[TaskFamily]
    _fixed_settings: ClassVar[Mapping[str, Any]] = {}  # the fields of TrainingSettings that define the method

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return remove_private_values(state) if "model_" in state else state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model adopts `handle_unknown` immediately, without a new fit.

        Parameters
        ----------
        **params
            The new value of each parameter.

        Returns
        -------
        self
        """
        valid_names = self._get_param_names()
        if unknown_names := [name for name in params if name.partition("__")[0] not in valid_names]:
            raise ValueError(describe_unknown_parameters(type(self).__name__, unknown_names, valid_names))
        super().set_params(**params)
        if "handle_unknown" in params and self.__sklearn_is_fitted__():
            policy = validate_parameters(self)["handle_unknown"]
            model = self.model_
            schema = model.schema.with_unseen_label_policy(policy)
            if schema is not model.schema:
                parameters = {**model.parameters, "handle_unknown": policy}
                self.set_model(replace(model, schema=schema, parameters=parameters))
        return self

    def resolve_params(self) -> ResolvedParams:
        """Validate the parameters, and return them in the form that the training function takes.

        Returns
        -------
        ResolvedParams

        Raises
        ------
        ValueError
            If a parameter is invalid, conflicts with another or would have no effect.
        """
        # A user's subclass is saved as the boostcore class that it extends.
        saved_class = next(base for base in type(self).__mro__ if base.__module__.startswith("boostcore."))
        return resolve_params(
            validate_parameters(self),
            estimator_name=saved_class.__name__,
            task_family=self._task_family,
            fixed_settings=self._fixed_settings,
            fitted_model=self.model_ if self.__sklearn_is_fitted__() else None,
        )

    def _fit(self, inputs: FitInputs, eval_set: Any = None) -> Self:
        """Train a model. The estimator does not change until the model is complete."""
        eval_sets = parse_eval_set(eval_set, is_ranking=self._task_family == "ranking")
        return self.set_model(train(self.resolve_params(), inputs, eval_sets))

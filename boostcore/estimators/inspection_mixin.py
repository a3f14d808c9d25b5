"""The methods that list what a fitted model consists of."""

from typing import Any

from boostcore.estimators.fitted import FittedEstimator
from boostcore.explain.shape_functions import compute_shape_functions
from boostcore.model.importance import DerivedFeature, list_derived_features


class InspectionMixin(FittedEstimator):
    @property
    def derived_features_(self) -> list[DerivedFeature]:
        """The derived features that the trees split on, as (name, columns, gain_fraction), largest first."""
        return list_derived_features(self.model_)

    def shape_functions(self) -> dict[Any, Any]:
        """Return an additive model as tables. A row's scores in them, and its offset, sum to its raw score.

        Returns
        -------
        dict of pandas.DataFrame
            The first entry, "(intercept)", has one row. The other keys are the names of the columns that the
            model uses, of calendar parts such as "weekday(date)", and tuples of two names.

            A numeric table has a row for each interval `lower < value <= upper`, and a categorical table one
            for each `category`. The last row, where `missing` is True, applies to missing values and to all
            other labels. The table of a pair has these columns twice, with the suffixes "_1" and "_2".
            `score` has mean 0 on the training rows, weighted by their hessians. With several outputs there
            is one `score_<output>` for each.

        Raises
        ------
        ValueError
            If more than two columns interact in a tree.
        """
        return compute_shape_functions(self.model_)

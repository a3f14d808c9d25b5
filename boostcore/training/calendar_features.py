"""Selects the features that are derived from a problem's datetime columns."""

import itertools

from boostcore.data.derived.calendar import fit_calendar_transform
from boostcore.data.derived.features import DerivedFeatures, create_arithmetic_features
from boostcore.data.row_sample import RowSample, get_profile_sample_size
from boostcore.training.problem import TrainingProblem

MAX_DIFFERENCE_COLUMNS = 5  # the first datetime columns, each pair of which gets a difference


def create_calendar_features(problem: TrainingProblem) -> DerivedFeatures:
    """Return the calendar parts of each datetime column, and the differences between such columns.

    A column with a monotone constraint gets none, since they would bypass it.
    """
    data = problem.data
    columns = [
        index
        for index, column in data.schema.encoded_columns.items()
        if column.kind == "datetime" and (problem.monotone is None or not problem.monotone[index])
    ]
    if not columns:
        return DerivedFeatures()
    sample_size = get_profile_sample_size(data.n_columns, data.is_sparse)  # a stream has these rows in memory
    sample = RowSample(data.table, sample_size, problem.collective).read()[:, columns]
    sample = sample.toarray() if data.is_sparse else sample
    transforms = map(fit_calendar_transform, itertools.repeat(data.schema), columns, sample.T)
    differences = create_arithmetic_features(
        (pair, "difference")
        for pair in itertools.combinations(columns[:MAX_DIFFERENCE_COLUMNS], 2)
        if problem.allows_derived_from(pair)
    )
    return DerivedFeatures(transforms=tuple(filter(None, transforms))) + differences

"""Derived features as expressions. Each rounds exactly as the kernel of its transform does."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from boostcore.data.derived.arithmetic import ArithmeticTransform
from boostcore.data.derived.calendar import CalendarTransform, compute_calendar_parts
from boostcore.data.derived.lookups import CategoryLookup, ProjectionLookup
from boostcore.data.derived.oblique import CompoundArithmetic, Projection
from boostcore.formats.writers.expansion.expression import (
    Expression,
    apply_operator,
    floor,
    look_up,
    replace_missing,
    take,
    where,
)
from boostcore.model.model import Model

PAIR_KEY_RADIX = 2**24  # the key of a category pair is first_id * PAIR_KEY_RADIX + second_id
MAX_PROJECTION_KEY = 2.0**62


def expand_features(model: Model, columns: Sequence[Expression], format_name: str) -> list[Expression]:
    """Return the derived features of `model`, given the converted value of each column of its schema.

    Raises ValueError, naming the features, for a transform that has no entry in EXPANDERS.
    """
    features: list[Expression] = []
    for transform in model.derived.transforms:
        expand = EXPANDERS.get(type(transform))
        outputs = expand(transform, [columns[source] for source in transform.sources]) if expand else None
        if outputs is None:
            raise ValueError(
                f"format={format_name!r} does not support the derived features "
                f"{transform.get_feature_names(model.schema)[:3]} ({type(transform).__name__})."
            )
        features += outputs
    return features


def _apply_arithmetic(operation: str, lhs: Expression, rhs: Expression) -> Expression:
    if operation == "ratio":  # a denominator of -0 counts as 0, and SQL has no division by 0
        return where(apply_operator("equal", rhs, 0), lhs * math.inf, lhs / rhs)
    return {"difference": lhs - rhs, "product": lhs * rhs}[operation]


def _project_sources(sources: list[Expression], coefficients: np.ndarray) -> Expression:
    terms = (
        replace_missing(source, missing_term, source * factor)
        for source, (factor, missing_term) in zip(sources, coefficients.T.tolist(), strict=True)
    )
    return reduce(Expression.__add__, terms)


def _compute_projection_key(sources: list[Expression], coefficients: np.ndarray) -> Expression:
    total = _project_sources(sources, coefficients)
    return where(total < MAX_PROJECTION_KEY, where(total > -MAX_PROJECTION_KEY, floor(total), 0), 0)


def _compute_category_key(codes: list[Expression]) -> Expression:
    ids = [where(code < 0, 0, where(code < PAIR_KEY_RADIX - 1, floor(code) + 1, 0)) for code in codes]
    return ids[0] if len(ids) == 1 else ids[0] * PAIR_KEY_RADIX + ids[1]


def _expand_arithmetic(transform: ArithmeticTransform, sources: list[Expression]) -> list[Expression]:
    return [_apply_arithmetic(transform.operation, *sources)]


def _expand_category_lookup(transform: CategoryLookup, sources: list[Expression]) -> list[Expression]:
    return look_up(_compute_category_key(sources), transform.keys, transform.values)


def _expand_projection_lookup(transform: ProjectionLookup, sources: list[Expression]) -> list[Expression]:
    return look_up(_compute_projection_key(sources, transform.coefficients), transform.keys, transform.values)


def _expand_calendar(transform: CalendarTransform, sources: list[Expression]) -> list[Expression]:
    shift: Expression | float = float(transform.shifts[0])
    if len(transform.transitions):
        shift = take(transform.shifts, apply_operator("search", sources[0], data=transform.transitions))
    parts = compute_calendar_parts(sources[0] + shift, floor)
    return [parts[part] for part in transform.parts]


def _expand_compound_arithmetic(transform: CompoundArithmetic, sources: list[Expression]) -> list[Expression]:
    first_result = _apply_arithmetic(transform.operations[0], *sources[:2])
    return [_apply_arithmetic(transform.operations[1], first_result, sources[2])]


# By exact type, since a subclass may compute other features.
EXPANDERS: dict[type, Callable[[Any, list[Expression]], list[Expression]]] = {
    ArithmeticTransform: _expand_arithmetic,
    CategoryLookup: _expand_category_lookup,
    ProjectionLookup: _expand_projection_lookup,
    CalendarTransform: _expand_calendar,
    CompoundArithmetic: _expand_compound_arithmetic,
    Projection: lambda transform, sources: [_project_sources(sources, transform.coefficients)],
}

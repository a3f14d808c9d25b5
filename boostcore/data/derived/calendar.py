"""Calendar features of a datetime column, in the column's time zone."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from boostcore.data.derived.time_zones import get_utc_offsets
from boostcore.data.derived.transform import FeatureTransform
from boostcore.data.schema import Schema
from boostcore.runtime.stored_types import stored_as

CalendarPart = Literal["time_of_day", "weekday", "day_of_month", "day_of_year"]

SECONDS_PER_DAY = 86_400
DAYS_PER_ERA = 146_097  # 400 Gregorian years
DAYS_FROM_ERA_TO_EPOCH = 719_468  # from 1 March of the year 0 to 1 January 1970
# A part is used if the column covers this many days: enough cycles to distinguish it from a trend.
MIN_DAYS: dict[CalendarPart, float] = {
    "time_of_day": 2,
    "weekday": 14,
    "day_of_month": 120,
    "day_of_year": 400,
}


def compute_calendar_parts(local_seconds: Any, floor: Callable[[Any], Any]) -> dict[CalendarPart, Any]:
    """Return every part of a local time, in seconds since 1970.

    It uses only arithmetic operators and `floor`, so it serves floats, arrays and the expressions of an
    exporter. All intermediate values are integers, which float64 represents exactly.

    Returns
    -------
    dict
        "time_of_day" in seconds, "weekday" from 0 for Monday, "day_of_month" from 1, and "day_of_year" from 1
        as in a leap year, so that a date has the same number in every year.
    """

    def compute_remainder(value: Any, divisor: int) -> Any:
        return value - floor(value / divisor) * divisor

    days = floor(local_seconds / SECONDS_PER_DAY)
    # Years start on 1 March here, so that a leap day is the last day of its year.
    day_of_era = compute_remainder(days + DAYS_FROM_ERA_TO_EPOCH, DAYS_PER_ERA)
    n_leap_days = (
        floor(day_of_era / 1460) - floor(day_of_era / 36_524) + floor(day_of_era / (DAYS_PER_ERA - 1))
    )
    year_of_era = floor((day_of_era - n_leap_days) / 365)
    days_since_march = day_of_era - (year_of_era * 365 + floor(year_of_era / 4) - floor(year_of_era / 100))
    months_since_march = floor((days_since_march * 5 + 2) / 153)  # every five months have 153 days
    return {
        "time_of_day": local_seconds - days * SECONDS_PER_DAY,
        "weekday": compute_remainder(days + 3, 7),  # 1 January 1970 was a Thursday
        "day_of_month": days_since_march - floor((months_since_march * 153 + 2) / 5) + 1,
        "day_of_year": compute_remainder(days_since_march + 60, 366) + 1,
    }


@stored_as("CalendarTransform")
@dataclass(frozen=True, eq=False, kw_only=True)
class CalendarTransform(FeatureTransform):
    """Parts of one datetime column. It stores the zone's rules, so prediction needs no time zone database.

    Attributes
    ----------
    sources : tuple of int
        The one column.
    parts : tuple of str
        The outputs; see `compute_calendar_parts`.
    transitions : ndarray of float64, shape (n_transitions,)
        The increasing values of the column at which the zone's UTC offset changes.
    shifts : ndarray of float64, shape (n_transitions + 1,)
        What converts a value to local seconds since 1970, before each transition and after the last.
    """

    sources: tuple[int, ...]
    parts: tuple[CalendarPart, ...]
    transitions: np.ndarray = field(default_factory=lambda: np.empty(0))
    shifts: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def __post_init__(self) -> None:
        self._check_sources(1, 1)
        if not self.parts or not set(self.parts) <= set(get_args(CalendarPart)):
            raise ValueError(f"Calendar parts must be among {get_args(CalendarPart)}; got {self.parts}.")
        arrays = (self.transitions, self.shifts)
        is_valid = all(
            array.dtype == np.float64 and array.ndim == 1 and np.isfinite(array).all() for array in arrays
        )
        if (
            not is_valid
            or len(self.shifts) != len(self.transitions) + 1
            or (np.diff(self.transitions) <= 0).any()
        ):
            raise ValueError(
                "A time zone must have increasing float64 transitions, and one more finite shift."
            )

    def __len__(self) -> int:
        return len(self.parts)

    def get_feature_names(self, schema: Schema) -> list[str]:
        return [f"{part}({schema.columns[self.sources[0]].name})" for part in self.parts]

    def create_kernel(self) -> "CalendarTransform":
        return self

    def select_outputs(self, indices: Sequence[int]) -> "CalendarTransform":
        return replace(self, parts=tuple(self.parts[index] for index in indices))

    def transform_block(self, source_values: np.ndarray, out: np.ndarray) -> None:
        values = source_values[:, 0]
        with np.errstate(invalid="ignore"):  # an infinite time has no parts
            local_seconds = values + self.shifts[np.searchsorted(self.transitions, values, "right")]
            parts = compute_calendar_parts(local_seconds, np.floor)
        for index, part in enumerate(self.parts):
            out[:, index] = parts[part]

    def transform_row(self, row: list[float]) -> list[float]:
        value = row[self.sources[0]]
        if not math.isfinite(value):
            return [math.nan] * len(self.parts)
        transitions, shifts = self._zone_lists
        parts = compute_calendar_parts(value + shifts[bisect_right(transitions, value)], math.floor)
        return [float(parts[part]) for part in self.parts]

    @cached_property
    def _zone_lists(self) -> tuple[list[float], list[float]]:
        return self.transitions.tolist(), self.shifts.tolist()


def fit_calendar_transform(schema: Schema, source: int, sample: np.ndarray) -> CalendarTransform | None:
    """Return the parts that a datetime column's range and resolution support, or None if there are none.

    Parameters
    ----------
    schema : Schema
    source : int
        The index of the column.
    sample : ndarray of shape (n_rows,)
        Its values in a sample of the training rows.

    Returns
    -------
    CalendarTransform or None
    """
    column = schema.columns[source]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    if len(sample) == 0:
        return None
    transitions, offsets = get_utc_offsets(column.time_zone)
    transform = CalendarTransform(
        sources=(source,),
        parts=get_args(CalendarPart),
        transitions=transitions - column.origin,
        shifts=offsets + column.origin,
    )
    values = np.empty((len(sample), len(transform)))
    transform.transform_block(sample[:, None], values)
    n_days = np.ptp(sample) / SECONDS_PER_DAY
    n_distinct = dict(zip(transform.parts, (len(np.unique(part)) for part in values.T), strict=True))
    supported = {part for part in transform.parts if n_days >= MIN_DAYS[part] and n_distinct[part] > 1}
    if n_distinct["day_of_year"] <= 13:  # monthly data, whose weekday and day of month carry no meaning
        supported -= {"weekday", "day_of_month"}
    indices = [index for index, part in enumerate(transform.parts) if part in supported]
    return transform.select_outputs(indices) if indices else None

"""Classify and normalize one Python value: missing, number, label or time."""

import datetime
import math
import reprlib
from collections.abc import Sequence
from decimal import Decimal
from enum import Enum
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np

from boostcore.data.column import ColumnType

Label = str | int | float | bool
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MISSING_VALUE_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}  # names, to avoid importing pandas
NANOSECONDS_PER_SECOND = 10**9
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": NANOSECONDS_PER_SECOND}


def get_column_type(value: Any, input_name: str) -> ColumnType | None:
    """Return the type of column to which `value` belongs, or None if it is a missing value.

    Raises TypeError or ValueError, naming `input_name`, for an unsupported value.
    """
    if isinstance(value, str | bytes | Enum):
        return "category"
    if type(value).__name__ in MISSING_VALUE_TYPES:
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else "datetime"
    if isinstance(value, np.timedelta64):
        return None if np.isnat(value) else "duration"
    if isinstance(value, float | int | Real | Decimal | np.bool_):
        return "number" if value == value else None
    if isinstance(value, datetime.date) or hasattr(value, "to_timestamp"):
        return "datetime"
    if isinstance(value, datetime.timedelta | datetime.time):
        return "duration"
    if isinstance(value, Complex):
        raise ValueError(f"Complex data not supported: {input_name} contains {value!r}.")
    if hasattr(value, "__len__") or type(value).__str__ is object.__str__:
        raise TypeError(
            f"Unsupported value {reprlib.repr(value)} in {input_name}: each argument must be a string, "
            f"a number, a bool or a time, not {type(value).__name__}."
        )
    return "category"  # an interval, a UUID or any other type that defines __str__


def split_time(value: Any) -> tuple[int, int]:
    """Return (seconds, nanoseconds) of a duration, a time since midnight, or a datetime since 1970 in UTC."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        seconds, nanoseconds = split_times(np.array([value]))
        return int(seconds[0]), int(nanoseconds[0])
    if hasattr(value, "to_timestamp"):  # pandas.Period
        return split_time(value.to_timestamp())
    if hasattr(value, "to_numpy"):  # pandas.Timestamp or Timedelta, which have nanosecond resolution
        return split_time(value.to_numpy())
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(EPOCH, value)
    elif isinstance(value, datetime.date) and not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    if isinstance(value, datetime.datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)) - EPOCH
    return value.days * 86_400 + value.seconds, value.microseconds * 1000


def split_times(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the int64 seconds and nanoseconds of times in any unit. The result for NaT is unspecified."""
    unit = np.datetime_data(times.dtype)[0]
    if unit not in TICKS_PER_SECOND:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    ticks_per_second = TICKS_PER_SECOND[unit]
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    seconds = ticks // ticks_per_second
    return seconds, (ticks - seconds * ticks_per_second) * (NANOSECONDS_PER_SECOND // ticks_per_second)


def to_number(value: Any) -> int | float:
    """Convert an integer-valued number to int, which is exact, and any other number to float."""
    if isinstance(value, int | Integral | np.bool_):
        return int(value)
    return int(value) if math.isfinite(value) and value == int(value) else float(value)


def to_label(value: Any, input_name: str) -> Label | None:
    """Return the canonical form in which a schema stores `value` as a label, or None if it is missing."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, Enum):
        return to_label(value.value, input_name)
    kind = get_column_type(value, input_name)
    if kind == "number":
        return bool(value) if isinstance(value, bool | np.bool_) else to_number(value)
    if kind == "category":
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    if kind is None:
        return None
    seconds, nanoseconds = split_time(value)
    fraction = f".{nanoseconds:09}" if nanoseconds else ""
    return f"{np.datetime64(seconds, 's')}{fraction}" if kind == "datetime" else f"{seconds}{fraction} s"


def is_any_label_converted(values: Sequence[Any]) -> bool:
    """Return whether `to_label` changes one of `values` to a label that does not compare equal to it."""
    value_by_type = dict(zip(map(type, values), values, strict=True))
    return any(
        not isinstance(value, str) and get_column_type(value, "X") not in ("number", None)
        for value in value_by_type.values()
    )


def sort_labels(labels: set[Any]) -> list[Label]:
    """Sort labels in ascending order, with numbers before strings."""
    strings = {label for label in labels if isinstance(label, str)}
    return sorted(labels - strings) + sorted(strings)


def get_time_zone_name(zone: Any) -> str | None:
    """Return the IANA name of a tzinfo or of a dtype's zone, else its offset as "+0530"; None for UTC."""
    if zone is None or isinstance(zone, str):
        name = zone
    else:  # the attributes of zoneinfo, pytz and dateutil
        file_name = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
        name = getattr(zone, "key", None) or getattr(zone, "zone", None)
        if name is None and "/" in file_name and not file_name.startswith("/"):
            name = file_name
        name = name or datetime.datetime(2001, 1, 1, tzinfo=zone).strftime("%z")
    return None if name in ("UTC", "+0000", "+00:00") else name

"""Decide at fit whether the strings of a column are labels, or denote numbers, datetimes or durations."""

from collections.abc import Sequence
from dataclasses import replace

from boostcore.data.column import Column, ColumnType
from boostcore.data.ingest.column_chunk import MAX_EXACT_INTEGER
from boostcore.data.ingest.format_inference import (
    MAX_FEW_LABELS,
    are_codes,
    infer_format,
    sample_evenly,
    select_present_texts,
)
from boostcore.data.ingest.scalars import get_time_zone_name
from boostcore.data.ingest.string_parser import may_parse
from boostcore.data.limits import LIMITS
from boostcore.data.string_format import DEFAULT_FORMAT, StringFormat

# In a column of more than MAX_FEW_LABELS distinct strings, this fraction may be invalid and become missing.
MAX_INVALID_FRACTION = 0.1
MIN_FIXED_WIDTH_CODE_LENGTH = 3


def infer_parsed_column(name: str, strings: Sequence[str], options: StringFormat) -> Column | None:
    """Return the schema entry for a column of the sorted, distinct `strings`, or None if they are labels.

    Raises ValueError if the decimal mark or the order of day and month is ambiguous.
    """
    sample = select_present_texts(sample_evenly(strings), options)
    if 2 * sum(may_parse(text, options) for text in sample) <= len(sample):
        return None
    texts = select_present_texts(strings, options)
    inferred = infer_format(texts, options)
    if inferred is None:
        return None
    best = inferred.best
    max_invalid = MAX_INVALID_FRACTION * len(texts) if len(texts) > MAX_FEW_LABELS else 0
    if len(best.invalid_texts) > max_invalid:
        return None
    n_codes: int | None = 0
    if best.kind == "number":
        if are_codes(texts, best):
            return None
        valid_texts = [text for text, value in zip(texts, best.values, strict=True) if value is not None]
        if all(map(str.isdecimal, valid_texts)):
            n_codes = _count_codes(valid_texts, has_other_strings=len(valid_texts) < len(strings))
    if n_codes is None:
        return None
    inferred.check_unambiguous(name)
    # Among codes, a string that is not a number is an unseen label.
    string_format = replace(best.string_format, is_lenient=bool(best.invalid_texts or n_codes))
    zones = {getattr(value, "tzinfo", None) for value in best.values} if best.kind == "datetime" else set()
    time_zone = max(filter(None, map(get_time_zone_name, zones)), default=None)
    return Column(
        name=name, kind=best.kind, string_format=string_format, n_codes=n_codes, time_zone=time_zone
    )


def infer_mixed_format(
    name: str, strings: Sequence[str], kind: ColumnType, options: StringFormat
) -> StringFormat | None:
    """Return the format of `strings` in a column whose other values have type `kind`, or None if invalid."""
    texts = select_present_texts(strings, options)
    if not texts:
        return DEFAULT_FORMAT
    inferred = infer_format(texts, options, [kind])
    if (
        inferred is None
        or inferred.best.invalid_texts
        or (kind == "number" and are_codes(texts, inferred.best))
    ):
        return None
    inferred.check_unambiguous(name)
    return inferred.best.string_format


def _count_codes(integers: Sequence[str], has_other_strings: bool) -> int | None:
    """Return `Column.n_codes` for distinct strings of digits, or None if they are only labels.

    A cell such as "?" explains why a CSV reader returned strings, so then only a fixed width suggests codes.
    """
    widths = set(map(len, integers))
    if max(widths) >= len(str(MAX_EXACT_INTEGER)):
        return None
    is_fixed_width = len(widths) == 1 and min(widths) >= MIN_FIXED_WIDTH_CODE_LENGTH
    if has_other_strings and not is_fixed_width:
        return 0
    if len(integers) <= MAX_FEW_LABELS:
        return 0 if has_other_strings else None
    if max(map(int, integers)) >= LIMITS["categories"]:  # too large for the key of a target statistic
        return None if is_fixed_width else 0
    return len(integers)

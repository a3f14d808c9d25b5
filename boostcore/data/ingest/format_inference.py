"""Choose the format of a string column from its distinct values, so that row order has no effect."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from boostcore.data.column import ColumnType
from boostcore.data.ingest.string_parser import CURRENCY, PARSERS, is_missing_token, split_number
from boostcore.data.string_format import StringFormat

SAMPLE_SIZE = 64  # the values that are parsed to decide whether a format is worth testing on all
MAX_FEW_LABELS = 30  # with so few distinct values, categorical splits lose little against thresholds
ZERO_PADDED_INTEGER = re.compile(r"0\d+")
DECIMAL_POINT_CURRENCIES = ("$", "US$", "USD", "£", "GBP", "¥", "₹")


class Interpretation(NamedTuple):
    """The result of parsing the distinct strings of a column with one format."""

    kind: ColumnType
    string_format: StringFormat
    values: list[Any]  # None for an invalid string
    invalid_texts: list[str]


class InferredFormat(NamedTuple):
    """The interpretation with the fewest invalid strings, and any other that the strings do not rule out.

    Attributes
    ----------
    best : Interpretation
    alternative : Interpretation or None
        It has as few invalid strings as `best` but other values, or it parses a string that `best` cannot.
    example : str
        A string on which the two differ.
    """

    best: Interpretation
    alternative: Interpretation | None = None
    example: str = ""

    def check_unambiguous(self, column_name: str) -> None:
        """Raise ValueError, naming the parameter that selects the format, if there is an alternative."""
        if self.alternative is None:
            return
        if self.best.kind == "number":
            field_name = "decimal mark"
            hint = "Pass decimal='point' or decimal='comma' (--decimal point or --decimal comma)"
        else:
            field_name = "order of day, month and year"
            hint = "Pass a format such as date_format='%d/%m/%Y' (--date-format %d/%m/%Y)"
        problem = "ambiguous"
        if self.example in self.best.invalid_texts:
            problem = "inconsistent"
            hint = "Write all values in one notation"
        raise ValueError(
            f"The {field_name} in column {column_name!r} is {problem}, as in {self.example!r}. {hint}, "
            "or list the column in categorical_features (--categorical-features) if it contains labels."
        )


def select_present_texts(texts: Sequence[str], options: StringFormat) -> list[str]:
    """Return the stripped `texts`, without those that denote a missing value."""
    return [text for text in map(str.strip, texts) if not is_missing_token(text, options)]


def are_codes(texts: Sequence[str], numbers: Interpretation) -> bool:
    """Return whether `texts` are labels, although `numbers` parses most: 007 and 12, or 4G and 5G."""
    unit = numbers.string_format.unit
    if unit.isalpha() and not CURRENCY.fullmatch(unit):
        has_space = any(" " in text for text in texts)
        return len(texts) <= MAX_FEW_LABELS and (bool(numbers.invalid_texts) or not has_space)
    is_padded = any(map(ZERO_PADDED_INTEGER.fullmatch, texts))
    return is_padded and not any("." in text or "," in text for text in texts)


def infer_format(
    texts: Sequence[str],
    options: StringFormat,
    kinds: Sequence[ColumnType] = ("number", "datetime", "duration"),
    prefers_point: bool = True,
) -> InferredFormat | None:
    """Find the format that parses the most of `texts`.

    Parameters
    ----------
    texts : sequence of str
        The result of `select_present_texts`, in a deterministic order.
    options : StringFormat
        The fields that the user specified.
    kinds : sequence of {"number", "datetime", "duration"}
        The column types to test.
    prefers_point : bool
        Whether 1.250 is 1.25 in a column that has no comma and no currency.

    Returns
    -------
    InferredFormat or None
        None if no format parses a third of a sample of `texts`.
    """
    sample = sample_evenly(texts)
    if options.date_formats:  # they take precedence, because a format such as %Y%m%d matches integers
        kinds = sorted(kinds, key=lambda kind: kind != "datetime")
    results = []
    for kind in kinds:
        formats = [
            string_format
            for string_format in _iter_candidates(kind, texts, sample, options, prefers_point)
            if 3 * len(interpret(sample, kind, string_format).invalid_texts) <= 2 * len(sample)
        ]
        if formats:
            results.append(_compare_formats(texts, kind, formats))
            if not results[-1].best.invalid_texts:
                break
    return min(results, key=lambda result: len(result.best.invalid_texts), default=None)


def sample_evenly(texts: Sequence[str]) -> Sequence[str]:
    return texts[:: max(1, len(texts) // SAMPLE_SIZE)]


def interpret(texts: Sequence[str], kind: ColumnType, string_format: StringFormat) -> Interpretation:
    parse = PARSERS[kind]
    values = [parse(text, string_format) for text in texts]
    invalid_texts = [text for text, value in zip(texts, values, strict=True) if value is None]
    return Interpretation(kind, string_format, values, invalid_texts)


def _iter_candidates(
    kind: ColumnType, texts: Sequence[str], sample: Sequence[str], options: StringFormat, prefers_point: bool
) -> Iterator[StringFormat]:
    """Yield the formats to test. One that leaves the decimal mark or the date order open comes first."""
    base_format = StringFormat(missing_tokens=options.missing_tokens)
    if kind == "duration":
        yield base_format
    elif kind == "datetime":
        user_format = replace(base_format, date_formats=options.date_formats)
        yield user_format
        if not options.date_formats or not any(interpret(sample, kind, user_format).values):
            yield from (replace(base_format, date_order=order) for order in ("dmy", "mdy", "ymd"))
    elif units := Counter(fields[-1] for fields in map(split_number, sample) if fields):
        currencies = [unit for unit, _ in units.most_common() if CURRENCY.fullmatch(unit)]
        unit = currencies[0] if currencies else units.most_common(1)[0][0]
        base_format = replace(base_format, unit=unit, decimal=options.decimal)
        if options.decimal is not None:
            yield base_format
        elif any("," in text for text in texts) or (
            (currencies or not prefers_point) and any("." in text for text in texts)
        ):
            yield from (replace(base_format, decimal=mark) for mark in ("point", "comma"))
        else:
            yield base_format
    else:
        yield base_format  # parses true, false and inf


def _compare_formats(texts: Sequence[str], kind: ColumnType, formats: list[StringFormat]) -> InferredFormat:
    interpretations: list[Interpretation] = []
    for string_format in formats:
        interpretation = interpret(texts, kind, string_format)
        is_default_reading = string_format.unit in DECIMAL_POINT_CURRENCIES or (
            kind == "datetime" and string_format.date_order is None
        )
        if is_default_reading and not interpretation.invalid_texts and not interpretations:
            return InferredFormat(interpretation)
        interpretations.append(interpretation)
    best, *others = sorted(interpretations, key=lambda each: len(each.invalid_texts))
    for other in others:
        is_tied = len(other.invalid_texts) == len(best.invalid_texts)
        for text, best_value, value in zip(texts, best.values, other.values, strict=True):
            if value is not None and value != best_value and (is_tied or best_value is None):
                return InferredFormat(best, other, text)
    return InferredFormat(best)

"""Determines the type and the format of a text column from a profile of its cells, or raises ValueError."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow
from pyarrow import compute

from boostcore.cli.cell_conversion import (
    ColumnSource,
    DistinctCells,
    ParsedType,
    PlainCast,
    cast_plain_cells,
    create_invalid_cell_error,
    is_text,
    normalize_label,
)
from boostcore.data.column import Column, ColumnType
from boostcore.data.ingest.format_inference import (
    InferredFormat,
    are_codes,
    infer_format,
    interpret,
    sample_evenly,
    select_present_texts,
)
from boostcore.data.ingest.string_parser import CURRENCY, NUMERIC_DATE
from boostcore.data.string_format import DEFAULT_FORMAT, DecimalMark, StringFormat

MAX_PROFILE_TEXTS = 100_000  # an invalid cell after this many distinct ones is rejected when it is converted
N_EXAMPLES_PER_BATCH = 16
MALFORMED_PATTERNS: dict[ParsedType, re.Pattern[str]] = {
    "datetime": re.compile(rf"{NUMERIC_DATE.pattern}([T ,].*)?|\d\d?:\d\d.*"),
    "number": re.compile(rf"([-+(<>=~' ]|{CURRENCY.pattern})*\d[\d.,' ]*([-%)]| [^\W\d]{{1,4}})?"),
}


@dataclass
class ColumnProfile:
    """The cells of one column, summarized for `infer_format`.

    Attributes
    ----------
    texts : dict of str to None
        The distinct cells in file order. A batch that Arrow can cast contributes only examples.
    has_only_integers : bool
        Whether every cell is an int64 or missing.
    is_categorical : bool
        Whether a Parquet file declares the column as categorical.
    """

    texts: dict[str, None] = field(default_factory=dict)
    has_only_integers: bool = True
    is_categorical: bool = False

    def add_cells(self, cells: Any, missing_tokens: tuple[str, ...]) -> Any:
        """Add an Arrow array, and return it in the form that `convert_cells` converts fastest."""
        if pyarrow.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
            self.is_categorical |= is_text(cells)
        if not is_text(cells):
            return cells
        cells = cells.cast(pyarrow.string())
        cast = cast_plain_cells(cells, missing_tokens)
        self.has_only_integers &= cast is not None and pyarrow.types.is_integer(cast.values.type)
        if cast is not None:
            self.texts.update(dict.fromkeys(_select_examples(cells, cast)))
            return cast
        if len(self.texts) >= MAX_PROFILE_TEXTS:
            return cells
        encoded = cells.dictionary_encode()
        self.texts.update(dict.fromkeys(encoded.dictionary.to_pylist()))
        return DistinctCells(encoded)


def _select_examples(cells: Any, cast: PlainCast) -> list[str]:
    """Return the first cells, and others that determine the format: a fraction or a zero-padded integer."""
    if cast.values.null_count:
        cells = cells.filter(cast.values.is_valid())
    examples = cells[:N_EXAMPLES_PER_BATCH].to_pylist()
    if cast.decimal is not None:
        mark = "." if cast.decimal == "point" else ","
        # A mark followed by three digits could separate thousands.
        if not any(len(text.partition(mark)[2]) not in (0, 3) for text in examples):
            for pattern in (f"[{mark}]", rf"[{mark}](\d\d?|\d{{4,}})$|^-?(0|\d{{4,}})[{mark}]"):
                examples += cells.filter(compute.match_substring_regex(cells, pattern))[:1].to_pylist()
    elif pyarrow.types.is_integer(cast.values.type):
        cells = compute.ascii_ltrim_whitespace(cells)
        is_padded = compute.and_(
            compute.starts_with(cells, "0"), compute.greater(compute.binary_length(cells), 1)
        )
        examples += cells.filter(is_padded)[:1].to_pylist()
    return examples


class TypeInference:
    """Chooses the ColumnSource of each column of a table.

    Parameters
    ----------
    profiles : dict of str to ColumnProfile
    options : StringFormat
        The values of --decimal, --date-format and --missing.
    prefers_point : bool
        False if the delimiter is the semicolon, whose users typically write one thousand as 1.000.
    """

    def __init__(
        self, profiles: dict[str, ColumnProfile], options: StringFormat, prefers_point: bool
    ) -> None:
        self.profiles = profiles
        self.options = options
        self.prefers_point = prefers_point
        self._decimal_marks: set[DecimalMark] | None = None

    def get_label_source(self, name: str, parsed_type: ParsedType = "label") -> ColumnSource:
        return ColumnSource(name, parsed_type, StringFormat(missing_tokens=self.options.missing_tokens))

    def infer_source(self, name: str, extra_hint: str = "") -> ColumnSource:
        """Return the narrowest type that accepts every cell of the column `name`.

        A column in which at least half of the distinct values are numbers, dates or durations is never
        inferred to be labels: it raises ValueError, with `extra_hint` appended to the message.
        """
        if self.profiles[name].is_categorical:
            return self.get_label_source(name, "category")
        texts = self._get_texts(name, self.options)
        if not texts:
            return ColumnSource(name, "number", replace(self.options, date_formats=()))
        inferred = infer_format(texts, self.options, prefers_point=self.prefers_point)
        if inferred is None or 2 * len(inferred.best.invalid_texts) > len(texts):
            _check_not_malformed(name, texts, extra_hint)
            return self.get_label_source(name)
        if inferred.best.kind == "number" and are_codes(texts, inferred.best):
            return self.get_label_source(name)
        source = self._create_source(name, inferred, extra_hint)
        if all(isinstance(value, bool) for value in inferred.best.values):
            return source._replace(parsed_type="boolean")
        return self._narrow_to_integer(source)

    def require_source(
        self, name: str, kind: ColumnType = "number", model_format: StringFormat | None = None
    ) -> ColumnSource:
        """Return a source of type `kind`, or raise ValueError if the column `name` has an invalid cell.

        `model_format` applies where no flag overrides it, unless the cells are in another notation.
        """
        fitted_format = model_format or DEFAULT_FORMAT
        options = replace(
            self.options, missing_tokens=(*fitted_format.missing_tokens, *self.options.missing_tokens)
        )
        texts = self._get_texts(name, options)
        source = ColumnSource(name, kind, _override_format(fitted_format, options))  # type: ignore[arg-type]
        invalid_texts = interpret(texts, kind, source.string_format).invalid_texts
        is_decimal_open = kind == "number" and source.string_format.decimal is None and not self.prefers_point
        if not texts or not (invalid_texts or is_decimal_open):
            return source
        inferred = infer_format(texts, options, [kind], self.prefers_point)
        is_usable = inferred is not None and _is_unit_compatible(inferred, model_format)
        if (
            inferred is not None
            and is_usable
            and not (inferred.best.invalid_texts and fitted_format.is_lenient)
        ):
            return self._create_source(name, inferred)
        if invalid_texts and not fitted_format.is_lenient:
            raise create_invalid_cell_error(source, invalid_texts[0])
        return source

    def match_column(self, name: str, column: Column) -> ColumnSource:
        """Return the source that matches a fitted model's `column`, even if the cells suggest another."""
        if column.is_all_missing or column.kind == "text":
            return self.get_label_source(name)
        if column.kind == "hashed_category":
            return self.get_label_source(name, "verbatim")
        if column.labels is not None:
            return self.match_labels(name, column.labels.tolist())
        source = self.require_source(name, column.kind, column.string_format or DEFAULT_FORMAT)
        return self._narrow_to_integer(source) if column.origin else source

    def match_labels(self, name: str, labels: list[object]) -> ColumnSource:
        """Return the source with which the parsed cells can be compared with the known `labels`."""
        strings = [label for label in labels if isinstance(label, str)]
        if labels and not strings:
            return self._narrow_to_integer(self.require_source(name))
        is_normalized = all(label == normalize_label(label) for label in strings)
        return self.get_label_source(name, "label" if is_normalized else "verbatim")

    def _get_texts(self, name: str, options: StringFormat) -> list[str]:
        return select_present_texts(list(self.profiles[name].texts), options)

    def _narrow_to_integer(self, source: ColumnSource) -> ColumnSource:
        """Read a column of integers as int64, because float64 might round them."""
        is_integer = source.parsed_type == "number" and self.profiles[source.name].has_only_integers
        return source._replace(parsed_type="integer") if is_integer else source

    def _create_source(self, name: str, inferred: InferredFormat, extra_hint: str = "") -> ColumnSource:
        """Validate `inferred`. An ambiguous decimal mark is the one that the other columns have."""
        best = inferred.best
        if inferred.alternative is not None and best.kind == "number" and not best.invalid_texts:
            if self._decimal_marks is None:
                self._decimal_marks = set(self._iter_decimal_marks())
            if len(self._decimal_marks) == 1:
                (decimal,) = self._decimal_marks
                return ColumnSource(name, "number", replace(best.string_format, decimal=decimal))
        source = ColumnSource(name, best.kind, best.string_format)  # type: ignore[arg-type]
        if best.invalid_texts and inferred.example not in best.invalid_texts:
            raise create_invalid_cell_error(source, best.invalid_texts[0], extra_hint)
        inferred.check_unambiguous(name)
        return source

    def _iter_decimal_marks(self) -> Iterable[DecimalMark]:
        """Yield the decimal mark of each numeric column that has an unambiguous one."""
        for name in self.profiles:
            inferred = infer_format(self._get_texts(name, self.options), self.options, ["number"], False)
            if inferred is not None and inferred.alternative is None and not inferred.best.invalid_texts:
                decimal = inferred.best.string_format.decimal
                if decimal is not None:
                    yield decimal


def _check_not_malformed(name: str, texts: list[str], extra_hint: str) -> None:
    """Raise ValueError if most `texts` resemble dates or numbers, although no one format parses them."""
    sample = sample_evenly(texts)
    for parsed_type, pattern in MALFORMED_PATTERNS.items():
        matches = list(filter(pattern.fullmatch, sample))
        if 2 * len(matches) > len(sample):
            raise create_invalid_cell_error(ColumnSource(name, parsed_type), matches[-1], extra_hint)


def _override_format(fitted_format: StringFormat, options: StringFormat) -> StringFormat:
    return replace(
        fitted_format,
        decimal=options.decimal or fitted_format.decimal,
        date_formats=options.date_formats or fitted_format.date_formats,
        date_order=None if options.date_formats else fitted_format.date_order,
        missing_tokens=options.missing_tokens,
    )


def _is_unit_compatible(inferred: InferredFormat, fitted_format: StringFormat | None) -> bool:
    """Return whether numbers with the inferred unit have the scale of those at fit."""
    unit = inferred.best.string_format.unit
    if fitted_format is None or unit in ("", fitted_format.unit):
        return True
    return not fitted_format.unit and CURRENCY.fullmatch(unit) is not None

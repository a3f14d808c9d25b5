"""Warnings about rows that are valid input for the model, but probably indicate an error in the file."""

import sys
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from typing import Any

import pyarrow
from pyarrow import compute

from boostcore.cli.terminal import format_count
from boostcore.data.schema import Schema


def warn_on_suspicious_rows(schema: Schema, batches: Iterator[Any]) -> Iterator[Any]:
    """Yield the Arrow tables `batches`, then warn about unseen labels and rows with no feature value."""
    labels_by_column = _get_string_labels(schema)
    unseen_counts: Counter[str] = Counter()
    unseen_examples: dict[str, str] = {}
    n_all_missing_rows = 0
    for batch in batches:
        missing_masks = (column.is_null() for column in batch.columns[: len(schema)])
        n_all_missing_rows += compute.sum(reduce(compute.and_, missing_masks)).as_py() or 0
        for name, labels in labels_by_column.items():
            values = batch[name].drop_null().cast(labels.type)
            unseen_values = values.filter(compute.invert(compute.is_in(values, labels)))
            if len(unseen_values):
                unseen_counts[name] += len(unseen_values)
                unseen_examples.setdefault(name, unseen_values[0].as_py()[:60])
        yield batch
    for name, n_rows in unseen_counts.items():
        example = unseen_examples[name]
        has_omitted_labels = schema.columns[schema.names.index(name)].n_omitted_labels > 0
        description = "that are new or had a single training row" if has_omitted_labels else "not seen at fit"
        _print_warning(
            f"labels of column {name!r} {description}, such as {example!r}, are treated as missing", n_rows
        )
    if n_all_missing_rows:
        _print_warning("every feature is missing, as in a row of units or a footnote", n_all_missing_rows)


def _get_string_labels(schema: Schema) -> dict[str, Any]:
    """Return an Arrow array of the string labels of each column that treats others as missing."""
    labels_by_column = {}
    for column in schema.columns:
        strings = [label for label in column.retained_labels if isinstance(label, str)]
        if strings and not column.has_text:  # an unseen label with text still has its n-grams
            labels_by_column[column.name] = pyarrow.array(strings)
    return labels_by_column


def _print_warning(message: str, n_rows: int) -> None:
    print(f"Warning: {message} ({format_count(n_rows, 'row')}).", file=sys.stderr)

"""Formats text and tables for the terminal, and validates the output path."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boostcore.model.importance import compute_importance
from boostcore.model.model import Model

MAX_LISTED_ITEMS = 6
IMPORTANCE_BAR_WIDTH = 20  # characters


def escape_text(value: Any) -> str:
    """Return `str(value)`, escaped if it has control characters that could move the cursor or end a line."""
    text = str(value)
    return text if text.isprintable() else repr(text)


def format_list(items: Iterable[Any]) -> str:
    """Join the first MAX_LISTED_ITEMS items, and append the number of omitted ones."""
    texts = [escape_text(item) for item in items]
    n_omitted = len(texts) - MAX_LISTED_ITEMS
    suffix = f" and {n_omitted:,} more" if n_omitted > 0 else ""
    return ", ".join(texts[:MAX_LISTED_ITEMS]) + suffix


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    unit = singular if count == 1 else (plural or f"{singular}s")
    return f"{count:,} {unit}"


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    """Print `rows` in aligned columns. `alignments` has "<" (left) or ">" (right) for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            f"{cell:{alignment}{width}}"
            for cell, alignment, width in zip(row, alignments, widths, strict=True)
        )
        print("  " + "  ".join(cells).rstrip())


def print_scores(scores: Mapping[str, Any]) -> None:
    rows = [("metric", "model", "constant", "better")]
    for name, score in scores.items():
        direction = "higher" if score.higher_is_better else "lower"
        rows.append((name, f"{score.model:#.5g}", f"{score.constant:#.5g}", direction))
    print_table(rows, "<>><")


def print_importances(model: Model, max_columns: int | None = None) -> None:
    """Print the `max_columns` columns with the highest gain, or all columns in schema order if None."""
    gains = compute_importance(model, "gain")
    gain_fractions = gains / (gains.sum() or 1)
    order = np.arange(len(gains)) if max_columns is None else np.argsort(-gains, kind="stable")[:max_columns]
    rows = [("column", "kind", "gain", "")]
    for index in order:
        column = model.schema.columns[index]
        type_text = column.kind if column.labels is None else f"{column.kind} ({column.n_training_labels:,})"
        bar = "#" * round(IMPORTANCE_BAR_WIDTH * gain_fractions[index])
        rows.append((escape_text(column.name), type_text, f"{gain_fractions[index]:.1%}", bar))
    print_table(rows, "<<><")


def print_saved_file(path: str) -> None:
    n_kilobytes = max(1, round(Path(path).stat().st_size / 1000))
    print(f"Saved {escape_text(path)} ({n_kilobytes:,} kB).")


def check_output_path(path: str | None, input_paths: Iterable[str]) -> None:
    """Raise ValueError, before any long computation, if `path` cannot be created or is an input file."""
    if path is None:
        return
    if Path(path).is_dir() or not Path(path).parent.is_dir():
        raise ValueError(f"--output must be a file in an existing directory; got {path}.")
    existing_paths = filter(os.path.exists, input_paths)  # excludes standard input
    if Path(path).exists() and any(os.path.samefile(path, input_path) for input_path in existing_paths):
        raise ValueError(f"--output would overwrite the input file {path}.")

"""Decides whether a column of strings has plain labels, labels that are made of words, or free text."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from boostcore.data.column import Column

MIN_DISTINCT_TEXTS = 50  # fewer labels have enough rows each
MIN_ROWS_FOR_FEWER_TEXTS = 16  # unless most of them are in one row only
SAMPLE_SIZE = 256
MIN_MEAN_WORDS = 1.25  # codes and identifiers have one
MIN_DISTINCT_WORDS = 8  # "store 1", "store 2" and so on have one
MIN_MEAN_CODE_TOKENS = 3  # for a list of tokens that contain digits, such as "A12 B7 C3"
MAX_MEAN_LABEL_WORDS = 10
MAX_DISTINCT_LABEL_FRACTION = 0.8

# Two characters of a script without spaces (Thai, Lao, Myanmar, Khmer, Japanese, Chinese), or a run of other
# characters between separators that has no digit. The letters in a hash or a serial number are not words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
SEPARATORS = r"\s,;:/|()\[\]\"'!?&+" + "\u3000-\u303f\uff0c"
WORD = re.compile(
    rf"[{UNSPACED}]{{1,2}}|(?<![^{SEPARATORS}{UNSPACED}])[^\W\d_][^\d{SEPARATORS}{UNSPACED}]*+(?!\d)"
)
TOKEN = re.compile(rf"[{UNSPACED}]{{1,2}}|[^{SEPARATORS}{UNSPACED}]+")


def detect_text(column: Column, n_rows: int) -> Column:
    """Return a categorical `column` as it is, with `has_text`, or as a text column without labels."""
    labels: Any = () if column.labels is None or column.has_converted_labels else column.labels
    has_few_repeats = len(labels) > MAX_DISTINCT_LABEL_FRACTION * n_rows
    if len(labels) < (MIN_ROWS_FOR_FEWER_TEXTS if has_few_repeats else MIN_DISTINCT_TEXTS):
        return column
    if not isinstance(labels[0], str):  # numbers sort before strings
        return column
    sample = labels[:: -(-len(labels) // SAMPLE_SIZE)]
    joined = " ".join(label[:1000] for label in sample)
    tokens = TOKEN.findall(joined)
    mean_tokens = len(tokens) / len(sample)
    if mean_tokens < MIN_MEAN_WORDS:
        return column
    words = WORD.findall(joined)
    has_words = len(set(words)) >= MIN_DISTINCT_WORDS and len(words) >= 0.8 * len(sample)
    if not (has_words or (mean_tokens >= MIN_MEAN_CODE_TOKENS and _has_vocabulary(tokens))):
        return column
    if has_few_repeats or mean_tokens > MAX_MEAN_LABEL_WORDS:
        return Column(name=column.name, kind="text", has_text=True)
    return replace(column, has_text=True)


def _has_vocabulary(tokens: list[str]) -> bool:
    """Return whether many tokens that start with a letter recur, unlike the parts of a serial number."""
    counts = [count for token, count in Counter(tokens).items() if count > 1 and token[0].isalpha()]
    return len(counts) >= 2 * MIN_DISTINCT_WORDS and sum(counts) >= len(tokens) / 2

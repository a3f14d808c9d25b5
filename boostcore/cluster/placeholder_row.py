"""The input from which an engine learns the types of a lazy prediction, before any data is computed."""

import numpy as np

from boostcore.data.table_views import ArrayTable
from boostcore.model.model import Model


def create_placeholder_row(model: Model, has_offset: bool) -> tuple[ArrayTable, np.ndarray | None]:
    """Return X with one row of missing values, and its offset of zeros if `has_offset`."""
    raw_values = {column: [None] for column in model.schema.raw_columns}
    row = ArrayTable(np.full((1, len(model.schema)), np.nan), raw_values)
    return row, np.zeros((1, model.forest.n_outputs)) if has_offset else None

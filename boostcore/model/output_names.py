"""The names of the result columns that the command line and exported SQL queries write."""

from typing import Any

from boostcore.model.model import Model


def get_output_names(model: Model, prefix: str, n_outputs: int) -> list[str]:
    """Return `prefix` with a suffix for each output: its class, its quantile, its role or its index."""
    suffixes: Any = range(n_outputs)
    if model.classes is not None:
        suffixes = model.classes
    elif model.link_traits.predicts_mean_and_std:
        suffixes = ["mean", "spread"]
    elif model.link_traits.predicts_quantiles:
        suffixes = model.parameters.get("quantile") or suffixes
    return [f"{prefix}_{suffix}" for suffix in suffixes]

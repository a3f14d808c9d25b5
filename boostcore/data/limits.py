"""Maximum input sizes."""

LIMITS = {
    "rows": 2**31 - 1,  # per worker, because a local row index is an int32
    "columns": 2**24,
    "classes": 10_000,
    "categories": 2**24 - 1,  # per column, so that float32 represents every code exactly
}


def check_limit(quantity: str, count: int, input_name: str) -> None:
    """Raise ValueError, naming `input_name`, if `count` exceeds `LIMITS[quantity]`."""
    if count > LIMITS[quantity]:
        raise ValueError(f"{input_name} has {count:,} {quantity}, and the limit is {LIMITS[quantity]:,}.")

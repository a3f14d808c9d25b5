"""A mixed-type dataframe, and conversions of it to every supported container and memory layout."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


def make_mixed_type_frame(seed, n_rows=120):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("2021-03-27")
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "count": rng.integers(-5, 5, n_rows),
            "id": 2**60 + rng.integers(0, 100, n_rows),
            "flag": rng.random(n_rows) < 0.5,
            "city": rng.choice(["Oslo", "Åre", "東京", "", "nan", "a,b"], n_rows).tolist(),
            "grade": pd.Categorical(rng.choice(["low", "mid", "high"], n_rows)),
            "when": (start + pd.to_timedelta(rng.integers(0, 10**9, n_rows), "ms")).as_unit("ms"),
            "wait": pd.to_timedelta(rng.integers(-(10**6), 10**6, n_rows), "ms").as_unit("ms"),
        }
    )
    for name in ("size", "city", "grade", "when", "wait"):
        frame[name] = frame[name].mask(rng.random(n_rows) < 0.15)
    return frame


def replace_missing_values(frame, missing_value):
    return frame.astype(object).where(frame.notna(), missing_value)


def to_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def to_chunked_arrow(frame):
    """Return an Arrow table whose chunks have different dictionaries and nonzero buffer offsets."""
    chunks = [frame.iloc[:7], frame.iloc[7:]]
    chunks = [
        chunk.assign(grade=chunk.grade.cat.reorder_categories(category_order))
        for chunk, category_order in zip(
            chunks, (["low", "mid", "high"], ["mid", "high", "low"]), strict=True
        )
    ]
    return pa.concat_tables(to_arrow(pd.concat([chunk.iloc[:1], chunk])).slice(1) for chunk in chunks)


def to_arrow_string_views(frame):
    table = to_arrow(frame)
    return table.set_column(4, "city", table["city"].cast(pa.string_view()))


def convert_time_units(frame, unit, time_zone):
    when = frame.when.dt.as_unit(unit).dt.tz_localize("UTC").dt.tz_convert(time_zone)
    return frame.assign(when=when, wait=frame.wait.dt.as_unit(unit))


NAMED_CONTAINERS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: to_arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "objects with None": lambda frame: replace_missing_values(frame, None),
    "objects with NaN": lambda frame: replace_missing_values(frame, np.nan),
    "objects with NA": lambda frame: replace_missing_values(frame, pd.NA),
    "objects with NaT": lambda frame: replace_missing_values(frame, pd.NaT),
    "other index": lambda frame: frame.set_axis(np.zeros(len(frame))),
    "other categories": lambda frame: frame.assign(
        grade=frame.grade.cat.set_categories(["new", "mid", "low", 7, "high"], ordered=True),
        city=frame.city.astype("category"),
    ),
    "sparse dtype": lambda frame: frame.astype({"size": pd.SparseDtype(float), "count": pd.SparseDtype(int)}),
    "nanoseconds in Oslo": lambda frame: convert_time_units(frame, "ns", "Europe/Oslo"),
    "polars": lambda frame: pl.from_arrow(to_arrow(frame)),
    "polars in Tokyo": lambda frame: pl.from_arrow(to_arrow(convert_time_units(frame, "us", "Asia/Tokyo"))),
    "polars enum": lambda frame: pl.from_arrow(to_arrow(frame)).with_columns(
        pl.col("grade").cast(pl.String).cast(pl.Enum(["mid", "new", "low", "high"]))
    ),
    "arrow": to_arrow,
    "arrow in Lima": lambda frame: to_arrow(convert_time_units(frame, "ns", "America/Lima")),
    "arrow chunks": to_chunked_arrow,
    "arrow batch": lambda frame: to_arrow(frame).to_batches()[0],
    "arrow views": to_arrow_string_views,
    "records": lambda frame: frame.to_dict("records"),
    "builtin records": lambda frame: to_arrow(convert_time_units(frame, "us", "Asia/Tokyo")).to_pylist(),
    "rows of a frame": lambda frame: [row for _, row in frame.iterrows()],
    "dict of lists": lambda frame: to_arrow(frame).to_pydict(),
    "dict of series": lambda frame: dict(frame.items()),
    "structured": lambda frame: frame.to_records(index=False),
}
CONTAINERS = NAMED_CONTAINERS | {
    "object array": lambda frame: frame.to_numpy(object),
    "lists": lambda frame: frame.to_numpy(object).tolist(),
    "masked": lambda frame: np.ma.array(
        replace_missing_values(frame, "?").to_numpy(), mask=frame.isna().to_numpy()
    ),
}


def make_read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def make_unaligned(values):
    shifted = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    shifted[...] = values
    return shifted


MEMORY_LAYOUTS = {  # for float64 values that float16 represents exactly
    "fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=-1)[..., ::2],
    "reversed": lambda values: values[::-1].copy()[::-1],
    "read-only": make_read_only,
    "unaligned": make_unaligned,
    "big-endian": lambda values: values.astype(">f8"),
    "float16": lambda values: values.astype(np.float16),
    "float32": lambda values: values.astype(np.float32),
    "long double": lambda values: values.astype(np.longdouble),
    "objects": lambda values: values.astype(object),
    "list": lambda values: values.tolist(),
}

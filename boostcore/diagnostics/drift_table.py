"""The result of drift detection."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from html import escape
from typing import Any, Literal

TABLE_HEADERS = ("column", "drift", "effect", "shift", "missing", "at fit", "unseen", "outside")
MAX_DISPLAYED_ROWS = 25


@dataclass(frozen=True, kw_only=True)
class ColumnDrift:
    """The drift statistics of one column.

    Attributes
    ----------
    column : str
        The column name.
    drifted : bool
        Whether the difference from the training data is statistically significant.
    effect : float
        `shift` times the square root of the column's fraction of the total gain; 0 unless `drifted`.
    shift : float
        The total variation distance from the training distribution, corrected for sampling noise: the
        fraction of rows that would have to change to restore that distribution.
    missing, training_missing : float
        The fraction of missing values in the new rows and in the training rows.
    unseen : float
        The fraction of rows with a category that did not occur in training.
    outside : float
        The fraction of rows outside the training range, in excess of the expected fraction.
    p_value : float
        The p-value of the hypothesis that the column has the training distribution.
    """

    column: str
    drifted: bool
    effect: float
    shift: float
    missing: float
    training_missing: float
    unseen: float
    outside: float
    p_value: float

    def format_cells(self) -> tuple[str, ...]:
        """Return the text of one table row, in the order of TABLE_HEADERS."""
        fractions = (self.shift, self.missing, self.training_missing, self.unseen, self.outside)
        drift_label = "yes" if self.drifted else "-"
        return (self.column, drift_label, f"{self.effect:.3f}", *(f"{value:.1%}" for value in fractions))


@dataclass(frozen=True, kw_only=True, repr=False)
class DriftTable:
    """The drift statistics of all columns and of the raw scores. Index it by column name.

    Attributes
    ----------
    rows : tuple of ColumnDrift
        One entry per column, in descending order of `effect`.
    n_rows : int
        The number of rows that were checked.
    score_shift : float
        The change in the mean raw score, in training standard deviations. With several outputs, the change
        of largest magnitude.
    score_drifted : bool
        Whether the mean raw score of any output drifted.
    """

    rows: tuple[ColumnDrift, ...]
    n_rows: int
    score_shift: float
    score_drifted: bool

    @property
    def drifted(self) -> list[str]:
        """The names of the columns that drifted, in descending order of `effect`."""
        return [row.column for row in self.rows if row.drifted]

    @property
    def summary(self) -> str:
        """Two sentences with the number of drifted columns and the change in the mean score."""
        return (
            f"{len(self.drifted)} of {len(self)} columns drifted in {self.n_rows:,} rows. "
            f"The mean score moved by {self.score_shift:+.2f} standard deviations: "
            f"{'drift' if self.score_drifted else 'no drift'}."
        )

    def to_dicts(self) -> list[dict[str, Any]]:
        """Convert the table to dictionaries.

        Returns
        -------
        records : list of dict
            One dictionary per column, with the attributes of `ColumnDrift` as keys.
        """
        return [asdict(row) for row in self.rows]

    def to_frame(self, backend: Literal["pandas", "polars", "pyarrow"] = "pandas") -> Any:
        """Convert the table to a dataframe.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The dataframe library.

        Returns
        -------
        frame : dataframe
            One row per input column, with the attributes of `ColumnDrift` as columns.
        """
        import narwhals

        columns = {field.name: [getattr(row, field.name) for row in self] for field in fields(ColumnDrift)}
        return narwhals.from_dict(columns, backend=backend).to_native()

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[ColumnDrift]:
        return iter(self.rows)

    def __getitem__(self, column: str) -> ColumnDrift:
        for row in self.rows:
            if row.column == column:
                return row
        raise KeyError(f"There is no column named {column!r}.")

    def __repr__(self) -> str:
        grid = [TABLE_HEADERS, *(row.format_cells() for row in self.rows[:MAX_DISPLAYED_ROWS])]
        grid = [(name if name.isprintable() else repr(name), *cells) for name, *cells in grid]
        name_width, *widths = (max(map(len, cells)) for cells in zip(*grid, strict=True))
        lines = ["  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in grid]
        return "\n".join([self.summary, *lines, self._format_footer()]).rstrip()

    def _repr_html_(self) -> str:
        header = "".join(f"<th>{title}</th>" for title in TABLE_HEADERS)
        body = ""
        for row in self.rows[:MAX_DISPLAYED_ROWS]:
            cells = "".join(f"<td>{escape(cell)}</td>" for cell in row.format_cells())
            body += f"<tr>{cells}</tr>"
        return f"<p>{self.summary}</p><table><tr>{header}</tr>{body}</table><p>{self._format_footer()}</p>"

    def _format_footer(self) -> str:
        n_omitted = len(self) - MAX_DISPLAYED_ROWS
        return f"... and {n_omitted:,} more columns" if n_omitted > 0 else ""

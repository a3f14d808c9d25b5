"""The flags that describe the input files."""

import codecs
from argparse import Namespace
from dataclasses import dataclass, fields, replace

from boostcore.data.string_format import DecimalMark, StringFormat, create_string_options


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """One field for each flag. None means that the value is detected."""

    delimiter: str | None
    skip_rows: int | None
    header: bool | None
    encoding: str
    worksheet: str | None
    first_index: int | None
    decimal: DecimalMark | None
    date_format: list[str]
    missing: list[str]

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding must be a Python text encoding; got {self.encoding!r}.") from None
        if self.skip_rows is not None and self.skip_rows < 0:
            raise ValueError(f"--skip-rows must be at least 0; got {self.skip_rows}.")
        if self.delimiter is not None and (not self.delimiter or set(self.delimiter) & set('"\r\n')):
            raise ValueError(
                f"--delimiter must not be empty, a quote or a line break; got {self.delimiter!r}."
            )

    @classmethod
    def from_arguments(cls, arguments: Namespace) -> "FileOptions":
        return cls(**{field.name: getattr(arguments, field.name) for field in fields(cls)})

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name == "utf-8"

    @property
    def string_format(self) -> StringFormat:
        options = create_string_options(self.decimal, self.date_format)
        return replace(options, missing_tokens=tuple(self.missing))

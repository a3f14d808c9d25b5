"""How the strings of a column denote numbers, datetimes or durations."""

from dataclasses import dataclass
from typing import Any, Literal

from boostcore.runtime.stored_types import stored_as

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]


@stored_as("StringFormat")
@dataclass(frozen=True, kw_only=True)
class StringFormat:
    """The notation of one column. The default accepts only notations that have a single interpretation.

    Attributes
    ----------
    decimal : {"point", "comma"} or None
        The decimal mark. The other mark, spaces and apostrophes separate thousands. With None, the mark is
        the point and the comma is invalid.
    unit : str
        The currency or unit of every number, or "". With "%", numbers are divided by 100.
    date_order : {"dmy", "mdy", "ymd"} or None
        The order of the fields in a date such as 01/02/03.
    date_formats : tuple of str
        `strptime` formats, which take precedence over the built-in notations.
    missing_tokens : tuple of str
        The strings that denote a missing value, in addition to the built-in ones.
    is_lenient : bool
        Whether an invalid string is a missing value instead of an error.
    """

    decimal: DecimalMark | None = None
    unit: str = ""
    date_order: DateOrder | None = None
    date_formats: tuple[str, ...] = ()
    missing_tokens: tuple[str, ...] = ()
    is_lenient: bool = False


DEFAULT_FORMAT = StringFormat()


def create_string_options(decimal: Any, date_format: Any) -> StringFormat:
    """Validate the parameters `decimal` and `date_format`, and return them as a partial format."""
    if decimal not in (None, "point", "comma"):
        raise ValueError(f'decimal must be "point", "comma" or None; got {decimal!r}.')
    date_formats = date_format if isinstance(date_format, list | tuple) else [date_format]
    date_formats = () if date_format is None else tuple(date_formats)
    if not all(isinstance(each, str) and "%" in each for each in date_formats):
        raise ValueError(
            f"date_format must be a strptime format such as '%d/%m/%Y', or a list of them; "
            f"got {date_format!r}."
        )
    return StringFormat(decimal=decimal, date_formats=date_formats)

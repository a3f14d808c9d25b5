"""Parse one string as a number, a datetime or a duration.

Each parser takes a string without outer whitespace, and returns None if it is invalid in the format.
The patterns only separate the fields; `float` and `datetime` convert them.
"""

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from boostcore.data.string_format import DateOrder, StringFormat

# In lowercase. In a column of labels these are not missing values: NA can be the country code of Namibia.
MISSING_TOKENS = frozenset({
    "", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", "--", ".",
    "\u2013", "\u2014", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!",
})  # fmt: skip
BOOLEANS = {"true": True, "false": False}
INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE | re.ASCII)
TO_ASCII_PUNCTUATION = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019\uff0e\uff0c\uff0d", "--   '.,-")

CURRENCY = re.compile(r"[A-Z]{0,3}[$¢£¥฿\u20a0-\u20c0]|USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD|BRL|Rs\.?|kr\.?")
NUMBER = re.compile(
    rf"(?P<sign>[-+(]?)(?:(?P<currency>{CURRENCY.pattern}) ?(?P<inner_sign>[-(]?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?)(?P<exponent>[eE][-+]?\d+)?"
    rf"(?: ?(?P<unit>%|{CURRENCY.pattern}|°?[^\W\d_](?:[^\W\d_]|/){{0,11}}\.?|°))?(?P<end>[-)]?)"
)
# By the characters before and after the digits. Accountants write -5 as (5) or 5-.
SIGNS = {("", ""): "", ("+", ""): "", ("-", ""): "-", ("(", ")"): "-", ("", "-"): "-"}
DIGITS = {  # by decimal mark; the last alternative for the point is the Indian grouping, 12,34,567
    None: re.compile(r"(\d*|[1-9]\d{0,2}([' ]\d{3})+)(\.\d*)?"),
    "point": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    "comma": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?"),
}
REMOVE_GROUPING = {
    None: str.maketrans("", "", "' "),
    "point": str.maketrans("", "", ",' "),
    "comma": str.maketrans(",", ".", ".' "),
}
PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
MAX_INTEGER_DIGITS = 20  # of a uint64

# Zone abbreviations other than UTC and GMT are invalid: BST and CST each denote several offsets.
TIME_OF_DAY = re.compile(
    r"(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AaPp][Mm])?"
    r" ?(?:Z|UTC|GMT)?(?P<offset>[-+]\d\d(?::?\d\d)?)?$"
)
NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)")
YEAR_AND_MONTH = re.compile(r"(19|20)\d\d[-/]\d\d")
WEEKDAY_OR_ORDINAL = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th)\b", re.I)
MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
MONTH_NAME_FORMATS = tuple(
    date_format.replace("%b", month)
    for date_format in ("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %Y")
    for month in ("%b", "%B")
)
MAX_DATE_LENGTH = 40
DURATION = re.compile(r"(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
DIGIT = re.compile(r"\d")
VALID_START = re.compile(
    rf"[^A-Za-z]|{CURRENCY.pattern}|(?i:{MONTH_NAME.pattern}|{WEEKDAY_OR_ORDINAL.pattern})"
)


def may_parse(text: str, options: StringFormat) -> bool:
    """Return whether `text` has a digit and starts like a number or a time. This rules out most labels."""
    return bool(DIGIT.search(text) and (options.date_formats or VALID_START.match(text)))


def is_missing_token(text: str, string_format: StringFormat) -> bool:
    return text.lower() in MISSING_TOKENS or text in string_format.missing_tokens


def split_number(text: str) -> tuple[str, str, str, str] | None:
    """Return the sign, the digits with their separators, the exponent and the unit of a number."""
    match = NUMBER.fullmatch(text if text.isascii() else text.translate(TO_ASCII_PUNCTUATION))
    if match is None:
        return None
    outer_sign, currency, inner_sign, digits, exponent, unit, end = match.groups("")
    sign = SIGNS.get((outer_sign + inner_sign, end))
    if sign is None or (currency and unit):
        return None
    if len(unit) > 3:  # 1 year, 2 years
        unit = unit.removesuffix("s")
    return sign, digits, exponent, currency or unit


def parse_number(text: str, string_format: StringFormat) -> int | float | None:
    """Return an int for an integer, which float64 might round, and otherwise a float."""
    if string_format.decimal != "comma" and not string_format.unit and PLAIN_NUMBER.fullmatch(text):
        return _convert_number(text)
    fields = split_number(text)
    if fields is None:
        return float(text) if INFINITY.fullmatch(text) else BOOLEANS.get(text.lower())
    sign, digits, exponent, unit = fields
    if not DIGITS[string_format.decimal].fullmatch(digits):
        return None
    digits = sign + digits.translate(REMOVE_GROUPING[string_format.decimal])
    if unit == string_format.unit == "%":
        return float(f"{digits}e{int(exponent[1:] or 0) - 2}")  # division by 100 would round twice
    number = _convert_number(digits + exponent)
    # Only a currency may be omitted: 900 among values such as 1.2K or 12% has another scale.
    is_unit_optional = not unit and (number == 0 or CURRENCY.fullmatch(string_format.unit))
    return number if unit == string_format.unit or is_unit_optional else None


def parse_datetime(text: str, string_format: StringFormat) -> datetime.datetime | None:
    """Return a datetime, which is naive unless `text` has a UTC offset."""
    for date_format in string_format.date_formats:
        with suppress(ValueError):
            return datetime.datetime.strptime(text, date_format)
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        match = TIME_OF_DAY.search(text)
    date_text = text[: match.start()] if match else text
    if len(date_text) > MAX_DATE_LENGTH:
        return None
    date = _parse_date(date_text, string_format.date_order, string_format.date_formats)
    if date is None or match is None:
        return date
    time = _parse_time(*match.groups(""))
    return None if time is None else datetime.datetime.combine(date, time)


def parse_duration(text: str, string_format: StringFormat) -> datetime.timedelta | None:
    """Parse hours:minutes or hours:minutes:seconds."""
    match = DURATION.fullmatch(text)
    if match is None:
        return None
    hours, minutes, seconds = map(float, match.groups("0"))
    return datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds)


PARSERS: dict[str, Callable[[str, StringFormat], Any]] = {  # by column type
    "number": parse_number,
    "datetime": parse_datetime,
    "duration": parse_duration,
}


def _convert_number(text: str) -> int | float:
    is_integer = len(text) <= MAX_INTEGER_DIGITS and text.lstrip("+-").isdecimal()
    return int(text) if is_integer else float(text)


def _parse_time(hour: str, rest: str, half: str, offset: str) -> datetime.time | None:
    if half:
        if int(hour) > 12:
            return None
        hour = str(int(hour) % 12 + 12 * (half.lower() == "pm"))
    try:
        return datetime.time.fromisoformat(hour.zfill(2) + rest + offset)
    except ValueError:
        return None


@lru_cache(maxsize=1 << 14)  # strptime is slow, and the timestamps of a column share few dates
def _parse_date(text: str, order: DateOrder | None, formats: tuple[str, ...]) -> datetime.datetime | None:
    fields = " ".join(re.findall(r"\d+|[^\W\d]+|[^-/., ]", WEEKDAY_OR_ORDINAL.sub("", text)))
    attempts = [(text, date_format) for date_format in formats]
    attempts += [(fields, date_format) for date_format in _get_field_formats(text, order)]
    for date_text, date_format in attempts:
        with suppress(ValueError):
            return datetime.datetime.strptime(date_text, date_format)
    return None


def _get_field_formats(text: str, order: DateOrder | None) -> tuple[str, ...]:
    """Return the `strptime` formats that may match the fields of the date `text`, joined by spaces."""
    match = NUMERIC_DATE.fullmatch(text)
    if match is None:
        if YEAR_AND_MONTH.fullmatch(text):
            return ("%Y %m",)
        return MONTH_NAME_FORMATS if MONTH_NAME.search(text) else ()
    first, separator, second, last = match.groups()
    if len(first) == 4:
        return ("%Y %m %d",)
    year = "%Y" if len(last) == 4 else "%y"
    if year == "%y" and separator == "." and len(text) < len("01.02.03"):  # a version number
        return ()
    if order == "ymd":
        return ("%y %m %d",) if year == "%y" and separator == "-" else ()
    if order == "mdy":
        return (f"%m %d {year}",)
    return (f"%d %m {year}",) if order == "dmy" or (first == second and year == "%Y") else ()

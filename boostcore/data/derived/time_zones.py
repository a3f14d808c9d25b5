"""A time zone as a table of UTC offsets."""

import datetime
import itertools
from bisect import bisect_left
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np

TABLE_SECONDS = range(0, 4_102_444_800, 7 * 86_400)  # weekly from 1970 to 2100; the end offsets apply beyond


@cache
def get_utc_offsets(time_zone: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Tabulate a time zone.

    Parameters
    ----------
    time_zone : str or None
        An IANA name, a fixed offset such as "+05:30", or None for UTC.

    Returns
    -------
    transitions : ndarray of float64, shape (n_transitions,)
        The seconds since 1970 at which the offset changes.
    offsets : ndarray of float64, shape (n_transitions + 1,)
        In seconds, before each transition and after the last.
    """
    if time_zone is None:
        return np.empty(0), np.zeros(1)
    is_fixed = time_zone[0] in "+-"
    zone = datetime.datetime.strptime(time_zone, "%z").tzinfo if is_fixed else ZoneInfo(time_zone)

    def get_offset(seconds: int) -> float:
        return (
            datetime.datetime.fromtimestamp(seconds, zone).utcoffset() or datetime.timedelta()
        ).total_seconds()

    def find_transition(start: int, stop: int) -> int:
        offset = get_offset(start)
        return start + bisect_left(
            range(start, stop), True, key=lambda seconds: get_offset(seconds) != offset
        )

    weekly_offsets = zip(TABLE_SECONDS, map(get_offset, TABLE_SECONDS), strict=True)
    transitions = [
        find_transition(start, stop)
        for (start, start_offset), (stop, stop_offset) in itertools.pairwise(weekly_offsets)
        if start_offset != stop_offset
    ]
    return np.array(transitions, np.float64), np.array([get_offset(seconds) for seconds in (0, *transitions)])

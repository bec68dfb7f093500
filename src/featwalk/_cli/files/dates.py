"""Read dates and times as seconds since 1970.

A text is cut into its day and its time. A column has few distinct days, so Python's strict
``strptime`` tries each layout on those. Arrow's own would read 30 February as a day in March.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featwalk._cli.files.file import File
from featwalk._cli.files.sheet import SheetColumn
from featwalk._data.table.text import as_mask, matching, read_iso_dates
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, warn

# Layouts that --date-order chooses among. Any of "-/., " may stand for a space.
LAYOUTS_BY_ORDER = {
    "dmy": ["%d %m %Y", "%d %m %y", "%d %b %y", "%d %B %y"],
    "mdy": ["%m %d %Y", "%m %d %y"],
    "ymd": ["%y %m %d", "%y %b %d", "%y %B %d"],
}
FIRST_PARTS = {"dmy": "the day", "mdy": "the month", "ymd": "the year"}
# Layouts that cannot be taken for another.
PLAIN_LAYOUTS = [
    *("%Y %m %d", "%Y %b %d", "%Y %B %d", "%d %b %Y", "%d %B %Y"),
    *("%b %d %Y", "%B %d %Y", "%b %d %y", "%B %d %y"),
    *("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%b %y", "%B %y"),
    "%G W%V %u",  # ISO weeks.
    "",  # A time of day alone.
]
# Of those, the ones that name a day. A column may mix them with the layouts of one order.
WHOLE_DAY_LAYOUTS = [layout for layout in PLAIN_LAYOUTS if "%d" in layout]
# Two-digit years have fixed limits, so that a file reads the same in any year. Up to this one they
# are this century's, as in Excel,
LAST_RECENT_YEAR = 29
# and from this one on they are the last century's, as in POSIX.
FIRST_YEAR_OF_LAST_CENTURY = 69
# A run of years that starts further past the recent ones than this is the last century's.
MAX_YEARS_AHEAD = 10
# Weka puts a two-digit year up to 80 years before the day on which it runs, as this does for 2030.
FIRST_YEAR_IN_ARFF = 1950
# Read from the wrong end, days become years and span decades. A reading that spans this many
# times as long as another is taken for such a one.
UNLIKELY_SPAN = 3
# Read with day and month swapped, a series of months is twelve days and then a year's gap. A
# reading whose longest gap is this many times another's, for its span, is taken for such a one.
UNLIKELY_GAP = 3
# A column of text with this share of date-like values was probably meant as dates.
SHARE_LIKE_DATES = 0.8
# Days that are tried first, which spares most columns of categories the rest.
N_PROBED = 5

_MAY_BE_A_DATE = r"\d\D+\d|[A-Za-z]{3}\W+\d\d|\d{4}\W+[A-Za-z]{3}"  # Any layout has two parts.
LIKE_A_DATE = r"^(\d{1,4}[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{1,4}\b|\d\d?:\d\d)"
_DAY_AND_TIME = (
    r"(?i)^(?P<day>[^:]*?)(?:(?:^|[-/., T]+)(?P<hour>\d\d?):(?P<minute>[0-5]?\d)"
    r"(?::(?P<second>[0-6]?\d(?:[.,]\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s*(?:Z|UTC|GMT|(?P<zone_sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)


@dataclass(frozen=True)
class _Reading:
    layout: str
    seconds: Floats  # For each text.
    doubtful_years: tuple[int, int] | None  # The first and last, if their century is a guess.

    @property
    def order(self) -> str | None:
        return next((key for key, each in LAYOUTS_BY_ORDER.items() if self.layout in each), None)

    @property
    def longest_gap(self) -> float:
        """As a share of the whole span."""
        return float(np.diff(np.unique(self.seconds)).max() / np.ptp(self.seconds))

    def sorts_as(self, other: "_Reading") -> bool:
        own = np.argsort(self.seconds, kind="stable")
        return np.array_equal(own, np.argsort(other.seconds, kind="stable"))


class Dates(NamedTuple):
    seconds: Floats  # For each text.
    # With these two flags, any few of the texts are read as they were among all.
    date_order: str | None = None
    first_year: int | None = None


def read_dates(column: SheetColumn, file: File) -> Dates | None:
    """None if the texts are not all dates."""
    seconds = read_iso_dates(column.texts)
    if seconds is not None:
        return Dates(seconds)
    first = column.texts[:N_PROBED]
    readings = (
        matching(first, _MAY_BE_A_DATE).all()
        and _readings(first, file)
        and _readings(column.texts, file)
    )
    if not readings:
        _warn_if_like_dates(column)
        return None
    reading = _choose(readings, column, file)
    if reading.doubtful_years:
        first, last = reading.doubtful_years
        warn(
            "reading",
            f"Column {column.name!r} has years of two digits, which are read as {first} to {last}. "
            "If that is wrong, give the earliest with --first-year.",
        )
    return Dates(reading.seconds, reading.order, file.first_year or _first_year(reading.seconds))


def years_of(seconds: Floats) -> Indices:
    return np.asarray(seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970)


def _first_year(seconds: Floats) -> int | None:
    """The start of a century with these dates in its middle, unless the usual one holds them."""
    first, last = years_of(np.array([seconds.min(), seconds.max()])).tolist()
    is_usual = first >= 1900 + FIRST_YEAR_OF_LAST_CENTURY and last <= 2000 + LAST_RECENT_YEAR
    return None if is_usual or last - first > 99 else (first + last + 1) // 2 - 50


def read_declared_dates(column: SheetColumn, layout: str, file: File) -> Floats:
    """The seconds for each text, in the layout that an ARFF file declares."""
    first_year = file.first_year or FIRST_YEAR_IN_ARFF
    seconds = []
    for index, text in enumerate(column.texts.to_pylist()):
        try:
            moment = datetime.strptime(text, layout)
            seconds.append(_seconds(_in_century(moment, first_year) if "%y" in layout else moment))
        except (ValueError, re.error):
            raise InputError(
                f"{column.at_text(index)} does not have the date format that the file declares."
            ) from None
    return np.array(seconds)


def _readings(texts: pa.Array, file: File) -> list[_Reading]:
    """One for each layout that fits every text, or else for each order whose layouts do."""
    parts = pc.extract_regex(texts, _DAY_AND_TIME)
    times = None if parts.null_count else _seconds_into_the_day(parts)
    if times is None:
        return []
    days = pc.replace_substring_regex(parts.field("day"), "[-/., ]+", " ").dictionary_encode()
    distinct_days = days.dictionary.to_pylist()
    readings = []
    for layout in [*PLAIN_LAYOUTS, *(each for some in LAYOUTS_BY_ORDER.values() for each in some)]:
        with suppress(ValueError):
            moments = [datetime.strptime(day, layout) for day in distinct_days]
            doubtful_years = None
            if "%y" in layout:
                moments, doubtful_years = _with_centuries(moments, file.first_year)
            midnights = np.array(list(map(_seconds, moments)))
            readings.append(_Reading(layout, midnights[days.indices] + times, doubtful_years))
    if readings or any(day.count(" ") != 2 for day in distinct_days):
        return readings
    for layouts in LAYOUTS_BY_ORDER.values():
        if mixed := _mixed_days(distinct_days, [*WHOLE_DAY_LAYOUTS, *layouts], file.first_year):
            moments, doubtful_years = mixed
            midnights = np.array(list(map(_seconds, moments)))
            readings.append(_Reading(layouts[0], midnights[days.indices] + times, doubtful_years))
    return readings


def _mixed_days(
    days: list[str], layouts: list[str], first_year: int | None
) -> tuple[list[datetime], tuple[int, int] | None] | None:
    """Each day in the first layout that fits it, as for `_with_centuries`. None if none does.

    Excel leaves such a mix, when it rewrites only those dates that suit its own order.
    """
    full: dict[str, datetime] = {}
    short: dict[str, datetime] = {}  # With years of two digits.
    for layout in layouts:
        for day in set(days) - full.keys() - short.keys():
            with suppress(ValueError):
                (short if "%y" in layout else full)[day] = datetime.strptime(day, layout)
    if len(full) + len(short) < len(days):
        return None
    if full and not first_year:  # The century that is nearest to the years which show theirs.
        middle = int(np.median([moment.year for moment in full.values()]))
        latest = max(2000 + LAST_RECENT_YEAR, max(full.values()).year) + MAX_YEARS_AHEAD
        first_year = min(middle + 50, latest) - 99
    try:
        moments, doubtful_years = _with_centuries(list(short.values()), first_year)
    except ValueError:  # 29 February, in a century that has none.
        return None
    full |= zip(short, moments, strict=True)
    return [full[day] for day in days], doubtful_years


def _seconds_into_the_day(parts: pa.StructArray) -> Floats | None:
    """Zero where there is no time, and None if some hour does not exist."""

    def numbers(name: str) -> Floats:
        digits = pc.replace_substring(parts.field(name), ",", ".")
        return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))

    hours = numbers("hour")
    half = pc.ascii_lower(parts.field("half"))
    has_half = as_mask(pc.not_equal(half, ""))
    if (hours > np.where(has_half, 12, 23)).any():
        return None
    hours = np.where(has_half, hours % 12 + 12 * as_mask(pc.equal(half, "pm")), hours)
    zone_sign = np.where(as_mask(pc.equal(parts.field("zone_sign"), "-")), -1, 1)
    hours = hours - zone_sign * numbers("zone_hour")
    minutes = numbers("minute") - zone_sign * numbers("zone_minute")
    return np.asarray(3600 * hours + 60 * minutes + numbers("second"))


def _with_centuries(
    moments: list[datetime], first_year: int | None
) -> tuple[list[datetime], tuple[int, int] | None]:
    """Settle years of two digits. If that took a guess, also return the first and the last."""
    if first_year:
        return [_in_century(moment, first_year) for moment in moments], None
    years = sorted({moment.year % 100 for moment in moments})
    if not any(LAST_RECENT_YEAR < year < FIRST_YEAR_OF_LAST_CENTURY for year in years):
        return moments, None
    # Keep them together: start after the longest run of years that do not occur.
    gaps = np.diff(years, prepend=years[-1] - 100)
    start = years[int(gaps.argmax())]
    is_recent = (
        start <= LAST_RECENT_YEAR + MAX_YEARS_AHEAD and years[-1] < FIRST_YEAR_OF_LAST_CENTURY
    )
    first_year = start + (2000 if is_recent else 1900)
    moments = [_in_century(moment, first_year) for moment in moments]
    return moments, (first_year, max(moments).year)


def _in_century(moment: datetime, first_year: int) -> datetime:
    """The same day, in the hundred years that start with ``first_year``."""
    return moment.replace(year=first_year + (moment.year - first_year) % 100)


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _choose(readings: list[_Reading], column: SheetColumn, file: File) -> _Reading:
    """The reading that --date-order names, or the only one as far as the order of rows goes."""
    named = [reading for reading in readings if reading.order == file.date_order]
    if named and file.date_order:
        return named[0]
    first = readings[0]
    rivals = [reading for reading in readings if not reading.sorts_as(first)]
    if "%b" in first.layout.lower():  # 21-Jan-15 is how Excel writes 21 January.
        rivals = [each for each in rivals if np.ptp(each.seconds) < np.ptp(first.seconds)]
    if not rivals:
        return _likeliest(readings, column)
    at = column.at_text(first.seconds != rivals[0].seconds)
    is_unlikely = np.ptp(rivals[0].seconds) > UNLIKELY_SPAN * np.ptp(first.seconds)
    if rivals[0].order == "ymd" and is_unlikely:
        warn(
            "reading",
            f"{at} is read with its year last. If the year is first, give --date-order ymd.",
        )
        return _likeliest([each for each in readings if each.sorts_as(first)], column)
    orders = list(dict.fromkeys(reading.order or "" for reading in [first, *rivals]))
    raise InputError(
        f"{at} could have {' or '.join(FIRST_PARTS[order] for order in orders)} first. "
        f"Give {' or '.join(f'--date-order {order}' for order in orders)}."
    )


def _likeliest(readings: list[_Reading], column: SheetColumn) -> _Reading:
    """Of readings that put the rows in one order, the one whose dates are clearly most even."""
    first, *others = readings
    if "%b" in first.layout.lower() or not np.ptp(first.seconds):
        return first
    for other in others:
        differs = first.seconds != other.seconds
        is_unlikely = other.order == "ymd" and np.ptp(other.seconds) > np.ptp(first.seconds)
        if is_unlikely or not differs.any() or not np.ptp(other.seconds):
            continue
        if first.longest_gap > UNLIKELY_GAP * other.longest_gap:
            return other
        if other.longest_gap <= UNLIKELY_GAP * first.longest_gap:
            warn(
                "reading",
                f"{column.at_text(differs)} is read with {FIRST_PARTS[first.order or '']} first, "
                f"which leaves the rows in the same order as {FIRST_PARTS[other.order or '']} "
                f"would. If that is wrong, give --date-order {other.order}.",
            )
            break
    return first


def _warn_if_like_dates(column: SheetColumn) -> None:
    is_like_a_date = matching(column.texts, LIKE_A_DATE)
    if is_like_a_date.mean() > SHARE_LIKE_DATES:
        warn(
            "reading",
            f"{column.at_text(~is_like_a_date)} is among dates that no one spelling fits, so the "
            "column is treated as categories. Save dates as YYYY-MM-DD.",
        )

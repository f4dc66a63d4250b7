"""The many ways to write a date, taken apart without deciding between day and month.

General date parsers settle 03/04/2026 cell by cell, and fill in what a cell lacks from today's date.
"""

import re
import unicodedata
from datetime import date, datetime
from typing import NamedTuple

_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari janner",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_STEMS = {
    (name[:length], month)
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}
_MONTHS = {stem: month for stem, month in _STEMS if stem != "jui"}

_CLOCK = re.compile(
    r"(?:t|:|,? (?:at )?)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b")
_FIELDS = re.compile(
    r"(\d{1,4}|[a-z]+)[-/., ]*(?<!\d(?=\d))(\d{1,2}|[a-z]+)[-/., ]*(?<!\d(?=\d))(\d{1,4})\.?"
)
_EPOCH = date(1970, 1, 1).toordinal()
DAY = 86_400


class WrittenDate(NamedTuple):
    year: int
    """Below 100 where it was written with two digits."""
    first: int
    second: int
    """The month and the day, in that order if `is_ordered`, and else as written."""
    is_ordered: bool
    seconds: float = 0
    """Since midnight, in UTC if the cell names its zone."""


def seconds_since_1970(year: int, month: int, day: int) -> float | None:
    try:
        return (date(year, month, day).toordinal() - _EPOCH) * float(DAY)
    except ValueError:
        return None


def looks_like_date(cell: str) -> bool:
    return not cell.isdigit() and split_date(cell) is not None


def split_date(cell: str) -> WrittenDate | None:
    if len(cell) > 60:
        return None
    if cell[:4].isdigit() and (cell[4:5] == "-" or len(cell) == 8):
        try:
            return _from_moment(datetime.fromisoformat(cell))
        except ValueError:
            pass
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", cell.casefold()))
    text = _WEEKDAY.sub("", " ".join(unaccented.split()))
    seconds: float | None = 0.0
    if clock := _CLOCK.search(text):
        text, seconds = text[: clock.start()], _seconds(clock)
    fields = _FIELDS.fullmatch(_FILLER.sub("", text))
    return None if fields is None or seconds is None else _from_fields(*fields.groups(), seconds=seconds)


def _from_moment(moment: datetime) -> WrittenDate:
    offset = moment.utcoffset()
    seconds = moment.hour * 3600 + moment.minute * 60 + moment.second + moment.microsecond / 1e6
    return WrittenDate(
        moment.year, moment.month, moment.day, True, seconds - (offset.total_seconds() if offset else 0)
    )


def _from_fields(left: str, middle: str, right: str, *, seconds: float) -> WrittenDate | None:
    if len(left) == 4 and left.isdigit() and len(right) <= 2:
        month = int(middle) if middle.isdigit() else _MONTHS.get(middle)
        return WrittenDate(int(left), month, int(right), True, seconds) if month else None
    if len(right) not in (2, 4):
        return None
    if left.isdigit() and middle.isdigit():
        return WrittenDate(int(right), int(left), int(middle), False, seconds) if len(left) <= 2 else None
    name, day = (middle, left) if left.isdigit() else (left, middle)
    if name not in _MONTHS or not day.isdigit():
        return None
    return WrittenDate(int(right), _MONTHS[name], int(day), True, seconds)


def _seconds(clock: re.Match[str]) -> float | None:
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = clock.groups()
    if int(hours) > (12 if half else 24) or int(minutes) > 59:
        return None
    hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
    zone = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * (-1 if sign == "-" else 1)
    return (hour * 60 + int(minutes) - zone) * 60 + float((seconds or "0").replace(",", "."))

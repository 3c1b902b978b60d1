"""Rewrite the time zone of a date as a numeric offset.

pandas rejects zone names, and reads `GMT+5` by the POSIX convention, as five hours behind UTC.
"""

import re

# Central or China; India, Ireland or Israel; Britain or Bangladesh; Atlantic or Arabia; and so on.
AMBIGUOUS_ZONE = r"(?:^|[^+-])\b\d\d?:\d\d(?::[\d.]+)? ?(?:[AaPp][Mm] )?\(?(?:[ABCGIS]ST|AMT)\b"

_NAMES_BY_OFFSET = {
    "-1000": "HST",
    "-0900": "AKST",
    "-0800": "PST AKDT",
    "-0700": "PDT MST",
    "-0600": "MDT",
    "-0500": "EST CDT COT PET",
    "-0400": "EDT CLT VET",
    "-0330": "NST",
    "-0300": "ADT ART BRT CLST",
    "-0230": "NDT",
    "+0000": "GMT UTC UT WET",
    "+0100": "CET MEZ WAT WEST",
    "+0200": "CEST MESZ CAT EET SAST",
    "+0300": "EAT EEST IDT MSK TRT",
    "+0500": "PKT",
    "+0545": "NPT",
    "+0700": "ICT WIB",
    "+0800": "AWST HKT MYT PHT SGT WITA",
    "+0900": "JST KST WIT",
    "+0930": "ACST",
    "+1000": "AEST",
    "+1030": "ACDT",
    "+1100": "AEDT",
    "+1200": "NZST",
    "+1300": "NZDT",
}
_OFFSET_BY_NAME = {
    name: offset for offset, names in _NAMES_BY_OFFSET.items() for name in names.split()
}
_ISO_DATE = re.compile(r"[\d:.+\-T ]+Z?")
# JavaScript appends `(India Standard Time)` to an offset, and Java `[Asia/Kolkata]`.
_ZONE_COMMENT = re.compile(r"([+-]\d\d:?\d\d|Z) ?(?:\([^()]*\)|\[[^\[\]]*\]| [A-Z]{3,5})$")
_RELATIVE_ZONE = re.compile(r"\(?(?:GMT|UTC?) ?([+-]) ?(\d\d?)(?:[:.]?(00|30|45))?\b\)?", re.I)
_ZONE_NAME = re.compile(rf"\(?(?<![A-Za-z])({'|'.join(_OFFSET_BY_NAME)})\b(?! ?[+-])\)?")
_UNPARSED_RELATIVE_ZONE = re.compile(r":\d\d ?(?:[AP]M )?[A-Z]{3,5} ?[+-] ?\d")  # such as `EST+5`


def replace_zone_with_offset(date: str) -> str:
    """Return `date` with an offset such as `+0500`, or an empty string if its zone is invalid."""
    if _ISO_DATE.fullmatch(date):
        return date
    date = date.replace("−", "-").replace("·", " ")
    date = _ZONE_COMMENT.sub(r"\1", date)
    date = _RELATIVE_ZONE.sub(lambda match: f" {match[1]}{match[2]:0>2}{match[3] or '00'}", date)
    date = _ZONE_NAME.sub(lambda match: f" {_OFFSET_BY_NAME[match[1]]}", date)
    return "" if _UNPARSED_RELATIVE_ZONE.search(date) else date

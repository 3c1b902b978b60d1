"""Replace phone numbers, and keep the quantities, dates and coordinates that resemble them.

A post does not state its country, and almost any seven digits are a local number somewhere. So a
long digit sequence is replaced unless it has the form of a fact.
"""

import re
from functools import lru_cache

import phonenumbers

_PLACEHOLDER = "[phone]"
_UNKNOWN_REGION = "ZZ"  # only a number with a country code parses
_MIN_PHONE_DIGITS = 7
_MAX_PHONE_DIGITS = 15  # E.164
_KEYWORD_SEARCH_LENGTH = 24

_YEAR = r"(?:19|20)\d\d"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_DATE = "|".join(
    rf"{_YEAR}{separator}{_MONTH}{separator}{_DAY}"
    rf"|(?:{_DAY}[-–])?{_DAY}{separator}{_DAY}{separator}{_YEAR}"
    for separator in ("-", "/", r"\.")
)
_SHORT_DATE = rf"(?<!/){_DAY}/{_DAY}/\d\d(?!/)"
_CLOCK_TIME = r"[0-2]?\d:[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?"
_LATITUDE = r"[1-8]?\d"
_LONGITUDE = r"(?:1[0-7]\d|[1-9]?\d)"
_COORDINATES = rf"{_LATITUDE}[.,]\d{{2,15}}[°NS\s,;/]{{1,5}}[-+]?{_LONGITUDE}[.,]\d{{2,15}}"
# These forms are facts even beside other digits, so they end a digit sequence.
_FACT = rf"(?<!\d)(?<!\d\.)(?:{_DATE}|{_SHORT_DATE}|{_CLOCK_TIME}|{_COORDINATES})(?!\.?\d)"
_DECIMAL = (
    rf"(?:{_LATITUDE}\.\d{{4,15}}|{_LONGITUDE}\.\d{{4,15}}(?= ?°| ?[EW]\b))(?![-. ]?\d)"
    rf"|(?:(?<=\blon)|(?<=\blng)|(?<=\blong)|(?<=\blongitude))[\s:=-]{{1,4}}{_LONGITUDE}\.\d{{4,15}}"
)
_FACT_OR_SEQUENCE = re.compile(
    rf"[+(]{{0,2}}{_FACT}|\(?(?i:{_DECIMAL})"
    rf"|(?P<sequence>[+(]{{0,2}}\d(?:[\s()._\-/‐‑–—]{{0,3}}(?!{_FACT})\d)+)"
)

_GROUP = r"[ .\u00a0\u2009\u202f]"  # a thousands separator
_QUANTITY = (
    rf"(?:{_YEAR}|\d\.\d|[1-9]\d{{0,3}}[05]0|[1-9]\d?[05]?0{{4,9}}"
    rf"|[1-9]\d{{0,2}}{_GROUP}\d[05]0|[1-9]{_GROUP}\d{{3}}{_GROUP}\d00"
    rf"|[1-9]\d{_GROUP}\d{{3}}{_GROUP}000|[1-9]\d{{0,2}}(?:{_GROUP}\d{{3}})?{_GROUP}\d00{_GROUP}000)"
)
# Round numbers and years, alone or in a range or a list.
_QUANTITIES = re.compile(rf"[+(]?{_QUANTITY}(?:[\s().\-/‐‑–—]{{1,3}}{_QUANTITY}){{0,3}}")
# An exact count or range, which is a fact unless a country writes its phone numbers that way.
_EXACT_QUANTITY = re.compile(rf"[1-9]\d{{0,2}}(?:{_GROUP}\d{{3}})+")
_EXACT_RANGE = re.compile(r"([1-9]\d{4,6}) ?[-–—] ?([1-9]\d{4,6})")
_GROUPED_COUNT = re.compile(rf"[1-9]\d?{_GROUP}\d{{3}}{_GROUP}\d{{3}}")
_UNGROUPED_COUNT = re.compile(r"[1-9]\d{6,7}|([1-9]\d{2,6}) ?[-–—] ?([1-9]\d{2,6})")
# A noun can also start the clause after a phone number, as in `5551234 children trapped`.
_NOUN = r" (?:people|persons|children|families|households|homes|houses|residents)\b"
_UNIT = (
    r" (?:displaced|affected|evacuated|evacuees|refugees|dead|deaths|injured|homeless"
    r"|lit(?:re|er)s|gallons|tonnes|meals|hectares|acres|dollars|euros)\b"
)
_NOUN_OR_UNIT = re.compile(f"{_NOUN}|{_UNIT}", re.IGNORECASE)
_COUNT_SUFFIX = re.compile(rf"(?:{_NOUN}(?: are| were| have been)?)?{_UNIT}", re.IGNORECASE)
_QUANTIFIER = re.compile(
    r"(?i)\b(?:about|around|over|nearly|least|than|up to|total of|estimated|between) $"
)
_DOTTED_TIME_RANGE = re.compile(r"[0-2]?\d\.[0-5][05] ?[-–] ?[0-2]?\d\.[0-5][05]")
_PHONE_KEYWORD = re.compile(
    r"(?i)\b(?:call|dial|t[eé]l|(?:tele)?phone|mobile|cell|whatsapp|sms|hotline|helpline|contact"
    r"|appele[rz]|rele|llam(?:a|ar|e|en)|tel[eé]fon[eo]?|celular|ligue|hubungi|telp)"
    r"(?: (?:me|us|on|at|no|number)){0,2}\W{0,4}$"
)


def redact_phone_numbers(text: str) -> str:
    return _FACT_OR_SEQUENCE.sub(_redact_match, text)


def _redact_match(match: re.Match[str]) -> str:
    candidate = match[0]
    if not match["sequence"] or sum(map(str.isdigit, candidate)) < _MIN_PHONE_DIGITS:
        return candidate
    context = match.string[max(0, match.start() - _KEYWORD_SEARCH_LENGTH) : match.start()]
    if _PHONE_KEYWORD.search(context):
        return _PLACEHOLDER
    return candidate if _is_count(match, context) or _is_quantity(candidate) else _PLACEHOLDER


def _is_count(match: re.Match[str], context: str) -> bool:
    """Test whether `context`, which precedes `match`, or the next words show a count or a range."""
    has_noun = bool(_NOUN_OR_UNIT.match(match.string, match.end()))
    if _GROUPED_COUNT.fullmatch(match[0]):
        return has_noun
    count = _UNGROUPED_COUNT.fullmatch(match[0])
    if not count or (count[1] and not int(count[1]) < int(count[2]) < 10 * int(count[1])):
        return False
    has_unit = context.endswith(("$", "€", "£")) or _COUNT_SUFFIX.match(match.string, match.end())
    return bool(has_unit or (has_noun and _QUANTIFIER.search(context)))


@lru_cache(maxsize=4096)
def _is_quantity(candidate: str) -> bool:
    if _QUANTITIES.fullmatch(candidate) or _DOTTED_TIME_RANGE.fullmatch(candidate):
        return not phonenumbers.is_possible_number_string(candidate, _UNKNOWN_REGION)
    bounds = _EXACT_RANGE.fullmatch(candidate)
    is_range = bounds is not None and int(bounds[1]) < int(bounds[2])
    if not is_range and not _EXACT_QUANTITY.fullmatch(candidate):
        return False
    digit_groups = re.findall(r"\d+", candidate)
    if len("".join(digit_groups)) > _MAX_PHONE_DIGITS:
        return False  # several numbers in a row
    return not any(
        _is_formatted_number(digit_groups, country_code)
        for country_code in phonenumbers.COUNTRY_CODE_TO_REGION_CODE
    )


def _is_formatted_number(digit_groups: list[str], country_code: int) -> bool:
    """Test for a valid number of `country_code`, grouped as that country does, or a mobile one."""
    number = phonenumbers.PhoneNumber(country_code, int("".join(digit_groups)))
    if not phonenumbers.is_possible_number(number) or not phonenumbers.is_valid_number(number):
        return False
    # People group a long mobile number in many ways.
    is_long = sum(map(len, digit_groups)) > _MIN_PHONE_DIGITS
    if is_long and phonenumbers.number_type(number) == phonenumbers.PhoneNumberType.MOBILE:
        return True
    formatted = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
    return re.findall(r"\d+", formatted) == digit_groups

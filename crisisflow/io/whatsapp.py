"""Parse the text file that WhatsApp's "Export chat" writes on Android and iOS."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice

from crisisflow.io.delimited import LineSource
from crisisflow.io.headers import Record, ScannedTable

# `notice` holds what WhatsApp wrote itself: a system line, or the placeholder of an attachment.
_COLUMNS = ["created_at", "sender", "text", "notice"]

_SAMPLE_LINE_COUNT = 2000
_LEFT_TO_RIGHT_MARK = "\u200e"
_DIRECTION_MARKS = "\u200e\u200f\u202a\u202b\u202c\u2068\u2069"
_WORDS = r"[^\d\[\]:\n-]{0,20}?"  # a comma, a word such as `à`, or the period of the day
_MESSAGE_START = re.compile(
    rf"[{_DIRECTION_MARKS}]*(?P<bracket>\[)?[{_DIRECTION_MARKS}]?"
    r"(?P<first>\d{1,4})\u200f?(?P<separator>[./-]) ?(?P<second>\d\d?)\u200f?[./-] ?"
    rf"(?P<third>\d{{1,4}})(?!\d)(?P<before>{_WORDS})"
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<seconds>\d\d))?"
    rf"(?P<after>{_WORDS})(?(bracket)\]:? ?|\s[-–] )"
)
# A colon within quotes is part of a group's name, in a system line.
_SENDER = re.compile(r'((?:[^:"“„«\n]|["“„«][^:"“”»\n]{0,50}["“”»]){1,100}):(?: |$)')
# The periods of the day, in lower case and without spaces or punctuation.
_AM_MARKERS = frozenset(
    "am vorm vormittags morgens nachts damanhã damadrugada delamañana delamadrugada fm dop ap de "
    "sa pg πμ öö ص 上午 凌晨 清晨 早上 午前 오전".split()
)
_PM_MARKERS = frozenset(
    "pm nachm nachmittags mittags abends datarde danoite delatarde delanoche em odp ip du "
    "ch ptg μμ ös م 下午 中午 傍晚 晚上 午後 오후".split()
)
_PLACEHOLDER = re.compile(
    r"<\D[^<>]*>|[A-Z]{3}-\d+-WA\d+\.\w+ \([^()]+\)|.+\.\w{2,5} \(file attached\)|null"
    r"|This message was deleted\.?|You deleted this message\.?|Missed (?:voice|video) call"
    r"|(?:Se eliminó este mensaje|Eliminaste este mensaje|Mensagem apagada|Pesan ini dihapus"
    r"|Ce message a été supprimé|Vous avez supprimé ce message|Diese Nachricht wurde gelöscht"
    r"|Du hast diese Nachricht gelöscht|Questo messaggio è stato eliminato)\.?"
)
_TRAILING_PLACEHOLDER = re.compile(
    rf"(?:<This message was edited>|{_LEFT_TO_RIGHT_MARK}(?:<[^<>\n]{{1,200}}>|\w{{1,9}} omitted))$"
)


def is_whatsapp_chat(lines: Iterable[str]) -> bool:
    """Test for a timestamp at the start, and for a sender, which a log of events lacks."""
    sample_lines = list(islice(filter(str.strip, lines), _SAMPLE_LINE_COUNT))
    if not sample_lines or not _MESSAGE_START.match(sample_lines[0]):
        return False
    return any(_SENDER.match(body) for _, _, body in _split_messages(sample_lines))


def scan_chat(iterate_lines: LineSource) -> ScannedTable:
    """Return a row for each message. The order of day and month is inferred from all dates."""
    row_count = 0
    day_first_votes = set()
    for _, start, _ in _split_messages(iterate_lines()):
        row_count += 1
        if _is_year_first(start):
            continue
        if int(start["first"]) > 12 or start["separator"] == ".":
            day_first_votes.add(True)
        if int(start["second"]) > 12:
            day_first_votes.add(False)
    is_day_first = day_first_votes.pop() if len(day_first_votes) == 1 else None

    def iterate_records() -> Iterator[Record]:
        for line_number, start, body in _split_messages(iterate_lines()):
            fields = _parse_body(body, is_ios=bool(start["bracket"]))
            yield line_number, [_format_time(start, is_day_first), *fields]

    description = "a WhatsApp chat"
    if is_day_first is None and any("/" in cells[0] for _, cells in iterate_records()):
        description += " whose dates could be day or month first"
    return ScannedTable(_COLUMNS, row_count, iterate_records, description=description)


def _split_messages(lines: Iterable[str]) -> Iterator[tuple[int, re.Match[str], str]]:
    """Yield the line number, the timestamp and the remaining text of each message."""
    start = None
    start_line_number = 0
    body_lines: list[str] = []
    for line_number, raw_line in enumerate(lines, start=1):
        line = raw_line.rstrip("\r\n")
        match = _MESSAGE_START.match(line)
        # A timestamp in the other platform's style was pasted into a message.
        if not match or (start and match["bracket"] != start["bracket"]):
            body_lines.append(line)
            continue
        if start:
            yield start_line_number, start, "\n".join(body_lines)
        start = match
        start_line_number = line_number
        body_lines = [line[match.end() :]]
    if start:
        yield start_line_number, start, "\n".join(body_lines)


def _parse_body(body: str, is_ios: bool) -> tuple[str | None, str | None, str | None]:
    """Split a message into its sender, its text and its notice."""
    first_line, _, other_lines = body.partition("\n")
    sender = _SENDER.match(first_line)
    if not sender:
        return None, None, _strip_marks(body)
    first_line = first_line[sender.end() :]
    text = body[sender.end() :].rstrip()
    notice = ""
    # iOS starts every generated text with the mark, in any language.
    is_generated = is_ios and first_line.startswith(_LEFT_TO_RIGHT_MARK)
    if is_generated or _PLACEHOLDER.fullmatch(_strip_marks(first_line) or ""):
        notice = first_line
        text = other_lines  # the caption
    elif placeholder := _TRAILING_PLACEHOLDER.search(text):
        notice = placeholder[0]
        text = text[: placeholder.start()]
    return _strip_marks(sender[1]), _strip_marks(text), _strip_marks(notice)


def _strip_marks(text: str) -> str | None:
    return text.strip(f"{_DIRECTION_MARKS} \n") or None


def _is_year_first(start: re.Match[str]) -> bool:
    """Test for a leading four-digit year, or for Korean, which writes `24. 10. 14. 오후`."""
    return len(start["first"]) > 2 or start["before"].rstrip().endswith(("오전", "오후"))


def _expand_year(year: int) -> int:
    return year if year >= 100 else year + 2000


def _format_time(start: re.Match[str], is_day_first: bool | None) -> str:
    """Return the time in ISO 8601 or, if the date is ambiguous or invalid, with slashes."""
    hour = int(start["hour"])
    markers = {re.sub(r"[\W\d]", "", start[group]).lower() for group in ("before", "after")}
    if markers & _PM_MARKERS:
        hour = hour % 12 + 12
    elif markers & _AM_MARKERS:
        hour %= 12
    minute = int(start["minute"])
    seconds = int(start["seconds"] or 0)
    first, second, third = map(int, start.group("first", "second", "third"))
    year = _expand_year(third)
    with suppress(ValueError):
        if _is_year_first(start):
            return datetime(_expand_year(first), second, third, hour, minute, seconds).isoformat()
        if is_day_first is not None or first == second:
            month, day = (second, first) if is_day_first else (first, second)
            return datetime(year, month, day, hour, minute, seconds).isoformat()
    return f"{first:02}/{second:02}/{year} {hour:02}:{minute:02}:{seconds:02}"

"""Derive a post's timestamp from its `created_at` or, failing that, from its tweet id."""

import re
import time
from functools import partial

import pandas as pd

from crisisflow.io.time_zones import AMBIGUOUS_ZONE, replace_zone_with_offset

_TWEET_ID = r"\d{15,19}"
_TWEET_EPOCH_MS = 1288834974657
_TWEET_TIMESTAMP_SHIFT = 22  # the low bits of a Snowflake id are a worker id and a counter
# Mastodon's ids stay below this until 2066, and so do Facebook's. Tweets passed it in May 2012.
_MIN_DISTINCTIVE_TWEET_ID = 2 * 10**17
# Discord's ids are Snowflakes with another epoch. Their five-bit worker id is at most 3, where a
# tweet since 2016 has a data center id of 10 or more.
_MAX_DISCORD_LOW_BITS = (4 << 17) - 1
_FIRST_TWEET_ID_OF_2016 = 682 * 10**15
_MIN_YEAR = 1970
_MAX_YEAR = 2200
_UNIX_TIME = r"(?:[0-9]{9,10}|1[0-9]{9}(?:[0-9]{3}){1,3})(?:\.[0-9]*)?"  # seconds to nanoseconds
_UNIX_SECONDS_DIGITS = 10
_DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-]\d{2,4}\b"
# pandas would complete these with the current date.
_UNDATED = r"(?i)now|today|\d\d?:[\d:.]+\s*(?:[ap]m)?\s*(?:z|[+-][\d:]+)?"


def is_tweet_id(ids: pd.Series) -> pd.Series:
    """Test which `ids` are tweet ids, which hold across sources. Shorter ids are row numbers."""
    return ids.str.fullmatch(_TWEET_ID)


def parse_timestamps(
    created_at: pd.Series, ids: pd.Series, ids_are_tweets: bool | pd.Series = False
) -> pd.DataFrame:
    """Return the columns `time`, in Unix seconds, and `error`, a date's error message.

    `created_at` and `ids` hold strings. The day and month order of `03/04/2024` is inferred from
    the other dates in `created_at`. If they do not determine it, the date is an error.

    A row with no valid date gets the time in its id if `ids_are_tweets`, which is one flag or a
    mask of rows, or if the id is unlikely to be from another platform.
    """
    date_strings = created_at.dropna()
    is_unix_time = date_strings.str.fullmatch(_UNIX_TIME)
    unix_seconds = date_strings[is_unix_time].astype(object).map(_parse_unix_time).astype(float)
    date_strings = date_strings[~is_unix_time]

    leading_fields = date_strings.str.extract(_DAY_AND_MONTH).astype(float)
    is_day_first, is_month_first = (leading_fields > 12).any()
    is_ambiguous = (
        (leading_fields <= 12).all(axis=1)
        & (leading_fields[0] != leading_fields[1])
        & (is_day_first == is_month_first)
    )
    has_ambiguous_zone = date_strings.str.contains(AMBIGUOUS_ZONE)
    parsed_seconds = _parse_dates(date_strings[~is_ambiguous & ~has_ambiguous_zone], is_day_first)
    timestamps = pd.concat([parsed_seconds, unix_seconds]).reindex(created_at.index)

    errors = pd.Series(None, created_at.index, dtype="str")
    errors[created_at.notna() & timestamps.isna()] = "created_at is not a date"
    errors.loc[date_strings.index[has_ambiguous_zone]] = (
        "created_at has a zone name that several time zones use; write an offset such as +05:30"
    )
    errors.loc[date_strings.index[is_ambiguous]] = (
        "created_at could be day or month first; write YYYY-MM-DD"
    )
    tweet_timestamps = _decode_tweet_timestamps(ids, ids_are_tweets)
    return pd.DataFrame({"time": timestamps.fillna(tweet_timestamps), "error": errors})


def _parse_unix_time(text: str) -> float:
    digit_count = len(text.partition(".")[0])
    return float(text) / 10.0 ** max(0, digit_count - _UNIX_SECONDS_DIGITS)


def _parse_dates(date_strings: pd.Series, is_day_first: bool) -> pd.Series:
    format_month_first = partial(_format_month_first, is_day_first=is_day_first)
    date_strings = date_strings.str.replace(_DAY_AND_MONTH, format_month_first, regex=True)
    date_strings = date_strings.map(replace_zone_with_offset).astype("str")
    date_strings = date_strings[~date_strings.str.fullmatch(_UNDATED)]
    dates = pd.to_datetime(date_strings, format="mixed", utc=True, errors="coerce")
    dates = dates.where(dates.dt.year.between(_MIN_YEAR, _MAX_YEAR))  # `May` parses as year 1
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _decode_tweet_timestamps(ids: pd.Series, ids_are_tweets: bool | pd.Series) -> pd.Series:
    numbers = {index: int(post_id) for index, post_id in ids[is_tweet_id(ids)].items()}
    is_known = pd.Series(ids_are_tweets, ids.index).to_dict()
    is_discord = all(
        number > _FIRST_TWEET_ID_OF_2016
        and 0 < number % 2**_TWEET_TIMESTAMP_SHIFT <= _MAX_DISCORD_LOW_BITS
        for number in numbers.values()
    )
    current_time = time.time()
    timestamps = {}
    for index, number in numbers.items():
        timestamp = ((number >> _TWEET_TIMESTAMP_SHIFT) + _TWEET_EPOCH_MS) / 1000
        # The ids of Instagram and TikTok decode to the future.
        is_plausible = number >= _MIN_DISTINCTIVE_TWEET_ID and timestamp <= current_time
        if is_known[index] or (is_plausible and not is_discord):
            timestamps[index] = timestamp
    return pd.Series(timestamps, dtype=float)


def _format_month_first(match: re.Match[str], is_day_first: bool) -> str:
    first_field, second_field = match.groups()
    year = match[0][len(first_field) + len(second_field) + 2 :]
    if is_day_first and int(second_field) <= 12:
        return f"{second_field}/{first_field}/{year}"
    return f"{first_field}/{second_field}/{year}"

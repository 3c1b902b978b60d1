import pandas as pd
import pytest

from crisisflow.io.timestamps import parse_timestamps

APRIL_3 = pd.Timestamp("2024-04-03", tz="UTC").timestamp()


def parse_dates(*dates, ids=None):
    return parse_timestamps(pd.Series(dates, dtype="str"), pd.Series(ids or dates, dtype="str"))


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-04-03"],
        ["2024-04-03T02:00:00+02:00"],
        ["3 April 2024"],
        ["1712102400"],
        ["Wed Apr 03 00:00:00 +0000 2024"],
        ["03/04/2024", "25/04/2024"],
        ["4/3/24", "4/25/24"],
        ["03.04.2024 00:00", "25.04.2024 10:00"],
    ],
    ids=str,
)
def test_parse_timestamps_accepts_common_date_formats(dates):
    timestamps = parse_dates(*dates)
    assert timestamps["time"][0] == APRIL_3
    assert timestamps["error"].isna().all()


def test_parse_timestamps_rejects_ambiguous_and_invalid_dates():
    timestamps = parse_dates("03/04/2024", "soon", None)
    assert timestamps["time"].isna().all()
    error_prefixes = [str(error)[:24] for error in timestamps["error"]]
    assert error_prefixes == ["created_at could be day ", "created_at is not a date", "nan"]


def test_parse_timestamps_decodes_tweet_id_but_not_row_number():
    timestamps = parse_dates(None, None, ids=["910524102934949888", "7"])["time"]
    assert str(pd.Timestamp(timestamps[0], unit="s").date()) == "2017-09-20"
    assert timestamps.count() == 1


def test_parse_timestamps_applies_zone_of_each_date():
    dates = [
        "2024-04-03 05:00:00 GMT+5",
        "2024-04-03 00:00:00",
        "2024-04-03 05:30 UTC+05:30",
        "2024-04-03 05:45:00 (GMT+5:45)",
        "2024-04-02 21:00:00 UTC−3",
        "2024-04-02 20:00:00 EDT",
        "2024-04-03 02:00:00 CEST",
        "2024-04-03 05:30:00 +0530 IST",
        "2024-04-03 00:00:00 +0000 UTC",
        "2024-04-03T02:00:00+02:00[Europe/Paris]",
        "Tue Apr 02 17:00:00 PDT 2024",
        "Wed Apr 03 2024 05:30:00 GMT+0530 (India Standard Time)",
        "Wed, 03 Apr 2024 00:00:00 GMT",
        "Apr 3, 2024 · 12:00 AM UTC",
        "April 3, 2024 at 12:00AM",
        "1712102400000",
        "1712102400000000",
        "1712102400000.0",
    ]
    assert dict(zip(dates, parse_dates(*dates)["time"], strict=True)) == dict.fromkeys(
        dates, APRIL_3
    )


@pytest.mark.parametrize(
    ("date", "expected_message"),
    [
        ("2024-04-03 05:30:00 IST", "several time zones"),
        ("Wed Apr 03 08:00:00 CST 2024", "several time zones"),
        ("2024-04-03 05:30:00 XYZ", "not a date"),
        ("2024-04-03 05:30:00 EST+5", "not a date"),
        ("11:12:25", "not a date"),
        ("11:12:25 EDT", "not a date"),
        ("now", "not a date"),
    ],
)
def test_parse_timestamps_reports_undetermined_time(date, expected_message):
    (row,) = parse_dates(date).itertuples()
    assert pd.isna(row.time)
    assert expected_message in row.error


@pytest.mark.parametrize(
    "post_id",
    [
        "112204342886400123",
        str((292_032_000_123 << 22) + (1 << 17) + 5),
        "7353424183296012345",
        "10160123456789012",
    ],
    ids=["mastodon", "discord", "tiktok", "facebook"],
)
def test_parse_timestamps_ignores_id_of_other_platform(post_id):
    assert parse_dates(None, ids=[post_id])["time"].isna().all()


def test_parse_timestamps_decodes_early_id_that_is_known_to_be_a_tweet():
    ids = pd.Series(["112204342886400123"] * 2, dtype="str")
    timestamps = parse_timestamps(ids.where(ids == ""), ids, pd.Series([True, False]))["time"]
    assert pd.Timestamp(timestamps[0], unit="s").year == 2011
    assert pd.isna(timestamps[1])

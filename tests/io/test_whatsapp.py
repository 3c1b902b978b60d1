import pytest
from support import write_file

from crisisflow.io.readers import read_table


def read_chat(tmp_path, *lines):
    return read_table(write_file(tmp_path / "chat.txt", "\r\n".join(lines)), ["text"])


@pytest.mark.parametrize(
    "prefix",
    [
        "3/25/24, 4:05\u202fPM - ",
        "25/03/2024, 16:05 - ",
        "25/3/24, 4:05 p.\u00a0m. - ",
        "25.03.24, 16:05 - ",
        "25.03.24, 4:05 nachmittags - ",
        "25/03/2024 4:05 da tarde - ",
        "25/3/24, 4:05 μ.μ. - ",
        "24. 3. 25. 오후 4:05 - ",
        "25/03/24 16.05 - ",
        "25/03/2024 à 16:05 - ",
        "25-03-2024 16:05 - ",
        "2024-03-25, 4:05 p.m. - ",
        "2024/3/25 下午4:05 - ",
        "٢٥\u200f/٣\u200f/٢٠٢٤، ٤:٠٥ م - ",
        "[25/03/2024, 16:05:00] ",
        "\u200e[3/25/24, 4:05:00\u202fPM] ",
    ],
)
def test_chat_is_read_in_every_locale(prefix, tmp_path):
    rows = read_chat(tmp_path, f"{prefix}Ana: Note: roof gone", "", "send help").rows
    assert rows.to_numpy().tolist() == [
        ["2024-03-25T16:05:00", "Ana", "Note: roof gone\n\nsend help", None]
    ]


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        ("3/25/24, 12:05 AM - Ana added Ben", None),
        ('3/25/24, 12:05 AM - Ana changed the subject to "Flood: help"', None),
        ("3/25/24, 12:05 AM - Ana: <Medien ausgeschlossen>", None),
        ("3/25/24, 12:05 AM - Ana: This message was deleted", None),
        ("3/25/24, 12:05 AM - Ana: Se eliminó este mensaje.", None),
        ("3/25/24, 12:05 AM - Ana: <3 safe, go north ->", "<3 safe, go north ->"),
        ("3/25/24, 12:05 AM - Ana: IMG-1-WA0001.jpg (file attached)\nOur roof", "Our roof"),
        ("3/25/24, 12:05 AM - Ana: Our roof <This message was edited>", "Our roof"),
        ('3/25/24, 12:05 AM - Ana "Nurse": Our roof', "Our roof"),
        ("3/25/24, 12:05 AM - Ana: Ana.Help (trapped)", "Ana.Help (trapped)"),
        ("[3/25/24, 12:05:00 AM] Ward 4: \u200eMessages are end-to-end encrypted.", None),
        ("[3/25/24, 12:05:00 AM] Ana: \u200e<attached: 01-PHOTO.jpg>", None),
        ("[3/25/24, 12:05:00 AM] Ana: Our roof \u200eimage omitted", "Our roof"),
    ],
)
def test_generated_text_is_not_a_post(line, expected_text, tmp_path):
    row, _ = read_chat(tmp_path, line, line.replace("Ana", "Ben:").split("\n")[0]).rows.itertuples()
    assert (row.created_at, row.text) == ("2024-03-25T00:05:00", expected_text)


def test_date_order_is_inferred_from_whole_chat(tmp_path):
    first_line = "03/04/2024, 10:00 - Ana: a"
    for last_date, expected_date in (("13/04", "2024-04-03"), ("04/13", "2024-03-04")):
        table = read_chat(tmp_path, first_line, f"{last_date}/2024, 10:00 - Ana: b")
        assert table.rows["created_at"][1] == f"{expected_date}T10:00:00"
    table = read_chat(tmp_path, first_line)
    assert table.rows["created_at"][1] == "03/04/2024 10:00:00"
    assert "day or month first" in table.description

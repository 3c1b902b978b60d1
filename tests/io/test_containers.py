import gzip
import io
import json

import pandas as pd
import pytest
from support import write_file

from crisisflow import CrisisflowError
from crisisflow.io.formats import UNREAD_LINE_COLUMN, get_format
from crisisflow.io.overwriting import validate_output
from crisisflow.io.readers import read_table
from crisisflow.io.stdin import read_stdin
from crisisflow.io.writers import write_table

EXPECTED_COLUMNS = ["text", "message", "title", "id"]
TEXTS = ["Roof gone, send help", "Nice lunch"]
POSTS = [{"id": str(index), "text": text} for index, text in enumerate(TEXTS)]
JSON_LINES = "".join(f"{json.dumps(post)}\n" for post in POSTS)


@pytest.fixture(params=["file", "pipe", "live pipe"])
def read_content(request, tmp_path, monkeypatch):
    def read(name, content):
        path = write_file(tmp_path / name, content)
        if request.param == "file":
            return read_table(path, EXPECTED_COLUMNS).rows
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
        return read_stdin(EXPECTED_COLUMNS, "utf-8", request.param == "live pipe", tmp_path).rows

    return read


def read_file(tmp_path, name, content):
    return read_table(write_file(tmp_path / name, content), EXPECTED_COLUMNS)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        {"posts": POSTS},
        {"posts": TEXTS},
        {"message": "ok", "data": POSTS},
        {"accounts": [{"id": "9"}], "statuses": POSTS},
        {"status": 200, "result": {"posts": POSTS}},
        {"kind": "Listing", "data": {"children": [{"kind": "t3", "data": post} for post in POSTS]}},
        {"name": "Ward 4", "type": "public_channel", "id": 5, "messages": POSTS},
        {
            "chats": {"list": [{"name": "a", "messages": POSTS[:1]}]},
            "left_chats": {"list": [{"name": "b", "messages": POSTS[1:]}]},
        },
        [{"data": [post], "includes": {}} for post in POSTS],
    ],
)
def test_wrapped_list_gives_one_row_per_post(document, indent, read_content):
    assert list(read_content("a.json", json.dumps(document, indent=indent))["text"]) == TEXTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tweets.js", f"window.YTD.tweets.part0 = {json.dumps(POSTS, indent=1)}"),
        ("a.json", "\n".join(json.dumps(post, indent=2) for post in POSTS)),
        ("a.json", json.dumps({"title": "Export", "reports": POSTS}, indent=2)),
        ("a.txt", JSON_LINES),
        ("a.txt", "\r\n\r\n".join(TEXTS)),
        ("a.txt", f"id\ttext\n0\t{TEXTS[0]}\n1\t{TEXTS[1]}\n"),
        ("a.gz", gzip.compress(JSON_LINES.encode())),
        (
            "a.jsonl.gz",
            b"".join(gzip.compress(json.dumps(post).encode() + b"\n") for post in POSTS),
        ),
        ("a.jsonl.gz", JSON_LINES),
    ],
    ids=range(9),
)
def test_container_gives_one_row_per_post(name, content, read_content):
    assert list(read_content(name, content)["text"]) == TEXTS


@pytest.mark.parametrize("file_format", ["csv", "json", "parquet", "xlsx"])
def test_gzip_round_trip_preserves_posts(file_format, read_content, tmp_path):
    path = tmp_path / f"a.{file_format}.gz"
    write_table(pd.DataFrame(POSTS), path, get_format(path))
    assert gzip.decompress(path.read_bytes())
    assert list(read_content(path.name, path.read_bytes())["text"]) == TEXTS


@pytest.mark.parametrize(
    "record",
    [
        {"text": "Help", "messages": POSTS},
        {"message": "Help", "results": [{"score": 1}]},
        {"id": 3, "data": {"text": "Help"}, "meta": {}, "annotations": [{"id": 1}]},
    ],
)
def test_record_with_list_is_not_unwrapped(record, tmp_path):
    table = read_file(tmp_path, "a.jsonl", json.dumps(record))
    assert table.rows.to_dict("records") == [record]


def test_several_lists_of_posts_are_rejected(tmp_path):
    with pytest.raises(CrisisflowError, match="monday, tuesday"):
        read_file(tmp_path, "a.json", json.dumps({"monday": POSTS, "tuesday": POSTS}))


def test_api_pages_join_referenced_tweets(tmp_path):
    retweet = {
        "id": "8",
        "text": "RT Roof…",
        "referenced_tweets": [{"type": "retweeted", "id": "0"}],
    }
    pages = [
        {"data": [retweet, *POSTS], "includes": {"tweets": POSTS}},
        {"meta": {"result_count": 0}},
    ]
    rows = read_file(tmp_path, "a.jsonl", "\n".join(map(json.dumps, pages * 2))).rows
    assert list(rows.index) == [1, 2, 3, 4, 5, 6]
    assert rows["referenced_tweets"][1] == [{"type": "retweeted", **POSTS[0]}]


@pytest.mark.parametrize(
    "content",
    [
        f'{JSON_LINES}{{"text": "cu',
        f'{JSON_LINES}{{"text": "é'.encode()[:-1],
        gzip.compress(f'{JSON_LINES}{{"text": "cut within this"}}'.encode(), 0)[:-14],
    ],
    ids=["text", "character", "gzip"],
)
def test_truncated_last_line_is_reported(content, tmp_path):
    rows = read_file(tmp_path, "a.jsonl", content).rows
    assert list(rows["text"]) == [*TEXTS, None]
    assert list(rows[UNREAD_LINE_COLUMN].notna()) == [False, False, True]


@pytest.mark.parametrize(
    "lines",
    [
        ['"Run", she said, and we ran', "Water is rising, fast, here", "Photo", "text", "Bye"],
        ["Help, we are trapped", "Hello, nice day"],
        ["14/10/2024 16:15 - Bridge down", "14/10/2024 16:20 - Road closed"],
        ["[URGENT] bridge down", "{sigh}"],
    ],
)
def test_plain_lines_are_kept_verbatim(lines, read_content):
    assert list(read_content("a.txt", "\n".join(lines))["text"]) == lines


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "report\nRoof gone\n"),
        ("a.txt", "no\treport\n1\tRoof gone\n"),
        ("a.txt", "no,report\n1,a\n"),
    ],
)
def test_unknown_header_is_not_read_as_post(name, content, read_content):
    assert list(read_content(name, content))[-1] == "report"


def test_hxl_row_is_not_a_post(tmp_path):
    rows = read_file(tmp_path, "a.csv", "id,x,text\n#meta +id,,#description\n1,,#help\n").rows
    assert list(rows["text"]) == [None, "#help"]
    assert list(rows[UNREAD_LINE_COLUMN]) == ["#meta +id,,#description", None]
    assert list(read_file(tmp_path, "b.csv", "text\n#need\n").rows["text"]) == ["#need"]


def test_in_place_output_rejects_container(tmp_path):
    table = read_file(tmp_path, "a.json", json.dumps({"posts": POSTS}))
    with pytest.raises(CrisisflowError, match="the list under `posts`"):
        validate_output(tmp_path / "a.json", table, tmp_path / "a.json")


def test_distinct_keys_keep_table_and_output_linear(read_content, tmp_path):
    posts = [{"text": "a", f"key{index}": index} for index in range(2000)]
    posts[1000]["id"] = "7"
    rows = read_content("a.jsonl", "".join(f"{json.dumps(post)}\n" for post in posts))
    assert len(rows.columns) < 10
    assert list(rows["id"].dropna()) == ["7"]
    write_table(rows.assign(key0="label"), tmp_path / "b.jsonl", "jsonl")
    written = list(map(json.loads, (tmp_path / "b.jsonl").read_text().splitlines()))
    assert written[0]["key0_input"] == 0
    assert written[-1].items() >= {**posts[-1], "key0": "label"}.items()


def test_nested_reddit_replies_are_rows(tmp_path):
    def build_listing(post):
        return {"kind": "Listing", "data": {"children": [{"kind": "t1", "data": post}]}}

    reply = {"body": "c", "replies": ""}
    comment = {"body": "b", "replies": build_listing(reply)}
    thread = [build_listing({"body": "a"}), build_listing(comment)]
    assert read_file(tmp_path, "a.json", json.dumps(thread)).rows["body"].tolist() == list("abc")


def test_array_of_pages_is_unwrapped(tmp_path):
    pages = [{"cursor": "a", "posts": POSTS}, {"posts": POSTS}, {"posts": []}]
    assert read_file(tmp_path, "a.json", json.dumps(pages)).rows["text"].tolist() == TEXTS * 2


@pytest.mark.parametrize(
    "record",
    [
        {"payload": {"body": "Roof gone", "items": []}},
        {"payload": {"body": "Roof gone", "items": ["tarp", "rope"]}},
        {"id": 7, "items": []},
    ],
)
def test_record_with_list_field_is_one_row(record, tmp_path):
    path = write_file(tmp_path / "a.jsonl", f"{json.dumps(record)}\n" * 2)
    assert read_table(path, ["payload.body"]).rows.to_dict("records") == [record] * 2


def test_single_export_record_is_not_unwrapped(tmp_path):
    record = {"uri": "at://a", "record": {"text": "Roof gone"}, "labels": [{"val": "news"}]}
    assert read_file(tmp_path, "a.json", json.dumps(record)).rows.to_dict("records") == [record]

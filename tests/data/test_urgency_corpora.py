"""TREC-IS, IDRISI, and the request labels, aid labels and originals of `messages`."""

import gzip
import json

import pandas as pd
import pytest
from support import REAL_DATA, SAMPLE_DIRECTORY, clean_posts, read_posts, write_file

from crisisflow import CrisisflowError
from crisisflow.data.catalog import get_event_hazard, normalize_event_name
from crisisflow.data.corpora import get_corpus
from crisisflow.data.raw_files import read_corpus
from crisisflow.data.validation import validate_raw_files

MESSAGES_HEADER = (
    "id,message,original,genre,related,request,water,food,shelter,clothing,"
    "medical_help,medical_products,search_and_rescue,missing_people\n"
)


def list_rows(posts, *columns):
    return posts[list(columns)].astype(object).fillna("null").to_numpy().tolist()


def build_trecis_post(post_id, priority, *categories, text="Roads are cut"):
    post = {"postID": post_id, "postPriority": priority, "postCategories": categories}
    return post | ({"postText": text} if text else {})


def write_idrisi_posts(directory, task_directory, *posts):
    lines = "".join(json.dumps(post) + "\n" for post in posts)
    write_file(directory / f"idrisi/{task_directory}/kerala_floods_2018/train.jsonl", lines)


@pytest.mark.parametrize(
    ("name", "event", "hazard"),
    [
        ("albertaFloods2013", "alberta_floods_2013", "flood"),
        ("floodColorado2013", "colorado_floods_2013", "flood"),
        ("fireColorado2012", "colorado_wildfires_2012", "wildfire"),
        ("fireYMM2016E", "canada_wildfires_2016", "wildfire"),
        ("hurricaneFlorence2018A", "hurricane_florence_2018", "hurricane"),
        ("typhoonHagupit2014S1", "typhoon_hagupit_2014", "hurricane"),
        ("parisAttacks2015", "paris_attacks_2015", "other"),
        ("dragon_storms_2020", "dragon_storms_2020", "flood"),
    ],
)
def test_publisher_event_name_is_normalized(name, event, hazard):
    assert (normalize_event_name(name), get_event_hazard(event)) == (event, hazard)
    assert normalize_event_name(event) == event


@pytest.mark.parametrize(
    ("suffix", "encode"), [(".json.gz", gzip.compress), (".json.gz", bytes), (".json", bytes)]
)
def test_trecis_labels(suffix, encode, tmp_path):
    flood_posts = [
        build_trecis_post("1", "Low", "Request-SearchAndRescue"),
        build_trecis_post("2", "Unknown", "News"),
        build_trecis_post("3", "Low", "Irrelevant", "Sentiment"),
        build_trecis_post("4", "Medium", "InformationWanted"),
    ]
    events = {
        "manilaFloods2013S1": flood_posts,
        "manilaFloods2013S2": [build_trecis_post("1", "Critical", "SearchAndRescue")],
        "joplinTornado2011": [build_trecis_post(5, "High", "News", text=None)],
    }
    document = {"events": [{"eventid": name, "tweets": posts} for name, posts in events.items()]}
    write_file(
        tmp_path / f"trecis/TRECIS-2018-2020B{suffix}", encode(json.dumps(document).encode())
    )
    posts = read_posts(tmp_path, "trecis").sort_values("id")
    assert list_rows(posts, "id", "label_priority", "label_request", "label_hazard") == [
        ["1", "critical", "request", "flood"],
        ["2", "null", "not_request", "flood"],
        ["3", "low", "not_request", "null"],
        ["4", "medium", "null", "flood"],
        ["5", "high", "not_request", "tornado"],
    ]
    assert posts["label_relevance"].isna().all()


def test_trecis_posts_without_text_do_not_fail_validation(tmp_path):
    posts = [build_trecis_post(index, "Low", "News", text=None) for index in range(9)]
    document = {"events": [{"eventid": "manilaFloods2013", "tweets": posts}]}
    write_file(tmp_path / "TRECIS.json", json.dumps(document))
    assert validate_raw_files(read_corpus(get_corpus("trecis"), tmp_path, {}), 0.05, None).empty


@pytest.mark.parametrize("content", ["<html>", "[]", '{"events": [{}]}'])
def test_trecis_error_names_a_file_in_another_format(content, tmp_path):
    write_file(tmp_path / "trecis/TRECIS.json", content)
    with pytest.raises(CrisisflowError, match=r"TRECIS\.json"):
        read_posts(tmp_path, "trecis")


def test_idrisi_merges_spans_and_coordinates_and_repairs_offsets(tmp_path):
    def build_post(post_id, text, *mentions):
        post = {"tweet_id": post_id, "text": text, "humAID_class": "requests_or_urgent_needs"}
        return post | {"location_mentions": mentions}

    def build_mention(text, start, **fields):
        return {"text": text, "type": "City/town", "start_offset": start} | fields

    text = "  Aluva and Kochi need boats"
    mentions = [build_mention("Aluva", 2), build_mention("Kochi", 12), build_mention("Delhi", 0)]
    write_idrisi_posts(
        tmp_path,
        "LMR/data/EN/gold-random-json",
        build_post("1", text, *mentions),
        build_post("2", "Boats needed"),
    )
    resolved = build_mention("Kochi", 3, osm_json={"lat": "9.9", "lon": "76.2"})
    write_idrisi_posts(
        tmp_path,
        "LMD/data/EN",
        *[build_post("1", f"@000 {text}", resolved)] * 2,
        build_post("3", "Kochi", resolved),
    )
    posts = read_posts(tmp_path, "idrisi")
    spans = [
        [(span["start"], span["end"], span["latitude"]) for span in json.loads(locations)]
        for locations in posts["locations"]
    ]
    assert spans == [[(0, 5, None), (10, 15, 9.9)], [], [(0, 5, 9.9)]]
    assert list_rows(posts[:1], "text", "label_request", "label_hazard", "language") == [
        [text.strip(), "request", "flood", "null"]
    ]


def test_arabic_post_with_several_classes_has_no_need_label(tmp_path):
    classes = ["affected_individuals_and_help", "infrastructure_and_utilities_damage"]
    mention = {"text": "عمان", "type": "CITY", "startIdx": 5, "endIdx": 9}
    posts = [
        {"tweet_id": index, "text": "سيول عمان", "info_class": name, "location_mentions": [mention]}
        for index, name in enumerate([classes[0], ",".join(classes)])
    ]
    write_idrisi_posts(tmp_path, "LMR/data/AR/gold-random-json", *posts)
    posts = read_posts(tmp_path, "idrisi")
    assert list_rows(posts, "source", "language", "label_need", "label_hazard") == [
        ["idrisi_ar", "ar", "affected_individuals", "flood"],
        ["idrisi_ar", "ar", "null", "flood"],
    ]
    assert json.loads(posts["locations"][0])[0]["type"] == "City/town"


@pytest.fixture
def messages_directory(tmp_path):
    rows = [
        "1,We need water and pills,Nou bezwen dlo,direct,1,1,1,0,0,0,0,1,0,0",
        "2,Camps lack food,,news,1,1,0,1,0,0,0,0,0,0",
        "3,Good morning,good morning,direct,0,0,0,0,0,0,0,0,0,0",
        "4,and then,,direct,2,0,0,0,0,0,0,0,0,0",
    ]
    directory = tmp_path / "messages"
    write_file(directory / "disaster_response_training.csv", MESSAGES_HEADER + "\n".join(rows))
    # This file has no aid columns, and reuses an id.
    content = "id,message,genre,related,request\n1,The bridge fell,news,1,0\n"
    write_file(directory / "disaster_response_validation.csv", content)
    return tmp_path


def test_messages_labels_and_originals(messages_directory):
    posts = clean_posts(read_posts(messages_directory, "messages"))
    assert list_rows(posts, "id", "source", "language", "label_request", "label_aid") == [
        ["1", "messages_pleas", "null", "request", "water;medical"],
        ["2", "messages", "null", "null", "food"],
        ["3", "messages", "null", "not_request", ""],
        ["4", "messages", "null", "null", "null"],
        ["1", "messages", "null", "not_request", "null"],
        ["1", "messages_original", "ht", "request", "water;medical"],
    ]
    assert list(pd.factorize(posts["group"])[0]) == [0, 1, 2, 3, 4, 0]


def test_originals_leave_the_text_hashes_that_select_test_posts_unchanged(messages_directory):
    posts = read_posts(messages_directory, "messages")
    translations = clean_posts(posts[posts["language"].isna()])
    assert clean_posts(posts)["wording"][translations.index].equals(translations["wording"])


def test_workspace_with_other_targets_gets_only_the_labels_that_fit(messages_directory):
    targets = {"relevance": ["disaster", "not_disaster"], "request": ["yes", "no"]}
    posts = read_posts(messages_directory, "messages", targets=targets)
    assert posts.filter(like="label_").count().to_dict() == {
        "label_relevance": 5,
        "label_request": 0,
    }


@pytest.mark.parametrize(
    "directory",
    [
        pytest.param(SAMPLE_DIRECTORY, id="sample"),
        pytest.param(
            REAL_DATA,
            id="real",
            marks=[
                pytest.mark.slow,
                pytest.mark.skipif(not REAL_DATA.exists(), reason="no real corpora"),
            ],
        ),
    ],
)
def test_no_event_has_two_names(directory):
    posts = read_posts(directory, "crisislex", "crisismmd", "idrisi", "trecis")
    assert all(map(get_event_hazard, posts["event"].unique()))
    keys = posts[["id", "corpus", "event"]]
    pairs = keys.merge(keys, on="id").query("corpus_x < corpus_y")
    # One post can be about two events.
    assert len(pairs.query("event_x != event_y")) <= 1
    assert pairs["event_x"].nunique() >= 5

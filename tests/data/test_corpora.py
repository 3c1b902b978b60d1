import json

import pandas as pd
import pytest
from support import REAL_DATA, load_default_params, read_posts, write_file

from crisisflow.data.catalog import get_event_hazard, normalize_event_name
from crisisflow.data.posts_table import (
    CLEAN_COLUMNS,
    POST_COLUMNS,
    SOURCE_COLUMNS,
    get_label_column,
    list_split_columns,
)

HUMAID_TEMPLATE = "tweet_id\ttweet_text\tclass_label\n{}\tRoads are cut\tcaution_and_advice\n"
CRISISMMD_HEADER = "tweet_id\ttext_info\ttext_human\ttweet_text\timage_path\n"
TWEET_ID = "910436058038574191"


def test_sample_has_every_source_and_need_class(sample_posts):
    assert set(sample_posts["source"]) == {
        *("kaggle", "crisislex_t6", "crisislex_t26", "humaid", "crisismmd"),
        *("messages", "messages_original", "messages_pleas"),
    }
    assert sample_posts["label_need"].nunique() == 7
    assert sample_posts["id"].str.fullmatch(r"\d+").all()


def test_only_related_posts_get_the_event_hazard(sample_posts):
    posts = sample_posts[sample_posts["event"] == "typhoon_lumen_2023"]
    is_related = posts["label_relevance"] == "disaster"
    assert set(posts.loc[is_related, "label_hazard"]) == {"hurricane"}
    assert posts.loc[~is_related, "label_hazard"].isna().all()


@pytest.mark.parametrize(
    ("name", "event", "hazard"),
    [
        ("2013_Alberta_Floods", "alberta_floods_2013", "flood"),
        ("mexico_earthquake", "puebla_mexico_earthquake_2017", "earthquake"),
        ("2013_Brazil_nightclub_fire", "brazil_nightclub_fire_2013", "other"),
        ("Team picnic", "team_picnic", None),
    ],
)
def test_event_name_is_normalized_and_mapped_to_hazard(name, event, hazard):
    assert (normalize_event_name(name), get_event_hazard(event)) == (event, hazard)


def test_humaid_reads_event_from_file_name_and_skips_hidden_files(tmp_path):
    event_directory = tmp_path / "humaid/events_set1/hurricane_matthew_2016"
    write_file(event_directory / "hurricane_matthew_2016_train.tsv", HUMAID_TEMPLATE.format(1))
    write_file(event_directory / "._hurricane_matthew_2016_train.tsv", b"\x00\x05\x16\xff")
    write_file(
        event_directory / "greece_wildfires_2018/greece_wildfires_2018_test.tsv",
        HUMAID_TEMPLATE.format(2),
    )
    records = [{"tweet_text": "Boats needed", "class_label": "requests_or_urgent_needs"}]
    write_file(tmp_path / "humaid/kerala_floods_2018/dev.json", json.dumps(records))
    posts = read_posts(tmp_path, "humaid").sort_values("event")
    assert posts[["event", "split", "label_hazard", "label_need"]].to_numpy().tolist() == [
        ["greece_wildfires_2018", "test", "wildfire", "caution_and_advice"],
        ["hurricane_matthew_2016", "train", "hurricane", "caution_and_advice"],
        ["kerala_floods_2018", "dev", "flood", "donations_and_volunteering"],
    ]


def test_crisismmd_merges_rows_of_a_post_and_keeps_quotes(tmp_path):
    labels = ["not_informative", "informative", "informative"]
    rows = [
        f'{TWEET_ID}\t{label}\tnan\t"Gone" she said\t{index}.jpg\n'
        for index, label in enumerate(labels)
    ]
    write_file(
        tmp_path / "crisismmd/srilanka_floods_final_data.tsv", CRISISMMD_HEADER + "".join(rows)
    )
    (post,) = read_posts(tmp_path, "crisismmd").to_dict("records")
    assert (post["id"], post["text"]) == (TWEET_ID, '"Gone" she said')
    assert (post["label_informative"], len(post["photos"])) == ("informative", 3)
    assert str(pd.Timestamp(post["time"], unit="s").date()) == "2017-09-20"


def test_help_requests_are_disaster_posts_and_unsure_message_is_unlabeled(sample_posts):
    labels = sample_posts.groupby("source")["label_relevance"]
    assert set(labels.get_group("messages_pleas")) == {"disaster"}
    assert labels.get_group("messages").isna().sum() == 1


def test_user_labels_can_be_partial_and_in_any_case(tmp_path):
    content = "Message;Relevance;need\nHelp;Disaster;Affected individuals\nLunch;NOT_DISASTER;\n"
    write_file(tmp_path / "team/day1.csv", content)
    posts = read_posts(tmp_path, "team")
    assert list(posts["label_relevance"]) == ["disaster", "not_disaster"]
    assert list(posts["label_need"].dropna()) == ["affected_individuals"]


@pytest.mark.skipif(not REAL_DATA.exists(), reason="the real corpora are not available")
def test_real_corpora_have_their_published_sizes(tmp_path):
    # Of the messages, only the validation file has a pinned checksum, and so a known size.
    messages_file = "messages/disaster_response_validation.csv"
    write_file(tmp_path / messages_file, (REAL_DATA / messages_file).read_bytes())
    posts = pd.concat(
        [
            read_posts(REAL_DATA, "kaggle", "crisislex", "crisismmd"),
            read_posts(tmp_path, "messages"),
        ]
    )
    sizes = posts.groupby("source").agg(posts=("id", "size"), events=("event", "nunique"))
    assert sizes.T.to_dict("list") == {
        "crisislex_t26": [27_933, 26],
        "crisislex_t6": [60_082 - 1, 6],  # one row is a duplicate
        "crisismmd": [16_058, 7],
        "kaggle": [7_613, 0],
        "messages": [2_337 - 342 - 4, 0],  # four rows are duplicates
        "messages_original": [977, 0],
        "messages_pleas": [342, 0],
    }
    assert posts["event"].nunique() == 26 + 6 + 7 - 4
    assert all(map(get_event_hazard, posts["event"].dropna().unique()))


def test_ingested_and_cleaned_columns_match_the_schema(sample_posts):
    label_columns = {get_label_column(target) for target in load_default_params().targets}
    target_columns = label_columns | set(list_split_columns(sample_posts.columns))
    assert set(sample_posts) == {*POST_COLUMNS, *SOURCE_COLUMNS, *CLEAN_COLUMNS, *target_columns}

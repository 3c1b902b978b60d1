"""The situation report."""

import hashlib
import re
from base64 import b64encode
from types import SimpleNamespace

import pandas as pd
import pytest
from scored_feeds import RuleModel, build_place_columns, render_report
from support import SAMPLE_IMAGES, KeywordModel

from crisisflow.inference.inputs import InputRow
from crisisflow.serving.scored_posts import ScoredPostReader
from crisisflow.serving.situation import page as page_module

HELP_REQUEST = "Flood, need <b>help</b> on Mill Lane, call 0917 555 0100 or @ana"
MARIKINA = ("Marikina", 14.65, 121.1)
PASIG = ("Pasig", 14.58, 121.06)


@pytest.fixture
def render_page(tmp_path):
    def render_feed(feed_name="feed.csv", model=None, **columns):
        return render_report(tmp_path, model or RuleModel(), columns, feed_name)

    return render_feed


def get_section(page, section_id):
    return re.search(rf'(?s)<section id="{section_id}">.*?</section>', page)[0]


def list_item_texts(markup, tag):
    items = re.findall(rf"(?s)<{tag}\b.*?</{tag}>", markup)
    return [" ".join(re.sub(r"<.*?>", " ", item).split()) for item in items]


def list_requests(page):
    return list_item_texts(get_section(page, "queue"), "li")


def test_queue_opens_page_and_sorts_requests_by_urgency(render_page):
    page = render_page(
        id=["a", "b", "c", "d"],
        text=["We need food", "Praying for all", "We need rescue and water!!", "I need lunch!!!"],
        created_at="2026-03-01T10:30:00+08:00",
        **build_place_columns([None, PASIG, MARIKINA, None]),
    )
    assert list_requests(page) == [
        "Urgency 0.80 Water Rescue Marikina We need rescue and water!! "
        "1 Mar 2026, 02:30 line 4 · id c",
        "Urgency 0.60 Food We need food 1 Mar 2026, 02:30 line 2 · id a",
    ]
    assert re.findall(r'<section id="(\w+)', page) == "queue map places timeline posts".split()
    assert "Praying for all" in get_section(page, "posts")
    assert "lunch" not in page


def test_urgent_report_is_listed_apart_and_not_counted_as_request(render_page):
    page = render_page(
        text=["Flood warning", "Warning: we need food", "Dam warning!!", "Praying"],
        **build_place_columns([MARIKINA] * 4),
    )
    (request,) = list_requests(page)
    assert "we need food" in request
    assert "Marikina 1 1 4" in list_item_texts(get_section(page, "places"), "tr")
    assert list_item_texts(get_section(page, "reports"), "li") == [
        "Marikina Dam warning!! line 4",
        "Marikina Flood warning line 2",
    ]
    assert "warning" not in get_section(page, "posts")


def test_model_without_request_target_does_not_call_posts_requests(render_page):
    page = render_page(model=RuleModel(4), text=["Flood warning", "Praying"])
    assert len(list_requests(page)) == 1
    assert "Most urgent posts" in page


def test_posts_are_escaped_redacted_and_merged_across_chunks(render_page):
    page = render_page(text=[HELP_REQUEST, "Nice lunch", f"RT @ben: {HELP_REQUEST} now"] * 2000)
    assert "Flood, need &lt;b&gt;help&lt;/b&gt; on Mill Lane, call [phone] or @[user]" in page
    assert page.count("Mill Lane") == 1
    assert "Posted 4,000 times" in page
    assert "also lines 4, 5, 7" in page
    assert "No post has a date" in page


def test_page_is_self_contained_and_allows_only_its_own_script(render_page):
    markup = '"></option><script>alert(1)</script>'
    page = render_page(
        id=[markup], text=[f"need {markup}"], **build_place_columns([(markup, 14.6, 121.1)])
    )
    assert page.count("<script") == 1
    script = re.search(r"(?s)<script>(.*)</script>", page)[1]
    script_hash = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assert f"script-src 'sha256-{script_hash}'\"" in page
    assert not re.search(r'(src|href)="(?!data:|#)|url\(', page)


def test_truncation_does_not_reveal_part_of_a_phone_number(render_page):
    page = render_page(text=[f"need {'a' * length} 0917 555 0100" for length in range(1480, 1495)])
    assert len(list_requests(page)) == 15
    assert "0917" not in page


def test_table_counts_distinct_requests_by_place_and_aid_type(render_page):
    page = render_page(
        text=[*["need rescue"] * 3, "need food, rescue us all", "Praying", "no food, need some"],
        **build_place_columns([*[MARIKINA] * 4, PASIG, None]),
    )
    assert list_item_texts(get_section(page, "places"), "tr") == [
        "Place Requests Rescue Food All posts",
        "Marikina 2 2 1 4",
        "Pasig 0 · · 1",
        "Not on the map 1 · 1 1",
        "Total 3 2 2 6",
    ]


def test_places_with_one_name_stay_separate(render_page):
    places = [("San Jose", 15.79, 120.99), ("San Jose", 12.35, 121.07)]
    page = render_page(text=["need food", "need water"], **build_place_columns(places))
    assert "San Jose, at 15.79 120.99</option>" in page
    assert "San Jose, at 12.35 121.07</option>" in page


def test_large_feed_keeps_most_urgent_and_states_omissions(render_page, monkeypatch):
    monkeypatch.setattr(page_module, "_MAX_COUNTED_REQUESTS", 50)
    monkeypatch.setattr(page_module, "_MAX_LISTED_REQUESTS", 10)
    texts = [f"need rescue at house {index}" for index in range(300)]
    page = render_page(
        text=[*texts[:20], "need food", *texts[20:], "need rescue, last row!"],
        **build_place_columns([*[MARIKINA] * 20, PASIG, *[MARIKINA] * 281]),
    )
    requests = list_requests(page)
    assert "last row" in requests[0]
    assert "Food Pasig" in requests[-1]
    assert "This list has 11 of the 50 requests" in page
    assert "Another 252 posts ranked lower" in page


def test_unreadable_posts_are_listed_by_language_and_not_charted(render_page):
    arabic = "السيول تجتاح المدينة والناس عالقون في منازلهم"
    spanish = "El río se desbordó y necesitamos ayuda en el barrio"
    page = render_page(id=range(5), text=[arabic, arabic, spanish, "need food", None])
    unread = get_section(page, "unread")
    assert list_item_texts(unread, "summary") == [
        "Arabic 2",
        "Spanish 1",
        "Rows that could not be scored 1",
    ]
    assert arabic in unread
    assert "1 row: no text. Line 6" in list_item_texts(unread, "li")
    assert "3 posts in other languages" in page
    assert "Hurricane" not in page
    assert len(list_requests(page)) == 1


@pytest.mark.parametrize(("target_count", "expected_count"), [(1, 2), (2, 2), (3, 1)])
def test_model_without_urgency_still_has_a_queue(render_page, target_count, expected_count):
    page = render_page(
        model=RuleModel(target_count),
        text=["need food", "Praying", "Nice lunch"],
        urgency=5,
        place="a column of the user's",
        aid="another",
    )
    assert len(list_requests(page)) == expected_count
    assert "Posts to read first" in page
    assert not re.search(r"Urgency|user.{1,5}s<|Another<|id=\"map", page)


@pytest.mark.parametrize("target", ["priority", "request"])
def test_built_in_target_with_other_classes_does_not_empty_the_queue(target):
    model = SimpleNamespace(targets=[target], classes={target: ["1", "0"]}, has_urgency=False)
    results = pd.DataFrame({target: ["1"], f"{target}_score": [0.9]})
    (post,) = ScoredPostReader(model).read_posts([InputRow.from_text("We are trapped")], results)
    assert post.is_request


def test_outlier_date_does_not_widen_histogram_bins(render_page):
    times = [*pd.date_range("2026-03-01", periods=200, freq="10min"), "1970-01-01", None]
    page = render_page(model=RuleModel(2), text="flood", created_at=times)
    assert "Posts over time" in page
    assert "Each bar is one hour" in page
    hazard_chart = page.partition("<h3>Hazards")[2]
    assert sum(map(int, re.findall(r"<title>(\d+) from", hazard_chart))) == 201
    assert "in the totals only" in page


def test_gallery_includes_dismissed_captions_or_reports_missing_model(render_page):
    images = [SAMPLE_IMAGES[0], SAMPLE_IMAGES[0], SAMPLE_IMAGES[1]]
    labels = ["severe", "severe", "little_or_none"]
    page = render_page(text="Nice lunch", image=images, damage=labels, damage_score=0.8)
    assert page.count("data:image/jpeg") == 1
    assert "Posted 2 times" in get_section(page, "photos")
    assert "Photos were not scored: no model" in render_page(text="flood", image=images)


def test_empty_feed_renders_page(render_page):
    assert "<b>0</b> posts" in render_page(text=[])


@pytest.mark.parametrize(
    "post_id", ["+63 917 555 0100", "639175550100", "008613912345678", "sms-09175550100", "a@b.org"]
)
def test_contact_used_as_id_is_omitted(render_page, post_id):
    page = render_page(id=["1", post_id], text=["Nice lunch", "We need food"])
    assert post_id not in page
    assert list_requests(page)[0].endswith("line 3")


@pytest.mark.parametrize("post_id", ["1234567890123456789", "910493054750594403", "42", "r7"])
def test_tweet_id_or_short_id_is_shown(render_page, post_id):
    (request,) = list_requests(render_page(id=[post_id], text=["We need food"]))
    assert request.endswith(f"· id {post_id}")


def test_contacts_in_feed_name_labels_and_locations_are_redacted(render_page):
    page = render_page(
        "Chat with +63 917 555 0100.csv",
        KeywordModel(),
        text=["flood"],
        need="call 0917 555 0100",
        need_score=1,
        locations="0917 555 0100 Mill Lane",
    )
    assert "555 0100" not in page
    assert "Chat with [phone].csv" in page
    assert "Call [phone]" in page
    assert "[phone] Mill Lane" in page

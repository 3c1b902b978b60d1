import pytest
from hypothesis import given
from hypothesis import strategies as st

from crisisflow.locations import context
from crisisflow.locations.locator import Location, Locator

TEXAS_FEED = [
    "Flooding in Houston",
    "Shelters are open in Dallas",
    "Tornado warning in Texarkana",
    "Storms across Texas tonight",
    "Roads closed in Sulphur Springs, TX",
]
WORDS = "in at Paris, Texas #Houston Street St. County flood Hurricane Lake of US في الكويت ; \n"


def locate_text(text, feed=()):
    return Locator().locate_texts([text, *feed])[0]


@pytest.mark.parametrize(
    ("text", "locations", "place"),
    [
        ("Tornado hit Paris, Texas", "Paris;Texas", "Paris, Texas, United States"),
        ("Flooding in Paris", "Paris", "Paris, Île-de-France, France"),
        ("we are trapped in port arthur tx", "port arthur;tx", "Port Arthur, Texas, United States"),
        ("#houstonflood we need boats", "houston", "Houston, Texas, United States"),
        ("#PrayForBohol", "Bohol", "Bohol, Central Visayas, Philippines"),
        ("Rescue po pls Marikina", "Marikina", "Marikina City, Metro Manila, Philippines"),
        ("Nou bezwen dlo nan Leogane", "Leogane", "Léogâne, Ouest, Haiti"),
        ("Tornadoes in Oklahoma", "Oklahoma", "Oklahoma, United States"),
        ("أمطار في الكويت", "الكويت", "Kuwait"),
    ],
)
def test_locator_resolves_most_specific_mention(text, locations, place):
    assert locate_text(text)[:2] == (locations, place)


@pytest.mark.parametrize(
    ("text", "locations"),
    [
        ("Flooding on Houston Street, cars stuck", "Houston Street"),
        ("flooding on houston street", "houston street"),
        ("Shelter at Lincoln High School", "Lincoln High School"),
        ("Flooding in Springfield", "Springfield"),
        ("Harvey is trapped on his roof, please help", ""),
        ("Florence needs insulin", ""),
        ("Hurricane Florence is coming", ""),
        ("I ate turkey in a nice mobile home", ""),
        ("Write to us at houston@example.org", ""),
        ("Donate to the Red Cross @Houston https://example.org/Texas", ""),
    ],
)
def test_locator_guesses_no_point(text, locations):
    assert locate_text(text) == Location(locations)


@pytest.mark.parametrize(
    ("text", "town"),
    [
        ("We are trapped in Concepcion Uno, Marikina City", "Marikina City"),
        ("We are trapped in Concepcion Uno Marikina", "Marikina City"),
        ("rescue po sa concepcion uno, marikina city", "Marikina City"),
        ("We are trapped in Carcar, Cebu", "Carcar"),
        ("We are trapped in Concepcion, Tarlac", "Concepcion"),
    ],
)
def test_neighborhood_is_not_placed_at_a_distant_namesake(text, town):
    feed = ["Flooding in Manila", "Flooding in Pampanga", "Flooding in Bulacan"]
    assert locate_text(text, feed).place.partition(",")[0] == town


def test_feed_settles_ambiguous_name():
    assert locate_text("Flooding in Paris", TEXAS_FEED).place == "Paris, Texas, United States"


def test_feed_marks_name_as_storm():
    assert locate_text("Stay safe in Florence", ["Hurricane Florence is near"]).place is None


def test_streaming_results_do_not_depend_on_batching():
    texts = ["Flooding in Paris", *TEXAS_FEED, "More flooding in Paris"]
    locator = Locator(is_streaming=True)
    locations = [locator.locate_texts([text])[0] for text in texts]
    assert locations == Locator(is_streaming=True).locate_texts(texts)
    assert locations[0].place.endswith("France")
    assert locations[-1].place == "Paris, Texas, United States"


def test_context_evicts_old_posts(monkeypatch):
    monkeypatch.setattr(context, "MAX_OBSERVATIONS", 4)
    locator = Locator()
    locator.locate_texts(TEXAS_FEED)
    locator.locate_texts([f"Flood {index} in Tokyo" for index in range(4)])
    assert locator.locate_texts(["Flooding in Paris"])[0].place.endswith("France")


@given(st.lists(st.sampled_from(WORDS.split(" ")) | st.text(max_size=4)), st.sampled_from(" #_"))
def test_mentions_are_substrings_of_any_text(words, separator):
    text = separator.join(words)
    location = locate_text(text)
    assert all(mention in text for mention in location.locations.split(";"))
    assert (location.place is None) == (location.latitude is None)
    assert location.locations or location.place is None

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL_ENCODER, load_default_params

from crisisflow import CrisisflowError
from crisisflow.models.neural.ner import NerTagger
from crisisflow.models.taggers import load_tagger
from crisisflow.text.gazetteer import load_place_names
from crisisflow.text.lexicon import WordCounts, build_lexicon
from crisisflow.text.masking import create_lexicon_tagger, mask_texts
from crisisflow.training.masking import fit_masker

TOWNS = ["marlen", "denholm", "tavira", "ansel"]


def create_config(mode, swap_share=0):
    return load_default_params(
        f"mask={{mode: {mode}, min_event_posts: 5, swap_share: {swap_share}}}"
    ).mask


@pytest.fixture
def posts():
    """Four training events, each in its own fold, and a test event."""
    rows = [
        {"clean": f"{town} street {index} is under water", "event": town, "fold": fold}
        for fold, town in enumerate([*TOWNS, "lumen"])
        for index in range(8)
    ]
    table = pd.DataFrame(rows)
    role = table["event"].map(lambda event: "test" if event == "lumen" else "train")
    return table.assign(
        role=role, wording=table.index, group=table.index, source="kaggle", own=False
    )


def test_multiword_entity_becomes_one_tag():
    tagger = create_lexicon_tagger({"new": "place", "york": "place", "nyc": ""})
    assert mask_texts(["Flood in New York, NYC says"], tagger) == ["Flood in place, says"]


def test_mask_texts_never_returns_empty():
    assert mask_texts(["nyc"], create_lexicon_tagger({"nyc": ""})) == ["nyc"]


@given(st.lists(st.sampled_from(["Hurricane", "flooding", "terremoto", "Sandy", "Ohio"])))
def test_hazard_words_are_never_masked(words):
    tagger = create_lexicon_tagger({word.casefold(): "person" for word in words})
    (masked,) = mask_texts([" ".join(words)], tagger)
    assert [word for word in masked.split() if word != "person"] == [
        word for word in words if word not in ("Sandy", "Ohio")
    ]


def test_lexicon_has_event_words_without_hazard_words(posts):
    texts = posts["clean"].mask(posts["event"] == "marlen", posts["clean"] + " tornado")
    lexicon = build_lexicon(
        WordCounts.from_texts(texts, posts["event"]), {}, create_config("lexicon")
    )
    assert set(lexicon) - load_place_names() == {*TOWNS, "lumen"} - load_place_names()


def test_lexicon_excludes_mostly_lowercase_entity():
    texts = ["Hope Lima", "Lima Hope", "we hope", "they hope", "all hope"]
    tags_by_text = {text: ["place", "place"] for text in texts[:2]}
    lexicon = build_lexicon(
        WordCounts.from_texts(pd.Series(texts), pd.Series([None] * 5)),
        tags_by_text,
        create_config("lexicon"),
    )
    assert (lexicon.get("hope"), lexicon.get("lima")) == (None, "place")


def test_gazetteer_masks_unseen_places():
    lexicon = build_lexicon(
        WordCounts.from_texts(pd.Series(["como va", "y como"]), pd.Series([None] * 2)),
        {},
        create_config("lexicon"),
    )
    texts = ["Fire in Sao Paulo and KERALA", "new flood in new york", "como the villages"]
    assert mask_texts(texts, create_lexicon_tagger(lexicon)) == [
        "Fire in place and place",
        "new flood in place",
        "como the villages",
    ]


def test_name_swapping_applies_only_to_training_text(posts, tmp_path):
    posts["clean"] = "Flood in Kathmandu"
    masked = fit_masker(posts, create_config("lexicon", swap_share=1), tmp_path, tmp_path / "cache")
    training_texts = masked.loc[masked["role"] == "train", "masked"]
    test_texts = masked.loc[masked["role"] == "test", "masked"]
    assert {*test_texts, *masked["masked_as_new"]} == {"Flood in place"}
    assert training_texts.nunique() == len(training_texts)
    assert training_texts.str.startswith("Flood in ").all()


def test_lexicon_excludes_validation_and_test_events(posts, tmp_path):
    masked = fit_masker(posts, create_config("lexicon"), tmp_path, tmp_path / "cache")
    first_posts = masked.groupby("event").first()
    assert first_posts.loc["marlen", "masked"] == "street 0 is under water"
    assert first_posts.loc["marlen", "masked_as_new"] == "marlen street 0 is under water"
    assert first_posts.loc["lumen", "masked"] == "lumen street 0 is under water"


@pytest.mark.parametrize("mode", ["none", "lexicon", "ner"])
def test_loaded_tagger_reproduces_training_masks(mode, posts, tmp_path):
    posts.loc[0, "clean"] = "Angela Merkel visits Hamburg after the flood"
    masked = fit_masker(posts, create_config(mode), tmp_path, tmp_path / "cache")
    assert mask_texts(list(posts["clean"]), load_tagger(tmp_path)) == list(masked["masked"])
    assert (tmp_path / "ner").exists() == (mode == "ner")


def test_ner_tagger_finds_all_entity_types():
    text = "Angela Merkel thanked the Red Cross and Italian crews after the flood in Hamburg"
    tagger = NerTagger(create_config("ner").ner_model)
    assert mask_texts([text], tagger.tag_texts) == [
        "person thanked the organisation and nationality crews after the flood in place"
    ]


def test_ner_tagger_rejects_checkpoint_without_entity_labels():
    with pytest.raises(CrisisflowError, match="is not a NER model"):
        NerTagger(SMALL_ENCODER)

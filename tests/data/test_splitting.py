import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, SAMPLE_DIRECTORY, clean_posts, read_posts, split_model_posts

from crisisflow import CrisisflowError
from crisisflow.config.loading import apply_recipe, parse_params, read_raw_config
from crisisflow.config.stages import SplitStage
from crisisflow.data.image_index import ImageIndex
from crisisflow.data.label_resolution import resolve_label_conflicts
from crisisflow.data.multi_task import Target
from crisisflow.data.selection import InsufficientDataError, select_posts
from crisisflow.data.splitting import describe_split
from crisisflow.io.images import ImageStore
from crisisflow.training.fold import FoldData

TEST_EVENT = "denholm_floods_2023"


def split_sample(posts, model, *assignments):
    return split_model_posts(posts, model, f"split.test_events=[{TEST_EVENT}]", *assignments)


def select_role(posts, role):
    return posts[posts["role"] == role]


@settings(max_examples=15)
@given(
    model=st.sampled_from(["relevance", "hazard", "need"]),
    protocol=st.sampled_from(["unseen-events", "grouped"]),
    seed=st.integers(0, 1000),
    test_fraction=st.floats(0.05, 0.3),
)
def test_duplicates_never_cross_a_split_or_fold(sample_posts, model, protocol, seed, test_fraction):
    assignments = f"split.protocol={protocol}", f"seed={seed}", f"split.test_share={test_fraction}"
    posts = split_sample(sample_posts, model, "vote.rule=auto", *assignments)
    train = select_role(posts, "train")
    held_out = posts[posts["role"].isin(["test", "vote"])]
    assert len(held_out)
    assert not held_out["group"].isin(train["group"]).any()
    assert not held_out["clean"].isin(train["clean"]).any()
    assert train.groupby("group")["fold"].nunique().max() == 1
    assert set(train["fold"]) == set(range(5))


def test_listed_events_are_held_out_and_training_events_stay_in_one_fold(sample_posts):
    posts = split_sample(sample_posts, "need")
    assert set(posts.loc[posts["event"] == TEST_EVENT, "role"]) == {"test"}
    assert set(posts.loc[posts["unseen"], "event"]) == {TEST_EVENT}
    assert select_role(posts, "train").groupby("event")["fold"].nunique().max() == 1


def test_grouped_folds_are_stratified(sample_posts):
    train = select_role(split_sample(sample_posts, "relevance", "split.protocol=grouped"), "train")
    positive_fractions = (train["label"] == "disaster").groupby(train["fold"]).mean()
    assert positive_fractions.max() - positive_fractions.min() < 0.05


def test_event_is_not_held_out_below_min_hazard_events(sample_posts):
    posts = split_sample(sample_posts, "hazard", "split.test_events=[typhoon_lumen_2023]")
    assert posts["unseen"].any()
    posts_without_cyclone = sample_posts[sample_posts["event"] != "cyclone_veda_2022"]
    assert not split_sample(
        posts_without_cyclone, "hazard", "split.test_events=[typhoon_lumen_2023]"
    )["unseen"].any()


def test_adding_data_keeps_posts_in_the_test_set(sample_posts):
    before = split_sample(sample_posts[sample_posts["corpus"] == "kaggle"], "relevance")
    after = select_role(split_sample(sample_posts, "relevance"), "test")
    assert len(select_role(before, "test"))
    assert select_role(before, "test")["id"].isin(after["id"]).all()


def test_user_posts_beside_public_posts_are_not_test_posts(sample_posts):
    is_user_data = sample_posts["source"] == "kaggle"
    posts = split_sample(sample_posts.assign(own=is_user_data), "relevance", "split.test_share=0.3")
    assert not select_role(posts, "test")["own"].any()


def test_event_with_user_posts_in_training_is_not_unseen(sample_posts):
    is_user_data = sample_posts.index == sample_posts.index[sample_posts["event"] == TEST_EVENT][0]
    assert not split_sample(sample_posts.assign(own=is_user_data), "relevance")["unseen"].any()


def test_official_protocol_follows_publisher_split_and_counts_leaks(sample_posts):
    humaid = sample_posts[sample_posts["source"] == "humaid"].copy()
    leaked_indices = [humaid.index[humaid["split"] == part][0] for part in ("train", "test")]
    humaid.loc[leaked_indices, "group"] = 1
    posts = split_sample(humaid, "hazard", "split.protocol=official")
    assert set(select_role(posts, "test")["id"]) == set(
        humaid.loc[(humaid["split"] == "test") & humaid["label_hazard"].notna(), "id"]
    )
    posts = split_sample(humaid, "need", "split.protocol=official", "split.folds=2")
    assert describe_split(posts)["test_posts_with_a_copy_in_training"] >= 1


def test_official_protocol_excludes_test_posts_that_another_source_repeats(sample_posts):
    humaid = sample_posts[sample_posts["source"] == "humaid"]
    copies = humaid.assign(source="idrisi_en", corpus="idrisi", split="train")
    posts = pd.concat([humaid, copies], ignore_index=True)
    posts = split_sample(posts, "need", "split.protocol=official", "split.folds=2")
    trained_copies = select_role(posts, "train").query("source == 'idrisi_en'")
    assert len(trained_copies)
    assert not trained_copies["group"].isin(select_role(posts, "test")["group"]).any()


def test_event_cap_marks_excluded_posts_with_a_role(sample_posts):
    posts = split_sample(
        sample_posts, "need", "models.need.split={max_posts_per_event: 20, folds: 2}"
    )
    assert select_role(posts, "train")["event"].value_counts().max() == 20
    assert len(select_role(posts, "over the cap per event"))
    assert len(posts) == sample_posts["label_need"].notna().sum()


@pytest.mark.parametrize(
    ("labels", "sequence_numbers", "expected"),
    [("aab", "000", "aaa"), ("ab", "00", "ab"), ("aab", "001", "bbb"), ("aab", "112", "bbb")],
    ids=["majority", "tie", "user label", "latest user label"],
)
def test_resolve_label_conflicts(labels, sequence_numbers, expected):
    added = [int(digit) for digit in sequence_numbers]  # 0 for a public post
    duplicates = pd.DataFrame({"label": list(labels), "added": added, "judged_alike": 1})
    duplicates["own"] = duplicates["added"] > 0
    assert "".join(resolve_label_conflicts(duplicates, "relevance")) == expected


def test_user_hazard_label_overrides_public_label_without_matching_event():
    duplicates = pd.DataFrame(
        {"label": ["flood", "other"], "event": ["sandy", None], "added": [0, 1]}
    )
    duplicates = duplicates.assign(own=[False, True], judged_alike=1)
    assert [*resolve_label_conflicts(duplicates, "hazard")] == ["other", "other"]


def prepend_user_posts(posts, labels):
    texts = [f"Kestrel a{index} b{index} c{index}" for index in range(len(labels))]
    user_posts = clean_posts(
        posts[: len(labels)].drop(columns=["wording", "group"]).assign(id="1", text=texts)
    )
    user_posts = user_posts.assign(own=True, source="team", event="kestrel", label_relevance=labels)
    return pd.concat([user_posts, posts], ignore_index=True)


def test_few_user_posts_change_no_public_post(sample_posts):
    before = split_sample(sample_posts, "relevance")
    after = split_sample(
        prepend_user_posts(sample_posts, ["disaster", "not_disaster"] * 10), "relevance"
    )
    pd.testing.assert_frame_equal(after[20:].reset_index(drop=True), before)
    assert select_role(after, "adapt")["fold"].value_counts().tolist() == [4] * 5


@pytest.mark.parametrize(
    ("count", "role", "repeats"), [(10, "train", 3), (2, "class has no training posts", 1)]
)
def test_new_class_trains_the_folds_only_with_enough_posts(count, role, repeats, sample_posts):
    classes = "targets.relevance=[disaster, not_disaster, drill]"
    assignments = "models={relevance: {target: relevance}}", "distilled={}", classes
    user_posts = split_sample(
        prepend_user_posts(sample_posts, ["drill"] * count), "relevance", *assignments
    )[:count]
    assert (set(user_posts["role"]), user_posts["repeats"].min() >= repeats) == ({role}, True)


def test_source_cap_limits_only_that_source(sample_posts):
    train = select_role(
        split_sample(sample_posts, "relevance", "split.max_posts_per_source={kaggle: 9}"), "train"
    )
    assert (train["source"] == "kaggle").sum() == 9 < (train["source"] == "messages").sum()


def test_repeats_apply_to_training_but_not_validation(sample_posts):
    help_requests = select_role(split_sample(sample_posts, "relevance"), "train").query(
        "source == 'messages_pleas'"
    )
    help_requests = help_requests.assign(
        masked=help_requests["clean"], masked_as_new=help_requests["clean"]
    )
    data = FoldData.from_tables(
        help_requests[:2], help_requests[2:5], [Target(["disaster"])], {"text"}, None
    )
    assert (len(data.train.posts), len(data.valid.posts)) == (2 * 2, 3)


def test_posts_of_untrained_folds_still_train(sample_posts):
    all_folds, one_fold = (
        split_sample(sample_posts, "need", f"split.trained_folds={folds}") for folds in ("all", 1)
    )
    assert list(one_fold["role"]) == list(all_folds["role"])
    assert list(one_fold["fold"]) == list(all_folds["fold"].where(all_folds["fold"] == 0, -1))


def test_labels_from_and_relabel_merge_rename_and_drop_labels(sample_posts):
    merged = "{labels_from: [hazard, relevance], relabel: {disaster: other, not_disaster: null}}"
    posts = split_sample(sample_posts, "hazard", f"models.hazard={merged}")
    kaggle = sample_posts[sample_posts["source"] == "kaggle"]
    labels = posts.loc[posts["source"] == "kaggle", "label"]
    assert list(labels) == ["other"] * (kaggle["label_relevance"] == "disaster").sum()
    assert set(posts.loc[posts["event"] == TEST_EVENT, "label"]) == {"flood"}


def test_model_without_labels_raises_insufficient_data(sample_posts):
    with pytest.raises(InsufficientDataError, match="none of its sources has need labels"):
        split_sample(sample_posts, "need", "models.need.sources=[kaggle]")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("split.folds=200", "too few for 200 folds"),
        ("models.relevance.sources=[kagle]", "Did you mean 'kaggle'"),
        ("split.repeats={kagle: 2}", "split.repeats: unknown source 'kagle'"),
        ("events=[sungai_flood]", "Did you mean 'sungai_floods'"),
        ("split.protocol=official", "no source has a publisher's split"),
    ],
)
def test_invalid_split_config_error_names_the_cause(assignment, message, sample_posts):
    with pytest.raises(CrisisflowError, match=message):
        split_sample(sample_posts, "relevance", assignment)


@pytest.mark.parametrize(
    ("recipe", "model", "classes"),
    [("humaid", "humaid", 10), ("paper-e", "with-off-topic", 2), ("paper-e", "merged", 6)],
)
def test_recipe_selects_its_classes(recipe, model, classes):
    raw_configs = (
        read_raw_config(ROOT / name) for name in ("params.yaml", f"recipes/{recipe}.yaml")
    )
    params = parse_params(apply_recipe(*raw_configs))
    posts = clean_posts(
        read_posts(SAMPLE_DIRECTORY, "crisislex", "humaid", "kaggle", targets=params.targets)
    )
    config = SplitStage.from_params(params, model)
    selected_posts = select_posts(posts, config, ImageIndex(ImageStore(None), 256)).dropna(
        subset="label"
    )
    assert selected_posts["label"].nunique() == classes
    assert set(selected_posts.query("source == 'crisislex_t6'")["label"]) <= {"not_disaster"}

from random import Random

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import load_default_params

from crisisflow.config.loading import read_params
from crisisflow.config.stages import SplitStage
from crisisflow.data.holdout import hash_event
from crisisflow.data.holdout_pinning import pin_user_holdout
from crisisflow.data.image_index import ImageIndex
from crisisflow.data.multi_task import build_shared_table
from crisisflow.data.splitting import split_group
from crisisflow.files import write_json
from crisisflow.io.images import ImageStore

EVENTS = [f"storm_{index}" for index in range(12)]
ALONE = "models.priority.multi_task=false"


def build_user_posts(count, events=(None,), seed=0, added=1, source="team"):
    """Return cleaned posts with a priority. A post in ten is a near-duplicate of the last one."""
    random = Random(seed)
    hashes = [random.getrandbits(60) for _ in range(count)]
    posts = pd.DataFrame(
        {
            "id": list(map(str, hashes)),
            "text": list(map(str, hashes)),
            "clean": list(map(str, hashes)),
            "wording": hashes,
            "group": [hashes[index - (index % 10 == 1)] for index in range(count)],
            "event": pd.Series(random.choices(events, k=count), dtype="str"),
            "label_priority": random.choices(["low", "high"], k=count),
            "photos": [[] for _ in hashes],
        }
    )
    other_labels = {
        f"label_{target}": pd.Series(None, posts.index, dtype="str")
        for target in load_default_params().targets.keys() - {"priority"}
    }
    constants = {"own": True, "added": added, "checked": False, "time": float("nan")}
    return posts.assign(source=source, corpus=source, **constants, **other_labels)


def split_models(posts, *assignments, params=None):
    config = SplitStage.from_params(params or load_default_params(*assignments), "priority")
    return split_group(posts, config.group or [config], ImageIndex(ImageStore(None), 0))


def split_priority(posts, *assignments, params=None):
    return split_models(posts, ALONE, *assignments, params=params).splits["priority"]


def get_test_ids(split):
    return set(split.posts.loc[split.posts["role"] == "test", "id"])


def test_named_event_of_user_posts_is_held_out_and_unseen():
    posts = build_user_posts(300, ["typhoon_pablo_2012", "flood_a", "flood_b"])
    split = split_priority(posts, "split.test_events=[typhoonPablo2012]", "split.test_share=0")
    assert get_test_ids(split) == set(posts.loc[posts["event"] == "typhoon_pablo_2012", "id"])
    assert set(split.posts.loc[split.posts["unseen"], "event"]) == {"typhoon_pablo_2012"}
    assert split.notices == []


def test_user_posts_are_test_posts_by_default_if_a_model_has_no_others():
    split = split_priority(build_user_posts(1000, EVENTS))
    expected_events = {event for event in EVENTS if hash_event(event) < 0.2}
    test_posts = split.posts[split.posts["role"] == "test"]
    assert set(test_posts.loc[test_posts["unseen"], "event"]) == expected_events != set()
    assert 20 < (~test_posts["unseen"]).sum() < 70
    assert split.notices == []


def test_small_table_is_evaluated_out_of_fold_unless_test_share_is_set():
    posts = build_user_posts(100)
    split = split_priority(posts)
    assert not get_test_ids(split)
    assert "metrics are from cross-validation" in split.notices[0]
    assert 10 < len(get_test_ids(split_priority(posts, "split.test_share=0.2"))) < 30


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    counts=st.tuples(st.integers(100, 900), st.integers(1, 900)),
    event_count=st.integers(1, len(EVENTS)),
    assignments=st.sampled_from(
        [
            [],
            ["split.test_share=0.2"],
            ["split.protocol=grouped"],
            ["split.test_events=[storm_0]", "split.test_sources=[team]"],
        ]
    ),
)
def test_test_posts_stay_test_posts_and_never_leak(seed, counts, event_count, assignments):
    posts = build_user_posts(counts[0], [None, *EVENTS[:event_count]], seed)
    new_posts = build_user_posts(counts[1], EVENTS, seed + 1, added=2, source="other")
    before = split_priority(posts, *assignments)
    after = split_priority(pd.concat([new_posts, posts], ignore_index=True), *assignments)
    assert get_test_ids(before) <= get_test_ids(after)
    is_test = after.posts["role"] == "test"
    training_posts = after.posts[after.posts["role"].isin(["train", "adapt"])]
    assert not training_posts["group"].isin(after.posts.loc[is_test, "group"]).any()
    assert not training_posts["unseen"].any()


def build_mixed_posts():
    public_posts = build_user_posts(600, EVENTS, seed=1, added=0, source="trecis").assign(own=False)
    user_posts = build_user_posts(90, ["storm_0", "kestrel", "kerala_floods_2018"])
    return pd.concat([public_posts, user_posts], ignore_index=True)


def test_user_posts_beside_public_posts_are_held_out_only_on_request():
    posts = build_mixed_posts()

    def get_test_events(*assignments):
        split = split_priority(posts, *assignments).posts
        return set(split.loc[split["own"] & (split["role"] == "test"), "event"])

    assert get_test_events() == set()
    named_events = "split.test_events=[storm_0, kestrel]", "split.test_share=0"
    assert get_test_events(*named_events) == {"kestrel"}
    assert get_test_events(*named_events, "split.test_sources=[team]") == {"storm_0", "kestrel"}


def test_user_test_posts_train_no_model_of_the_group(sample_posts):
    user_posts = build_user_posts(200).assign(label_relevance="disaster")
    posts = sample_posts.assign(label_priority=pd.Series(dtype="str"))
    splits = split_models(
        pd.concat([posts, user_posts], ignore_index=True), "split.test_share=0.2"
    ).splits
    test_ids = get_test_ids(splits["priority"])
    shared = build_shared_table([(split.target, split.posts) for split in splits.values()])
    assert test_ids
    assert "relevance" in splits
    assert test_ids.isdisjoint(shared["id"])


@pytest.mark.parametrize(
    ("assignments", "expected"),
    [
        (["split.test_events=[kestrl]"], "no effect for kestrl: no post with a label for"),
        (["split.test_events=[storm_0]"], "your posts of storm_0 train"),
        (["split.test_events=[storm_1]", "split.protocol=grouped"], "protocol is `grouped`"),
        (["split.test_share=0.2"], "split.test_share has no effect on team"),
        (["split.test_sources=[taem]"], "split.test_sources has no effect for taem"),
        (["split.max_posts_per_source={team: 5}"], "max_posts_per_source has no effect for team"),
        (["split.repeats={kaggle: 2}"], "split.repeats has no effect for kaggle"),
        (["split.trained_folds=6"], "split.trained_folds has no effect"),
    ],
)
def test_setting_without_effect_has_a_notice(assignments, expected):
    posts = build_mixed_posts().query("event != 'kerala_floods_2018'")
    (notice,) = split_priority(posts, *assignments).notices
    assert expected in notice


def test_event_cap_keeps_user_posts_with_a_notice():
    split = split_priority(
        build_user_posts(200, ["flood_a"]),
        "models.priority.split={max_posts_per_event: 10, test_share: 0}",
    )
    assert set(split.posts["role"]) == {"train"}
    assert "max_posts_per_event has no effect" in split.notices[0]


def test_small_events_of_the_first_table_train_the_folds_and_later_labels_adapt():
    tables = [
        build_user_posts(1100, ["flood_a"]),
        build_user_posts(50, ["flood_b"], seed=1),
        build_user_posts(50, ["flood_c"], seed=2, added=2),
    ]
    posts = split_priority(pd.concat(tables, ignore_index=True), "split.test_share=0").posts
    roles = posts.groupby("event")["role"].agg(set).to_dict()
    assert roles == {"flood_a": {"train"}, "flood_b": {"train"}, "flood_c": {"adapt"}}


def test_class_too_small_for_the_folds_is_excluded(caplog):
    caplog.set_level("INFO", "crisisflow")
    posts = build_user_posts(100)
    posts.loc[[2, 3], "label_priority"] = "critical"
    group = split_models(posts)
    assert group.splits["priority"].classes == ["low", "high"]
    assert "class critical needs 5 distinct posts" in group.messages["priority"][0]


def test_too_small_class_skips_only_its_model(sample_posts):
    user_posts = build_user_posts(20).assign(label_priority=["high"] * 2 + ["low"] * 18)
    posts = sample_posts.assign(label_priority=pd.Series(dtype="str"))
    group = split_models(pd.concat([posts, user_posts], ignore_index=True))
    assert "too few for 5 folds" in group.skip_reasons["priority"]
    assert {"relevance", "need"} <= group.splits.keys()


def test_pinned_test_posts_stay_test_posts_when_a_corpus_is_added(root):
    user_posts = build_user_posts(1000, EVENTS)
    before = split_priority(user_posts)
    write_json(root / "build/models/priority/split/counts.json", {})
    before.posts.to_parquet(root / "build/models/priority/split/posts.parquet")
    pin_user_holdout(root)

    public_posts = build_user_posts(600, EVENTS, seed=1, added=0, source="trecis").assign(own=False)
    posts = pd.concat([public_posts, user_posts], ignore_index=True)
    after = split_priority(posts, params=read_params(root / "params.yaml"))
    assert get_test_ids(before) <= get_test_ids(after)

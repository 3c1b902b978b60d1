"""Build the training and test posts of the multilingual student."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from crisisflow.config.distillation import MultilingualDataConfig
from crisisflow.config.preprocessing import Languages
from crisisflow.data.catalog import normalize_event_name
from crisisflow.data.corpora import SYNTHETIC_CORPUS
from crisisflow.data.posts_table import STORABLE_TEXT
from crisisflow.data.private_posts import is_private, redact_private_posts
from crisisflow.data.protocols import TEST, TRAIN, UNSUPPORTED_LANGUAGE, hash_to_unit_interval
from crisisflow.inference.triage_manifest import NEED, RELEVANCE
from crisisflow.models.multi_label import encode_label_sets
from crisisflow.text.language import UNDETERMINED, find_unsupported_languages, identify_language
from crisisflow.training.distillation.dataset import (
    IS_TEST,
    get_repeats_column,
    merge_teacher_posts,
)
from crisisflow.training.distillation.soft_labels import OFF_TOPIC_CLASS_INDEX
from crisisflow.training.distillation.synthetic import generate_multilingual_posts
from crisisflow.training.distillation.teachers import Teacher

LANGUAGE = "language"  # null for a post that the first student reads
_HAZARD = "hazard"
_SYNTHETIC_FRACTION = 0.15  # of the real training posts in other languages
# The few synthetic appeals and condolences stand for classes that a language's corpus may lack.
_SYNTHETIC_NEED_WEIGHT = 5


def build_multilingual_set(
    teachers: Mapping[str, Teacher],
    transfer_set: pd.DataFrame,
    languages: Languages,
    config: MultilingualDataConfig,
) -> pd.DataFrame:
    """Return posts in the format of `transfer_set`, with `LANGUAGE`, and `role` train or test.

    The teachers cannot read any but their `languages`. So a post has its own labels, and the soft
    labels of its translation if that is in `transfer_set`. The result has no rows if no language
    has `config.min_posts` training posts.
    """
    no_posts = transfer_set.head(0).assign(**{LANGUAGE: pd.Series(dtype="str")})
    if not config.posts or languages == "all":
        return no_posts
    classes = {target: teacher.classes for target, teacher in teachers.items()}
    posts = merge_teacher_posts(teachers).drop_duplicates("clean")
    is_test = _select_test_posts(posts, config)
    test_groups = posts.loc[is_test, "group"]
    # A declared language counts even where detection misses it, so that the test counts the miss.
    is_declared = posts["role"] == UNSUPPORTED_LANGUAGE
    posts = posts[is_declared | find_unsupported_languages(posts["clean"], languages)]
    posts = posts.drop_duplicates("group")
    posts = posts.assign(masked=posts["clean"], **{LANGUAGE: posts["clean"].map(identify_language)})
    if _HAZARD in classes:  # only an on-topic post has a hazard label
        is_on_topic = posts[RELEVANCE].isna() & posts[_HAZARD].notna()
        posts.loc[is_on_topic, RELEVANCE] = classes[RELEVANCE][0]

    training_posts = _sample_by_language(posts[~is_test[posts.index]], config.posts)
    if not list_frequent_languages(training_posts, config.min_posts, languages):
        return no_posts
    english_posts = transfer_set[~transfer_set["group"].isin(test_groups)]
    english_posts = english_posts[~find_unsupported_languages(english_posts["clean"], languages)]
    synthetic_posts = generate_multilingual_posts(
        round(len(training_posts) * _SYNTHETIC_FRACTION),
        classes,
        [target for target, teacher in teachers.items() if teacher.is_multi_label],
    )
    training_posts = _prepare_training_posts(
        training_posts, synthetic_posts, english_posts, teachers
    )
    english_keys = hash_to_unit_interval(english_posts["wording"], "multilingual")
    english_ranks = (english_keys - english_posts["own"]).rank(method="first")
    tables = [
        english_posts[english_ranks <= config.english_posts],
        training_posts.assign(role=TRAIN),
        posts[is_test[posts.index]].assign(role=TEST),
    ]
    return pd.concat(tables, ignore_index=True).drop(columns=IS_TEST)


def list_frequent_languages(posts: pd.DataFrame, min_count: int, excluded: Languages) -> list[str]:
    """Return the identified languages, other than `excluded`, of `min_count` real `posts`."""
    counts = posts.loc[posts["source"] != SYNTHETIC_CORPUS.name, LANGUAGE].value_counts()
    return sorted(set(counts.index[counts >= min_count]) - {*excluded, UNDETERMINED})


def _select_test_posts(posts: pd.DataFrame, config: MultilingualDataConfig) -> pd.Series:
    """Select the duplicate groups of the teachers' test posts, and further public ones.

    A group holds a post and its translation. Posts without an event, which are those that have
    translations, are not sampled further, because the teachers have trained on the rest.
    """
    is_sampled = hash_to_unit_interval(posts["group"], "multilingual test") < config.test_share
    is_extra = posts["event"].isin(list(map(normalize_event_name, config.test_events)))
    is_extra |= is_sampled & posts["event"].notna()
    is_extra &= ~posts["group"].isin(posts.loc[posts["own"], "group"])
    return posts[IS_TEST] | posts["group"].isin(posts.loc[is_extra, "group"])


def _sample_by_language(posts: pd.DataFrame, count: int) -> pd.DataFrame:
    """Sample `count` of `posts`: those of the user first, then equally many of each language."""
    keys = hash_to_unit_interval(posts["wording"], "multilingual")
    ranks = keys.groupby(posts[LANGUAGE]).rank(method="first").mask(posts["own"], 0)
    return posts[ranks.rank(method="first") <= count]


def _prepare_training_posts(
    real_posts: pd.DataFrame,
    synthetic_posts: pd.DataFrame,
    english_posts: pd.DataFrame,
    teachers: Mapping[str, Teacher],
) -> pd.DataFrame:
    """Concatenate the posts in other languages, and add their soft labels and loss weights."""
    if _HAZARD in teachers:
        # A public hazard label is the event's, so it would follow from the language.
        real_posts = real_posts.assign(**{_HAZARD: real_posts[_HAZARD].where(real_posts["own"])})
    synthetic_posts = synthetic_posts.assign(masked=synthetic_posts["clean"])
    synthetic_posts = synthetic_posts.astype(real_posts.dtypes[synthetic_posts.columns])
    posts = pd.concat([real_posts, synthetic_posts], ignore_index=True)
    translations = english_posts.drop_duplicates("group").set_index("group").reindex(posts["group"])
    is_off_topic = posts[RELEVANCE] == teachers[RELEVANCE].classes[1]
    for target, teacher in teachers.items():
        classes = teacher.classes
        labels = posts[target]
        if target in OFF_TOPIC_CLASS_INDEX:
            off_topic_label = classes[OFF_TOPIC_CLASS_INDEX[target]]
            labels = labels.mask(is_off_topic & labels.isna(), off_topic_label)
        one_hot_labels = np.where(labels.notna().to_numpy()[:, None], 1.0, np.nan)
        one_hot_labels = one_hot_labels * encode_label_sets(labels, classes)
        columns = [f"{target}.{name}" for name in classes]
        soft_labels = translations[columns].to_numpy()
        posts[columns] = np.where(np.isnan(soft_labels), one_hot_labels, soft_labels)
        repeats_column = get_repeats_column(target)
        posts[repeats_column] = posts[repeats_column].where(posts["own"]).fillna(1)
    if NEED in teachers:
        is_on_topic_synthetic = (posts["source"] == SYNTHETIC_CORPUS.name) & ~is_off_topic
        posts.loc[is_on_topic_synthetic, get_repeats_column(NEED)] = _SYNTHETIC_NEED_WEIGHT
    posts[get_repeats_column(RELEVANCE)] *= _balance_relevance(posts, teachers[RELEVANCE].classes)
    return posts.assign(**{STORABLE_TEXT: redact_private_posts(posts[is_private(posts)], "masked")})


def _balance_relevance(posts: pd.DataFrame, classes: list[str]) -> pd.Series:
    """Weight down each language's majority class to its minority class.

    A language then says nothing about relevance. One that has a single class gets weight 0, and
    relies on the encoder's alignment with the others.
    """
    counts = pd.DataFrame({name: posts[RELEVANCE] == name for name in classes})
    counts = counts.groupby(posts[LANGUAGE]).transform("sum")
    class_counts = counts[classes[0]].where(posts[RELEVANCE] == classes[0], counts[classes[1]])
    return counts.min(axis=1) / class_counts.clip(lower=1)

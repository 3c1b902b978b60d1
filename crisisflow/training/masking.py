"""Fit a model's masker on its training posts, and apply it to all of its posts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

import pandas as pd

from crisisflow.config.schema import MaskingConfig
from crisisflow.console import log
from crisisflow.data.datasets import exclude_minority_user_posts
from crisisflow.data.posts_table import STORABLE_TEXT
from crisisflow.data.private_posts import is_private, redact_private_posts
from crisisflow.data.protocols import NO_FOLD, TRAIN, hash_to_unit_interval
from crisisflow.files import write_json
from crisisflow.models.taggers import LEXICON_FILE, NER_DIRECTORY, create_cached_tagger
from crisisflow.text.gazetteer import get_training_towns
from crisisflow.text.lexicon import WordCounts, build_lexicon
from crisisflow.text.masking import Lexicon, Tagger, create_lexicon_tagger, mask_texts, mask_words
from crisisflow.text.synonyms import swap_hazard_synonyms

_MASKING_BATCH_SIZE = 20_000


def fit_masker(
    posts: pd.DataFrame, config: MaskingConfig, output_directory: Path, cache_directory: Path
) -> pd.DataFrame:
    """Save a masker in `output_directory`, and return `posts` with three more columns.

    `masked` is the masker's output, except in the training posts whose names or hazard words are
    swapped as augmentation. `masked_as_new` is for validation: its lexicon is built without the
    post's fold, which simulates an unseen event. `STORABLE_TEXT` is set for private training
    posts.
    """
    if config.mode == "ner":
        from crisisflow.models.neural.ner import copy_checkpoint

        tagger = create_cached_tagger(config.ner_model, cache_directory)
        masked = mask_texts(list(posts["clean"]), tagger)
        copy_checkpoint(config.ner_model, output_directory / NER_DIRECTORY)
        posts = posts.assign(masked=masked, masked_as_new=masked)
    elif config.mode == "none":
        write_json(output_directory / LEXICON_FILE, {})
        posts = posts.assign(masked=posts["clean"], masked_as_new=posts["clean"])
    else:
        posts = _fit_lexicon_masker(posts, config, output_directory, cache_directory)
    posts = _swap_synonyms(posts, config.synonym_share)
    private_posts = posts[(posts["role"] == TRAIN) & is_private(posts)]
    return posts.assign(**{STORABLE_TEXT: redact_private_posts(private_posts, "masked")})


def apply_masker(posts: pd.DataFrame, tagger: Tagger) -> pd.DataFrame:
    """Add the masked texts to `posts`, none of which is a training post."""
    masked = _map_batches(partial(_mask_names, tagger), posts)
    return posts.assign(masked=masked, masked_as_new=masked)


def _sample_augmented_posts(posts: pd.DataFrame, fraction: float) -> pd.Series:
    """Select training posts. Samples are nested, so few posts differ from their validation text."""
    is_sampled = hash_to_unit_interval(posts["wording"], "swap names") < fraction
    return is_sampled & (posts["role"] == TRAIN)


def _swap_synonyms(posts: pd.DataFrame, fraction: float) -> pd.DataFrame:
    is_swapped = _sample_augmented_posts(posts, fraction)
    sample = posts[is_swapped]
    masked = posts["masked"].copy()
    masked[is_swapped] = list(
        map(swap_hazard_synonyms, sample["masked"], sample["wording"], strict=True)
    )
    return posts.assign(masked=masked)


def _fit_lexicon_masker(
    posts: pd.DataFrame, config: MaskingConfig, output_directory: Path, cache_directory: Path
) -> pd.DataFrame:
    columns = ["clean", "wording", "group", "source", "event", "own", "fold"]
    training_posts = posts.loc[posts["role"] == TRAIN, columns]
    builder = _LexiconBuilder(exclude_minority_user_posts(training_posts), config, cache_directory)
    lexicon = builder.build_lexicon()
    write_json(output_directory / LEXICON_FILE, lexicon)
    log.info("the lexicon masks %s words", f"{len(lexicon):,}")

    tagger = create_lexicon_tagger(lexicon)
    is_swapped = _sample_augmented_posts(posts, config.swap_share)
    texts = posts[["clean", "wording"]]
    masked = pd.Series("", posts.index)
    masked[~is_swapped] = _map_batches(partial(_mask_names, tagger), texts[~is_swapped])
    masked[is_swapped] = _map_batches(partial(_swap_names, tagger), texts[is_swapped])

    masked_out_of_fold = masked.copy()
    for fold, fold_posts in training_posts.groupby("fold"):
        fold_tagger = tagger
        if fold != NO_FOLD:
            fold_tagger = create_lexicon_tagger(builder.build_lexicon(excluded_fold=fold))
        masked_out_of_fold[fold_posts.index] = _map_batches(
            partial(_mask_names, fold_tagger), fold_posts
        )
    return posts.assign(masked=masked, masked_as_new=masked_out_of_fold)


class _LexiconBuilder:
    """Counts words and tags entities once, for the lexicons of all folds.

    A lexicon is saved with the model, so private posts contribute no entities, and only their
    storable words.
    """

    def __init__(self, posts: pd.DataFrame, config: MaskingConfig, cache_directory: Path) -> None:
        self._config = config
        public_posts = posts[~is_private(posts)].drop_duplicates("clean")
        # Sampling by content lets models with posts in common share cached NER results.
        sort_keys = hash_to_unit_interval(public_posts["wording"], "ner")
        sample = public_posts[public_posts.index.isin(sort_keys.nsmallest(config.ner_posts).index)]
        tags = create_cached_tagger(config.ner_model, cache_directory)(list(sample["clean"]))
        self._tagged_posts = list(zip(sample["fold"], sample["clean"], tags, strict=True))

        redacted_posts = posts.assign(clean=redact_private_posts(posts, "clean"))
        self._word_counts_by_fold = {
            fold: WordCounts.from_texts(fold_posts["clean"], fold_posts["event"])
            for fold, fold_posts in redacted_posts.groupby("fold")
        }

    def build_lexicon(self, excluded_fold: object = None) -> Lexicon:
        word_counts = WordCounts.from_parts(
            counts for fold, counts in self._word_counts_by_fold.items() if fold != excluded_fold
        )
        tags_by_text = {
            text: tags for fold, text, tags in self._tagged_posts if fold != excluded_fold
        }
        return build_lexicon(word_counts, tags_by_text, self._config)


def _map_batches(transform: Callable[[pd.DataFrame], list[str]], posts: pd.DataFrame) -> pd.Series:
    """Apply `transform` in batches. As Python objects, a million posts' tags take gigabytes."""
    starts = range(0, max(1, len(posts)), _MASKING_BATCH_SIZE)
    batches = (posts.iloc[start : start + _MASKING_BATCH_SIZE] for start in starts)
    return pd.concat(pd.Series(transform(batch), batch.index, "str") for batch in batches)


def _mask_names(tagger: Tagger, posts: pd.DataFrame) -> list[str]:
    return mask_texts(posts["clean"].tolist(), tagger)


def _swap_names(tagger: Tagger, posts: pd.DataFrame) -> list[str]:
    """Replace entities with random town names, so that a model learns to ignore unknown names."""
    town_names = get_training_towns()
    tags_by_post = tagger(list(posts["clean"]))
    texts = []
    for text, tags, text_hash in zip(posts["clean"], tags_by_post, posts["wording"], strict=True):
        rng = Random(text_hash)  # the same text in every model, so cached activations stay valid
        name_by_tag = {tag: rng.choice(town_names) for tag in dict.fromkeys(tags) if tag}
        texts.append(mask_words(text, [tag and name_by_tag[tag] for tag in tags]) or text)
    return texts

"""Invariance test: how often a prediction changes when only the place names are replaced."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import groupby, islice
from operator import itemgetter

import numpy as np
import pandas as pd

from crisisflow.data.corpora.messages import HELP_REQUEST_SOURCE
from crisisflow.data.protocols import hash_to_unit_interval
from crisisflow.evaluation.ensemble import Metrics, select_headline_posts
from crisisflow.evaluation.metrics import compute_rate
from crisisflow.inference.ensemble import EnsemblePredictor
from crisisflow.text.gazetteer import get_test_towns, load_major_places, load_place_names
from crisisflow.text.masking import Tagger, Tags, create_lexicon_tagger, mask_words
from crisisflow.text.tokenization import WORD_PATTERN
from crisisflow.types import TEXT, Array

_MAX_POSTS = 500
_ORIGINAL = "original"
# The replacement names of each perturbation. The small towns are in no gazetteer of the model.
_PERTURBATIONS: dict[str, Callable[[], list[str]]] = {
    "famous_place": load_major_places,
    "small_town": get_test_towns,
}


@dataclass(frozen=True)
class LocationInvarianceTest:
    """Scores perturbed posts. A training post is scored only by the `fold` that held it out."""

    model: EnsemblePredictor
    seed: int

    def compute_metrics(self, predictions: pd.DataFrame) -> Metrics:
        """Return `place_swap` and `pleas`, omitting one that does not apply."""
        if "text" not in self.model.manifest.input_fields:
            return {}
        metrics = {
            "place_swap": self._compute_flip_rates(select_headline_posts(predictions)),
            "pleas": self._compute_help_request_recall(predictions),
        }
        return {name: values for name, values in metrics.items() if values}

    def _compute_flip_rates(self, posts: pd.DataFrame) -> Metrics | None:
        """Return the fraction of labels that each perturbation changes."""
        labels = self._predict_perturbations(posts)
        if labels.empty:
            return None
        rates = {name: compute_rate(labels[name] != labels[_ORIGINAL]) for name in _PERTURBATIONS}
        return {"posts": len(labels), "rate": max(rates.values()), **rates}

    def _compute_help_request_recall(self, posts: pd.DataFrame) -> Metrics | None:
        """Return the recall on help requests: overall, without place names, and perturbed."""
        requests = posts[posts["source"] == HELP_REQUEST_SOURCE]
        if requests.empty or self.model.manifest.target != "relevance":
            return None
        is_correct = requests["predicted"] == requests["label"]
        has_no_place = [not any(tags) for tags in _load_place_tagger()(list(requests["clean"]))]
        labels = self._predict_perturbations(requests)
        true_labels = requests["label"][labels.index]
        recalls = {name: compute_rate(labels[name] == true_labels) for name in labels}
        return {
            "posts": len(requests),
            "passed": compute_rate(is_correct),
            "naming_no_place": {
                "posts": sum(has_no_place),
                "passed": compute_rate(is_correct[has_no_place]),
            },
            "naming_a_place": {
                "posts": len(labels),
                "passed": recalls[_ORIGINAL],
                **{f"passed_with_{name}": recalls[name] for name in _PERTURBATIONS},
            },
        }

    def _predict_perturbations(self, posts: pd.DataFrame) -> pd.DataFrame:
        """Return labels for a sample of `posts`: the original, and one column per perturbation."""
        posts = _sample_posts_with_place_names(posts)
        # A post gets the same name for every model, so that cached features serve them all.
        name_keys = hash_to_unit_interval(posts["wording"], f"name {self.seed}")
        texts = list(posts["clean"])
        for load_names in _PERTURBATIONS.values():
            names = load_names()
            replacements = [names[int(key * len(names))] for key in name_keys]
            for text, tags, name in zip(posts["clean"], posts["tags"], replacements, strict=True):
                texts.append(mask_words(text, [tag and name for tag in tags]))
        columns = [_ORIGINAL, *_PERTURBATIONS]
        labels = self._predict_labels(texts, np.tile(posts["fold"], len(columns)))
        return pd.DataFrame(labels.reshape(len(columns), -1).T, posts.index, columns)

    def _predict_labels(self, texts: list[str], folds: Array) -> Array:
        manifest = self.model.manifest
        scores = self.model.score_members(self.model.preprocess_texts(texts))
        # Replace every fold's score of a training post with its out-of-fold score.
        for fold in range(manifest.folds):
            scores[:, :, folds == fold] = scores[:, fold : fold + 1, folds == fold]
        labels, _ = manifest.predict_labels(
            scores,
            np.full(len(texts), TEXT),
            manifest.compute_logit_offsets(texts),
            manifest.find_unsupported_languages(texts),
        )
        return labels


def _sample_posts_with_place_names(posts: pd.DataFrame) -> pd.DataFrame:
    """Return at most `_MAX_POSTS` unique posts, with their place names marked in `tags`."""
    posts = posts.drop_duplicates("wording")
    posts = posts.iloc[hash_to_unit_interval(posts["wording"], "swap").argsort(kind="stable")]
    tagger = _load_place_tagger()
    # Lazily, since a small part of a large test set has enough place names.
    tag_lists = (_keep_capitalized_tags(text, tagger([text])[0]) for text in posts["clean"])
    tagged_posts = ((index, tags) for index, tags in enumerate(tag_lists) if any(tags))
    tags_by_index = dict(islice(tagged_posts, _MAX_POSTS))
    return posts.iloc[list(tags_by_index)].assign(tags=list(tags_by_index.values()))


@cache
def _load_place_tagger() -> Tagger:
    return create_lexicon_tagger(dict.fromkeys(load_place_names(), "place"))


def _keep_capitalized_tags(text: str, tags: Tags) -> Tags:
    """Clear the tags of lowercase names, many of which are ordinary words in some language."""
    filtered_tags: Tags = []
    for tag, span in groupby(zip(WORD_PATTERN.findall(text), tags, strict=True), key=itemgetter(1)):
        words = [word for word, _ in span]
        filtered_tags += [tag if words[0][0].isupper() else None] * len(words)
    return filtered_tags

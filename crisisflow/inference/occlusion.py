"""Word attributions by occlusion: the drop in a label's log odds when a word is removed."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import regex

from crisisflow.inference.inputs import InputRow
from crisisflow.models.multi_label import encode_label_sets
from crisisflow.models.windowing import WindowedBatch
from crisisflow.text.tokenization import WORD_PATTERN
from crisisflow.text.windows import DEFAULT_TOKEN_LIMIT, WINDOW_SIZE, list_window_spans
from crisisflow.types import Array

# Tokenizes raw text: a URL, an email address, a hashtag or "don't" is one token.
TOKEN_PATTERN = regex.compile(
    rf"https?://\S+|[\w.+-]{{1,64}}@[\w-]+\.[\w.]+|[#@]?(?:{WORD_PATTERN.pattern})(?:['’]\w+)*"
    r"|\p{Extended_Pictographic}",
    regex.V1,
)
_MAX_REPORTED_WORDS = 5
_MIN_ATTRIBUTION = 0.02  # in log odds
_MIN_FRACTION_OF_TOP_ATTRIBUTION = 0.15
_ROW_BATCH_SIZE = 64
_EPSILON = 1e-7


def compute_occlusion_attributions(
    predict_proba: Callable[[Sequence[InputRow]], Mapping[str, Array]],
    classes: Mapping[str, list[str]],
    rows: Sequence[InputRow],
    labels: Mapping[str, Sequence[str | None]],
) -> dict[str, list[list[str]]]:
    """Return the words that most support each row's label, in descending order of attribution.

    `classes`, `labels`, the output of `predict_proba` and the result are keyed by target. For a
    multi-label value, the words support its labels jointly, and the empty set has no words.
    """
    top_words: dict[str, list[list[str]]] = {target: [] for target in labels}
    first_target = next(iter(labels))
    class_masks = {target: encode_label_sets(labels[target], classes[target]) for target in labels}
    for start in range(0, len(rows), _ROW_BATCH_SIZE):
        batch = slice(start, start + _ROW_BATCH_SIZE)
        batch_rows = _select_decisive_windows(
            predict_proba, rows[batch], first_target, class_masks[first_target][batch]
        )
        word_lists = [list_unique_words(row.text) for row in batch_rows]
        variants = []
        for row, words in zip(batch_rows, word_lists, strict=True):
            variants.append(row)
            variants += [row._replace(text=remove_words(row.text, [word])) for word in words]
        row_boundaries = np.cumsum([1 + len(words) for words in word_lists])[:-1]
        probabilities = predict_proba(variants)
        for target, target_masks in class_masks.items():
            probabilities_by_row = np.split(probabilities[target], row_boundaries)
            top_words[target] += [
                _select_top_words(words, row_probabilities.prod(axis=1, where=class_mask))
                for words, row_probabilities, class_mask in zip(
                    word_lists, probabilities_by_row, target_masks[batch], strict=True
                )
            ]
    return top_words


def list_unique_words(text: str) -> list[str]:
    """Return the first occurrence of each token in `text`, ignoring case."""
    first_occurrences: dict[str, str] = {}
    for word in TOKEN_PATTERN.findall(text):
        first_occurrences.setdefault(word.casefold(), word)
    return list(first_occurrences.values())


def remove_words(text: str, words: Sequence[str]) -> str:
    """Remove every occurrence of `words` from `text`, ignoring case."""
    removed = {word.casefold() for word in words}
    return str(
        TOKEN_PATTERN.sub(lambda match: "" if match[0].casefold() in removed else match[0], text)
    )


def _select_decisive_windows(
    predict_proba: Callable[[Sequence[InputRow]], Mapping[str, Array]],
    rows: Sequence[InputRow],
    target: str,
    class_masks: Array,
) -> Sequence[InputRow]:
    """Replace each long row with its window that gives its classes the highest probability.

    Occluding every word of the whole text would take quadratic time.
    """
    texts = [row.text for row in rows]
    windows_by_index = {
        index: [rows[index]._replace(text=texts[index][start:end]) for start, end in spans]
        for index in DEFAULT_TOKEN_LIMIT.find_long_texts(texts)
        if (spans := list_window_spans(texts[index], WINDOW_SIZE, TOKEN_PATTERN))
    }
    if not windows_by_index:
        return rows
    batch = WindowedBatch(rows, windows_by_index)
    probabilities = predict_proba(batch.windows)[target]
    priorities = probabilities.prod(axis=1, where=class_masks[batch.item_indices])
    return [batch.windows[index] for index in batch.select_top_windows(np.nan_to_num(priorities))]


def _select_top_words(words: list[str], probabilities: Array) -> list[str]:
    """Rank `words`. `probabilities` has the original post, then the post without each word."""
    # A post without its only word scores NaN, which counts as probability 0.
    probabilities = np.nan_to_num(probabilities).clip(_EPSILON, 1 - _EPSILON)
    log_odds = np.log(probabilities / (1 - probabilities))
    attributions = log_odds[0] - log_odds[1:]
    relative_threshold = _MIN_FRACTION_OF_TOP_ATTRIBUTION * attributions.max(initial=0)
    threshold = max(_MIN_ATTRIBUTION, relative_threshold)
    top_indices = np.argsort(-attributions, kind="stable")[:_MAX_REPORTED_WORDS]
    return [words[index] for index in top_indices if attributions[index] >= threshold]

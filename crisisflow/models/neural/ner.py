"""Tag people, places, organizations and nationalities with a token-classification model."""

from bisect import bisect_left
from collections.abc import Sequence
from copy import deepcopy
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForTokenClassification

from crisisflow.console import create_progress_bar
from crisisflow.errors import CrisisflowError
from crisisflow.models.length_buckets import batch_by_length
from crisisflow.models.neural.checkpoints import create_token_limit, load_checkpoint
from crisisflow.models.neural.device import (
    enable_mixed_precision,
    get_device,
    prepare_for_inference,
)
from crisisflow.text.masking import Tags
from crisisflow.text.tokenization import WORD_PATTERN

# CoNLL and OntoNotes labels. CoNLL's MISC is mostly nationalities. The values appear in masked
# text, so changing their spelling changes the input of saved models.
_ENTITY_TYPE_BY_LABEL = {
    **dict.fromkeys(["PER", "PERSON"], "person"),
    **dict.fromkeys(["LOC", "GPE", "FAC"], "place"),
    **dict.fromkeys(["MISC", "NORP"], "nationality"),
    "ORG": "organisation",
}
_MAX_TOKENS = 256
_WINDOW_SIZE = 128  # in words and punctuation marks
_TOKENIZATION_BATCH_SIZE = 8192


class NerTagger:
    def __init__(self, checkpoint: str) -> None:
        model, self._tokenizer = load_checkpoint(checkpoint, AutoModelForTokenClassification)
        self._entity_type_by_id = {
            int(label_id): _ENTITY_TYPE_BY_LABEL.get(label.split("-")[-1])
            for label_id, label in (model.config.id2label or {}).items()
        }
        if not any(self._entity_type_by_id.values()):
            raise CrisisflowError(
                f"mask.ner_model: '{checkpoint}' is not a NER model. "
                f"Use a checkpoint with one of the labels {', '.join(_ENTITY_TYPE_BY_LABEL)}"
            )
        self._model = prepare_for_inference(model)
        self._token_limit = create_token_limit(deepcopy(self._tokenizer), _MAX_TOKENS)

    def tag_texts(self, texts: Sequence[str]) -> list[Tags]:
        """Return the entity type of each word of each text, or None for a word that has none."""
        tags: list[Tags] = []
        with create_progress_bar("entities", len(texts)) as progress_bar:
            for chunk in batched(texts, _TOKENIZATION_BATCH_SIZE, strict=False):
                tags += self._tag_chunk(list(chunk))
                progress_bar.update(len(chunk))
        return tags

    def _tag_chunk(self, texts: list[str]) -> list[Tags]:
        word_starts = [[word.start() for word in WORD_PATTERN.finditer(text)] for text in texts]
        tags_by_index = {
            index: self._tag_long_text(texts[index], word_starts[index])
            for index in self._token_limit.find_long_texts(texts)
        }
        if indices := [index for index in range(len(texts)) if index not in tags_by_index]:
            tags = self._tag_offsets(
                [texts[index] for index in indices], [word_starts[index] for index in indices]
            )
            tags_by_index.update(zip(indices, tags, strict=True))
        return [tags_by_index[index] for index in range(len(texts))]

    def _tag_long_text(self, text: str, word_starts: list[int]) -> Tags:
        """Tag each word in the window that gives it the most context on its shorter side."""
        spans = self._token_limit.list_spans(text, _WINDOW_SIZE)
        offset_lists = []
        for start, end in spans:
            starts = word_starts[bisect_left(word_starts, start) : bisect_left(word_starts, end)]
            offset_lists.append([word_start - start for word_start in starts])
        window_tags = self._tag_offsets([text[start:end] for start, end in spans], offset_lists)
        tag_by_start: dict[int, str | None] = {}
        margin_by_start: dict[int, int] = {}
        for (start, end), offsets, tags in zip(spans, offset_lists, window_tags, strict=True):
            for offset, tag in zip(offsets, tags, strict=True):
                margin = min(offset, end - start - offset)
                if margin > margin_by_start.get(start + offset, -1):
                    margin_by_start[start + offset] = margin
                    tag_by_start[start + offset] = tag
        return [tag_by_start[word_start] for word_start in word_starts]

    @torch.no_grad()
    def _tag_offsets(self, texts: list[str], offset_lists: list[list[int]]) -> list[Tags]:
        """Return the type of the token at each character offset, or None if it was truncated."""
        max_tokens = self._token_limit.max_tokens
        encoding = self._tokenizer(texts, truncation=True, max_length=max_tokens)
        token_ids = encoding.input_ids
        tags: list[Tags] = [[] for _ in texts]
        for indices in batch_by_length(np.array([len(ids) for ids in token_ids])):
            batch = torch.tensor([token_ids[index] for index in indices], device=get_device())
            with enable_mixed_precision():
                logits = self._model(input_ids=batch).logits
            for index, label_ids in zip(indices.tolist(), logits.argmax(-1).tolist(), strict=True):
                token_indices = (
                    encoding.char_to_token(index, offset) for offset in offset_lists[index]
                )
                tags[index] = [
                    None if token_index is None else self._entity_type_by_id[label_ids[token_index]]
                    for token_index in token_indices
                ]
        return tags


def copy_checkpoint(checkpoint: str, output_directory: Path) -> None:
    model, tokenizer = load_checkpoint(checkpoint, AutoModelForTokenClassification)
    model.save_pretrained(output_directory)
    tokenizer.save_pretrained(output_directory)

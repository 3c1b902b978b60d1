"""A linear bag-of-words correction to a trained model's logits, fitted on a team's labels."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from crisisflow.text.tokenization import tokenize_words
from crisisflow.types import Array


def extract_adapter_features(cleaned_text: str) -> tuple[list[str], float]:
    """Return the unique words of `cleaned_text`, and the L2 norm of their binary vector."""
    unique_words = list(dict.fromkeys(tokenize_words(cleaned_text)))
    return unique_words, max(1, len(unique_words)) ** 0.5


class Adapter(BaseModel):
    """Per-word logit offsets. The input is unmasked, because names identify the new event."""

    weights: dict[str, list[float]] = {}  # word -> one weight per class of each head

    def compute_logit_offsets(self, cleaned_texts: Sequence[str], class_count: int) -> Array:
        """Return the offsets to add to the logits, of shape (posts, classes)."""
        offsets = np.zeros((len(cleaned_texts), class_count))
        if not self.weights:
            return offsets
        for index, text in enumerate(cleaned_texts):
            unique_words, norm = extract_adapter_features(text)
            word_weights = [self.weights[word] for word in unique_words if word in self.weights]
            if word_weights:
                offsets[index] = np.sum(word_weights, axis=0) / norm
        return offsets

"""Load entity taggers. torch is imported only when a NER model has to run."""

from collections.abc import Sequence
from pathlib import Path

from crisisflow.cache import SqliteCache
from crisisflow.files import hash_values, read_json
from crisisflow.text.masking import Tagger, Tags, create_lexicon_tagger

LEXICON_FILE = "lexicon.json"
NER_DIRECTORY = "ner"
_NO_TAG = "-"
_CACHE_VERSION = 2  # increase it when the same checkpoint tags a text differently


def load_tagger(directory: Path) -> Tagger:
    """Load a saved NER model or lexicon. Masking mode `none` is saved as an empty lexicon."""
    if (directory / NER_DIRECTORY).exists():
        return _load_ner_tagger(str(directory / NER_DIRECTORY))
    return create_lexicon_tagger(read_json(directory / LEXICON_FILE))


def create_cached_tagger(checkpoint: str, cache_directory: Path) -> Tagger:
    """Return a tagger that loads and runs the NER model `checkpoint` only on cache misses."""
    cache_name = hash_values(checkpoint, _CACHE_VERSION)
    cache = SqliteCache(cache_directory / "entities" / f"{cache_name}.sqlite")

    def tag_texts(texts: Sequence[str]) -> list[Tags]:
        missing_texts = cache.find_missing(texts)
        if missing_texts:
            tagger = _load_ner_tagger(checkpoint)
            cache.put(missing_texts, map(_encode_tags, tagger(missing_texts)))
        return [_decode_tags(cache[text]) for text in texts]

    return tag_texts


def _load_ner_tagger(checkpoint: str) -> Tagger:
    from crisisflow.models.neural.ner import NerTagger

    return NerTagger(checkpoint).tag_texts


def _encode_tags(tags: Tags) -> bytes:
    return " ".join(tag or _NO_TAG for tag in tags).encode()


def _decode_tags(encoded_tags: bytes) -> Tags:
    return [None if tag == _NO_TAG else tag for tag in encoded_tags.decode().split()]

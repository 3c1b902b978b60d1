"""Group duplicate posts: those with the same tweet id, or the same or nearly the same words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction import FeatureHasher

from crisisflow.data.hashing import hash_to_integer
from crisisflow.io.timestamps import is_tweet_id
from crisisflow.text.tokenization import tokenize_words
from crisisflow.types import Array

# MinHash LSH. Two texts with a Jaccard similarity of 0.7 share a bucket with probability 0.997.
_BAND_COUNT = 32
_HASHES_PER_BAND = 5
# Comparing a text with a bounded number of others in its bucket keeps the run time linear.
_MAX_NEIGHBORS = 12
_PAIR_BATCH_SIZE = 100_000
_PREFIX_WORD_COUNT = 10


def group_duplicates(ids: pd.Series, texts: pd.Series, similarity: float) -> pd.DataFrame:
    """Return each post's text hash as `wording`, and its duplicates' lowest hash as `group`.

    Near-duplicates have word sets with a Jaccard index of at least `similarity`. A text that is
    truncated with an ellipsis is a duplicate of those with the same first ten words. Groups are
    the connected components of these relations.
    """
    codes, unique_texts = pd.factorize(texts.map(normalize_words))
    text_indices = pd.Series(codes, ids.index)
    prefixes = text_indices.map(pd.Series(unique_texts).map(_get_prefix))
    has_truncated_prefix = prefixes.isin(prefixes[texts.str.endswith("...")].dropna())
    edges = np.hstack(
        [
            link_equal_keys(text_indices[is_tweet_id(ids)], ids),
            link_equal_keys(text_indices[has_truncated_prefix], prefixes),
            _link_near_duplicates(list(unique_texts), similarity),
        ]
    )
    text_hashes = pd.Series([hash_to_integer(text) for text in unique_texts])
    groups = find_component_minimum(text_hashes, edges)
    return pd.DataFrame({"wording": text_hashes, "group": groups}).take(codes).set_axis(ids.index)


def join_translations(posts: pd.DataFrame) -> pd.DataFrame:
    """Merge the `group` of each post that has a `translation` with that of the translated post.

    A pair has the same corpus and id. Ids may be row numbers, so the English text must match too.
    """
    english_texts = posts["translation"].fillna(posts["text"])
    pair_ids = posts.groupby(["corpus", "id", english_texts], sort=False).ngroup()
    nodes = pd.Series(np.arange(len(posts)), posts.index)
    is_paired = pair_ids.isin(pair_ids[posts["translation"].notna()])
    edges = np.hstack(
        [link_equal_keys(nodes, posts["group"]), link_equal_keys(nodes[is_paired], pair_ids)]
    )
    return posts.assign(group=find_component_minimum(posts["group"], edges))


def normalize_words(text: str) -> str:
    """Join the word tokens of `text` with spaces, or return `text` if it has none."""
    return " ".join(tokenize_words(text)) or text


def find_component_minimum(values: pd.Series, edges: Array) -> pd.Series:
    """Replace each of `values` with the minimum of its connected component.

    `edges` has shape (2, edge count), and contains positional indices into `values`.
    """
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(values), len(values)))
    _, components = connected_components(graph, directed=False)
    return values.groupby(components).transform("min")


def link_equal_keys(nodes: pd.Series, keys: pd.Series | Array) -> Array:
    """Return an edge from each of `nodes` to the first node with the same key."""
    return np.stack([nodes, nodes.groupby(keys).transform("first")])


def _get_prefix(text: str) -> str | None:
    """Return the first words of `text`. The last word never counts, as it may be truncated."""
    words = text.split(maxsplit=_PREFIX_WORD_COUNT)[:-1]
    return " ".join(words) if len(words) == _PREFIX_WORD_COUNT else None


def _link_near_duplicates(texts: list[str], min_similarity: float) -> Array:
    """Return an edge from each text to the first text in its component of near-duplicates."""
    hasher = FeatureHasher(2**31 - 1, input_type="string", alternate_sign=False)
    word_sets = csr_array(hasher.transform(set(text.split()) for text in texts)).astype(bool)
    word_counts = np.diff(word_sets.indptr)
    indices = np.arange(len(texts))
    roots = indices
    for band_pairs in _iterate_candidate_pairs(word_sets):
        # An earlier band has already linked most of the pairs.
        pairs = band_pairs[:, roots[band_pairs[0]] != roots[band_pairs[1]]]
        new_edges = []
        for start in range(0, pairs.shape[1], _PAIR_BATCH_SIZE):
            batch = pairs[:, start : start + _PAIR_BATCH_SIZE]
            left, right = batch
            intersection_sizes = np.diff(word_sets[left].multiply(word_sets[right]).indptr)
            union_sizes = word_counts[left] + word_counts[right] - intersection_sizes
            new_edges.append(batch[:, intersection_sizes / union_sizes >= min_similarity])
        if any(batch_edges.size for batch_edges in new_edges):
            edges = np.hstack([np.stack([indices, roots]), *new_edges])
            roots = find_component_minimum(pd.Series(indices), edges).to_numpy()
    return np.stack([indices, roots])


def _iterate_candidate_pairs(word_sets: csr_array) -> Iterator[Array]:
    """Yield, for each MinHash band, the pairs of rows of `word_sets` that share a bucket."""
    rng = np.random.default_rng(0)
    text_count = word_sets.shape[0]
    word_ids = word_sets.indices.astype(np.uint64) + 1
    for _ in range(_BAND_COUNT):
        buckets = np.zeros(text_count, np.uint64)
        for multiplier in rng.integers(2**63, size=_HASHES_PER_BAND, dtype=np.uint64) * 2 + 1:
            buckets ^= np.minimum.reduceat(word_ids * multiplier, word_sets.indptr[:-1])
        order = np.argsort(buckets, kind="stable")
        buckets = buckets[order]
        indices = np.arange(text_count)
        pairs = []
        for offset in range(1, _MAX_NEIGHBORS + 1):
            indices = indices[indices < text_count - offset]
            indices = indices[buckets[indices] == buckets[indices + offset]]
            pairs.append(order[np.stack([indices, indices + offset])])
        yield np.hstack(pairs)

"""The corpora, one module each. No code outside this package is specific to a publisher."""

from crisisflow.data.corpora.base import Corpus
from crisisflow.data.corpora.crisislex import CRISISLEX
from crisisflow.data.corpora.crisismmd import CRISISMMD
from crisisflow.data.corpora.humaid import HUMAID
from crisisflow.data.corpora.idrisi import IDRISI
from crisisflow.data.corpora.kaggle import KAGGLE
from crisisflow.data.corpora.messages import HELP_REQUEST_SOURCE, MESSAGES, ORIGINAL_SOURCE
from crisisflow.data.corpora.trecis import TRECIS
from crisisflow.data.corpora.user import create_user_corpus

PUBLIC_CORPORA = {
    corpus.name: corpus
    for corpus in (CRISISLEX, CRISISMMD, HUMAID, IDRISI, KAGGLE, MESSAGES, TRECIS)
}
# The synthetic posts in a distilled model's transfer set.
SYNTHETIC_CORPUS = Corpus(
    name="model_written",
    schemas=(),
    expected_files="",
    terms="As crisisflow",
    credit="Model-written and model-labelled",
)
CORPUS_BY_SOURCE = {
    schema.source: corpus for corpus in PUBLIC_CORPORA.values() for schema in corpus.schemas
} | {
    HELP_REQUEST_SOURCE: MESSAGES,
    ORIGINAL_SOURCE: MESSAGES,
    SYNTHETIC_CORPUS.name: SYNTHETIC_CORPUS,
}


def get_corpus(name: str) -> Corpus:
    """Return the public corpus `name`, or a user corpus for any other name."""
    return PUBLIC_CORPORA.get(name) or create_user_corpus(name)


def get_source_corpus(source: str) -> Corpus:
    """Return the corpus that contains `source`, such as `crisislex` for `crisislex_t6`."""
    return CORPUS_BY_SOURCE.get(source) or create_user_corpus(source)

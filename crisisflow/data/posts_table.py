"""The columns of the posts table, by the stage that adds them.

| Stage  | File                                   | Rows                                     |
|--------|----------------------------------------|------------------------------------------|
| ingest | build/posts.parquet                    | One per post of every source             |
| clean  | build/clean.parquet                    | Those with cleaned text or an image      |
| split  | build/models/MODEL/split/posts.parquet | Those with a label for the model         |
| mask   | build/models/MODEL/mask/ROLE.parquet   | Those with role train, adapt, vote, test |

For a model with `labels: photo`, the split stage makes one row per image.
"""

from collections.abc import Iterable

# Added by ingest, and kept by all later stages.
POST_COLUMNS = (
    "id",  # str: the source's id, or `DIRECTORY/FILE:LINE` if it has none. Not unique
    "source",  # str: a part of a public corpus, such as `crisislex_t6`, or the user's source name
    "event",  # str or null: the normalized event name
    "own",  # bool: whether the post is user data
    "added",  # int: the sequence number of the last `data add` that labeled it; 0 if none did
    "checked",  # bool: whether more than one `data add` labeled it
    "time",  # float or NaN: Unix time in seconds, from `created_at` or the tweet id
    "text",  # str: the raw text; empty if the post has only images
    # List of records with `path` and the image's `label_TARGET`s. The split stage keeps only the
    # readable images that the model uses, as `path` and `digest` (the hash of the file).
    "photos",
)

# Added by ingest, and dropped by split. So are `label_TARGET` and `split_TARGET`.
SOURCE_COLUMNS = (
    "corpus",  # str: the directory under data/raw
    "split",  # str or null: the publisher's split, `train`, `dev` or `test`
    "language",  # str or null: the language code, if the corpus declares one other than English
    "translation",  # str or null: the raw text of the post that is this one's English translation
    # str or null, if not annotated: a JSON list of objects with `text`, `start` and `end` (offsets
    # into the post's `text`), `type`, and `latitude` and `longitude`, which may be null.
    "locations",
)

CLEAN_COLUMNS = (
    "clean",  # str: the text after cleaning
    "wording",  # int: the text hash, equal for posts with the same words
    "group",  # int: the duplicate group. The split stage merges groups that share an image
)

SPLIT_COLUMNS = (
    "judged_alike",  # int: equal for posts that are duplicates in every field the model reads
    "label",  # str: the class, as published. For user data that trains, `train_label`
    "role",  # str: `train`, `adapt`, `vote`, `test`, or the reason why the post is excluded
    "unseen",  # bool: whether its event is held out of training entirely
    "fold",  # int: the fold that validates on it, or -1
    "repeats",  # int: its oversampling factor in training
    "train_label",  # str or null: the majority label of its duplicates; training posts only
    "public_label",  # str or null: `train_label` without user data; public training posts only
    "local",  # bool: whether it is one of the few user posts that the adapter is fitted on
)

STORABLE_TEXT = "storable_text"
MASK_COLUMNS = (
    "masked",  # str: `clean`, masked and normalized. This is the text that a model reads
    "masked_as_new",  # str: the same, masked with a lexicon built without the post's fold
    STORABLE_TEXT,  # str or null: `masked` without private words; private training posts only
)


def get_label_column(target: str) -> str:
    """Return the column with each post's class for `target`, which is null if unlabeled."""
    return f"label_{target}"


def get_split_column(target: str) -> str:
    """Return the column that overrides `split` where a publisher splits each target separately."""
    return f"split_{target}"


def list_split_columns(columns: Iterable[str]) -> list[str]:
    """Return the names in `columns` that `get_split_column` produces."""
    return [column for column in columns if column.startswith(get_split_column(""))]

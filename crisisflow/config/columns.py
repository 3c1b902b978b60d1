"""Column names that have a fixed meaning in users' tables.

They are defined here, and not in `io`, so that validating a config does not import pandas.
"""

from typing import NamedTuple

# The accepted headers of each input field, in order of precedence.
TEXT_COLUMNS = ("text", "tweet_text", "full_text", "message", "tweet")
IMAGE_COLUMNS = ("image", "images", "image_path", "photo", "photos")
TWEET_ID_COLUMN = "tweet_id"
ID_COLUMNS = ("id", TWEET_ID_COLUMN)
TIME_COLUMNS = ("created_at",)
EVENT_COLUMN = "event"

# Identifies the annotation sheet that a row belongs to.
SHEET_COLUMN = "sheet"
# In scored output, the reason why a row could not be read in full.
ERROR_COLUMN = "error"
# During ingestion, the name of whichever of `IMAGE_COLUMNS` a file has.
IMAGE_FIELD = "photo"

# A target's name is also a column name, so it cannot be one of these.
RESERVED_COLUMNS = frozenset(
    {headers[0] for headers in (TEXT_COLUMNS, IMAGE_COLUMNS, ID_COLUMNS, TIME_COLUMNS)}
    | {EVENT_COLUMN, SHEET_COLUMN, ERROR_COLUMN, IMAGE_FIELD}
)


class FieldPaths(NamedTuple):
    """The column name or dotted path that a user selected for each field. None detects it."""

    text: str | None = None
    image: str | None = None
    id: str | None = None
    time: str | None = None

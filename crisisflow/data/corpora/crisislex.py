"""CrisisLex T6 and T26: one CSV file per event."""

from pathlib import Path

import pandas as pd

from crisisflow.data.corpora.base import Corpus, FileSchema

_COMMIT = "d67cddd51131dbb28842209014f67cffe359ff42"
_BASE_URL = f"https://raw.githubusercontent.com/sajao/CrisisLex/{_COMMIT}/data"
_CHECKSUM_FILE = Path(__file__).with_name("crisislex.sha256")
_CHECKSUM_LINES = _CHECKSUM_FILE.read_text(encoding="utf-8").splitlines()
_COLUMNS = {"id": ("tweet_id",), "text": ("tweet", "tweet_text")}


def _unquote_ids(rows: pd.DataFrame, _: Path) -> pd.DataFrame:
    return rows.assign(id=rows["id"].str.strip("'"))


CRISISLEX = Corpus(
    name="crisislex",
    schemas=(
        FileSchema("crisislex_t6", r"(?P<event>[^/]+)-ontopic_offtopic\.csv", _COLUMNS),
        FileSchema("crisislex_t26", r"(?P<event>[^/]+)-tweets_labeled\.csv", _COLUMNS),
    ),
    expected_files="EVENT-ontopic_offtopic.csv or EVENT-tweets_labeled.csv",
    terms="MIT",
    credit="Olteanu et al. (ICWSM 2014, CSCW 2015)",
    downloads={f"{_BASE_URL}/{path}": sha256 for sha256, path in map(str.split, _CHECKSUM_LINES)},
    postprocess=_unquote_ids,
)

"""Kaggle's `nlp-getting-started`: no events, no timestamps, and row numbers as ids."""

from crisisflow.data.corpora.base import Corpus, FileSchema

KAGGLE = Corpus(
    name="kaggle",
    schemas=(FileSchema("kaggle", r"train\.csv", {"id": ("id",), "text": ("text",)}),),
    expected_files="train.csv",
    terms="The competition's rules",
    credit="Figure Eight; Kaggle's nlp-getting-started",
    extra_files_pattern=r"test\.csv",
    download_instructions=(
        "log in at https://www.kaggle.com/competitions/nlp-getting-started/data, download all, "
        "then run `crisisflow data add kaggle nlp-getting-started.zip`"
    ),
)

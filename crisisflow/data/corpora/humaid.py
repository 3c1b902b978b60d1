"""HumAID: train, dev and test files per event, as TSV in its archives or JSON on Hugging Face."""

from crisisflow.data.corpora.base import Corpus, FileSchema

_SPLIT_PATTERN = "(?P<split>train|dev|test)"
_TEXT = {"text": ("tweet_text",)}
_ID = {"id": ("tweet_id",)}

HUMAID = Corpus(
    name="humaid",
    schemas=(
        # The event comes from the file name, because some event directories are nested in others.
        FileSchema("humaid", rf"(?P<event>(?!all_)[^/]+)_{_SPLIT_PATTERN}\.tsv", _TEXT | _ID),
        FileSchema(
            "humaid", rf"(?P<event>[^/]+)/{_SPLIT_PATTERN}\.json", _TEXT, optional_columns=_ID
        ),
    ),
    expected_files="EVENT_train.tsv or EVENT/train.json (the all_combined archive has no text)",
    terms="Research only; keep the text confidential",
    credit="Alam, Qazi, Imran and Ofli (ICWSM 2021)",
    confidential=True,
    downloads={
        "https://crisisnlp.qcri.org/data/humaid/HumAID_data_events_set1_47K.tar.gz": (
            "5407c09c20286a11a594b5907af89b8319c5b4f365cff0063c4070bed1fd1b44"
        )
    },
    download_instructions=(
        "to get set 2, submit the request form at crisisnlp.qcri.org; "
        "then run `crisisflow data add humaid HumAID_data_events_set2_29K.tar.gz`"
    ),
)

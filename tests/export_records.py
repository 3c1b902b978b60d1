"""Model-written records in the structure of each export, with the post that each one holds."""

from typing import NamedTuple

TEXT = "Lovely morning with pancakes and coffee, then the flood came in & we need a boat"
TRUNCATED = "Lovely morning with pancakes and coffee, then… https://t.co/abc"
RETWEET = "RT @ana: Lovely morning with pancakes and coffee, th…"
POST_ID = "1845708090373265115"
TIME = "2024-10-14T06:07:55Z"
V1_TIME = "Mon Oct 14 06:07:55 +0000 2024"
UNIX_TIME = 1728886075
HTML = f"<p>{TEXT.replace('&', '&amp;').replace('boat', '<span>bo</span>at')}</p>"


class Case(NamedTuple):
    export: str
    record: dict
    text: str | None = TEXT
    id: str | None = POST_ID
    time: str | None = TIME


V1 = {"id": int(POST_ID), "id_str": POST_ID, "created_at": V1_TIME, "truncated": True}
EXTENDED = {"text": TRUNCATED, "extended_tweet": {"full_text": TEXT}}
V2 = {"id": POST_ID, "created_at": TIME, "edit_history_tweet_ids": [POST_ID]}
REFERENCES = [
    {"type": "quoted", "id": "1", "text": f"{TEXT} said somebody else"},
    {"type": "retweeted", "id": "2", "text": TRUNCATED, "note_tweet": {"text": TEXT}},
]
STREAM_EVENT = {
    "data": V2 | {"text": RETWEET, "referenced_tweets": [{"type": "retweeted", "id": "2"}]},
    "includes": {"tweets": REFERENCES},
}
JETSTREAM = {"did": "did:plc:a", "time_us": UNIX_TIME * 10**6}
BLUESKY_RECORD = {"$type": "app.bsky.feed.post", "text": TEXT, "createdAt": TIME}
STATUS = {"id": POST_ID, "created_at": TIME, "spoiler_text": "", "reblogs_count": 0}
TELEGRAM = {"id": 7, "date": "2024-10-14T08:07:55", "date_unixtime": str(UNIX_TIME)}
ENTITIES = [TEXT[:20], {"type": "bold", "text": TEXT[20:]}]
REDDIT = {"id": "1g3", "subreddit": "town", "created_utc": float(UNIX_TIME)}
CROWDTANGLE = {"Post Created": "2024-10-14 02:07:55 EDT", "Facebook Id": "100", "Description": "Ad"}
USHAHIDI = {"#": "7", "INCIDENT DATE": "2024-10-14 06:07:55", "INCIDENT TITLE": "Help"}
TASK = {"id": 3, "created_at": "2025-01-01T00:00:00Z", "annotations": []}
FLAT_TASK = {"id": 3, "created_at": TIME, "annotation_id": 1, "annotator": None, "lead_time": None}
NOTE = {"noteTweetId": POST_ID, "createdAt": TIME, "core": {"text": TEXT}}
WEB_RESULT = {
    "legacy": V1 | {"full_text": TRUNCATED},
    "note_tweet": {"note_tweet_results": {"result": {"text": TEXT}}},
}
PAGE_POST = {"Facebook Id": "1", "Post Created Date": TIME[:10], "Post Created Time": TIME[11:19]}
REPORT = {"id": 7, "form_id": 1, "post_date": TIME, "title": "Help", "content": TEXT}

CASES = {
    "extended": Case("X API v1.1", V1 | EXTENDED),
    "retweet": Case("X API v1.1", V1 | {"text": RETWEET, "retweeted_status": EXTENDED}),
    "note": Case("X API v2", V2 | {"text": f"@a @b {TRUNCATED}", "note_tweet": {"text": TEXT}}),
    "reference": Case("X API v2", V2 | {"text": RETWEET, "referenced_tweets": REFERENCES}),
    "quote": Case("X API v2", V2 | {"text": TEXT, "referenced_tweets": REFERENCES[:1]}),
    "stream": Case("X API v2", STREAM_EVENT),
    "archive": Case("X account archive", {"tweet": V1 | {"full_text": TEXT}}),
    "snscrape": Case("snscrape", {"id": int(POST_ID), "rawContent": TEXT, "date": TIME}),
    "jetstream": Case(
        "Bluesky Jetstream", JETSTREAM | {"commit": {"record": BLUESKY_RECORD}}, id=None
    ),
    "deletion": Case(
        "Bluesky Jetstream", JETSTREAM | {"commit": {"operation": "delete"}}, None, None, None
    ),
    "feed": Case("Bluesky", {"post": {"uri": "at://a", "record": BLUESKY_RECORD}}, id="at://a"),
    "status": Case("Mastodon", STATUS | {"content": HTML}),
    "boost": Case("Mastodon", STATUS | {"content": "", "reblog": {"id": "1", "content": HTML}}),
    "entities": Case("Telegram Desktop", TELEGRAM | {"text": ENTITIES}, id="7"),
    "json text": Case("Telegram Desktop", TELEGRAM | {"text": '{"a": 1}'}, '{"a": 1}', "7"),
    "service": Case("Telegram Desktop", TELEGRAM | {"text": ""}, None, "7", None),
    "submission": Case(
        "Reddit", REDDIT | {"title": "Help", "selftext": TEXT}, f"Help\n\n{TEXT}", "1g3"
    ),
    "removed": Case("Reddit", REDDIT | {"title": TEXT, "selftext": "[removed]"}, id="1g3"),
    "comment": Case("Reddit", {"kind": "t1", "data": REDDIT | {"body": TEXT}}, id="1g3"),
    "crowdtangle": Case(
        "CrowdTangle", CROWDTANGLE | {"Message": "Hi", "Image Text": TEXT}, f"Hi\n\n{TEXT}", None
    ),
    "ushahidi": Case("Ushahidi", USHAHIDI | {"DESCRIPTION": TEXT}, f"Help\n\n{TEXT}", "7"),
    "archived note": Case("X account archive", {"noteTweet": NOTE}),
    "camel case": Case(
        "X web API", {"id": POST_ID, "text": TRUNCATED, "fullText": TEXT, "createdAt": TIME}
    ),
    "web result": Case("X web API", WEB_RESULT),
    "old snscrape": Case(
        "snscrape", {"id": POST_ID, "content": TEXT, "date": TIME, "outlinks": []}
    ),
    "scraped submission": Case(
        "Reddit", REDDIT | {"title": "Help", "text": TEXT}, f"Help\n\n{TEXT}", "1g3"
    ),
    "joined submission": Case("Reddit", REDDIT | {"title": TEXT[:14], "text": TEXT}, id="1g3"),
    "translated submission": Case(
        "Reddit", REDDIT | {"title": "Ayuda", "selftext": "Agua", "text": TEXT}, id="1g3"
    ),
    "crosspost": Case(
        "Reddit",
        REDDIT | {"title": "Help", "crosspost_parent_list": [{"selftext": TEXT}]},
        f"Help\n\n{TEXT}",
        "1g3",
    ),
    "split time": Case(
        "CrowdTangle", PAGE_POST | {"Message": "Hi", "Image Text": TEXT}, f"Hi\n\n{TEXT}", None
    ),
    "source message": Case("Ushahidi", REPORT | {"message": TEXT}, f"Help\n\n{TEXT}", "7"),
    "flat task": Case(
        "Label Studio", FLAT_TASK | {"text": TRUNCATED, "full_text": TEXT}, id="3", time=None
    ),
    "task": Case("Label Studio", TASK | {"data": V1 | EXTENDED}),
}

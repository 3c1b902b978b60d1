"""Extract the posts from a JSON value that wraps them, such as an API page or a chat export."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from crisisflow.config.columns import TEXT_COLUMNS
from crisisflow.io.columns import normalize_name
from crisisflow.io.exports import is_export_record
from crisisflow.io.record_fields import Record

type JsonObject = dict[str, Any]

# The keys under which APIs and exports list posts, in order of precedence.
_LIST_KEYS = (
    "posts", "messages", "statuses", "tweets", "feed", "orderedItems", "incidents", "data",
    "items", "results", "records", "hits",
)  # fmt: skip
# The keys under which APIs nest the object that has such a list.
_ENVELOPE_KEYS = ("data", "result", "response", "payload", "hits")
_CONTAINER_KEYS = frozenset({*_LIST_KEYS, *_ENVELOPE_KEYS, "chats", "meta"})
_X_PAGE_KEYS = frozenset({"includes", "matching_rules", "__twarc"})
# An object with one of these is a post. `message` is also the status of an API response.
_POST_KEYS = frozenset({"text", "full_text", "tweet_text"})


class Container(NamedTuple):
    description: str
    items: list[Any]


def _find_export_container(value: JsonObject) -> Container | None:
    """Return the posts of `value` if it has the structure of a specific platform's export."""
    match value:
        case {"chats": {"list": list()}}:
            return Container("a Telegram account export", list(_iterate_account_messages(value)))
        case {"messages": list(messages), "type": str(), "id": int()} if "text" not in value:
            return Container("a Telegram chat export", messages)
        case {"kind": "Listing", "data": {"children": list()}}:
            return Container("a Reddit listing", list(_iterate_listing_posts(value)))
        case {"data": list(tweets) | dict(tweets)} if _is_x_page(value):
            tweets = tweets if isinstance(tweets, list) else [tweets]
            return Container("X API pages", _join_includes(tweets, value.get("includes")))
        case {"meta": {"result_count": 0}} if _POST_KEYS.isdisjoint(value):
            return Container("X API pages", [])
    return None


def find_container(
    value: JsonObject, expected_names: set[str], is_whole_file: bool = False
) -> Container | None:
    """Return the posts that `value` wraps, or None if `value` is itself a record.

    If `is_whole_file`, the posts may be under any key. Otherwise the key must be a usual one.
    """
    if not _POST_KEYS.isdisjoint(value):
        return None
    if not is_whole_file and _CONTAINER_KEYS.isdisjoint(value):
        return None
    if container := _find_export_container(value):
        return container
    envelopes = _select_objects(list(map(value.get, _ENVELOPE_KEYS)))
    if any(not _POST_KEYS.isdisjoint(envelope) for envelope in envelopes):
        return None
    record = Record(value)
    if any(isinstance(record.get_path(name), str) for name in expected_names if "." in name):
        return None
    if container := _find_usual_list(value, expected_names, is_whole_file):
        return container
    if not is_whole_file or is_export_record(record):
        return None
    return _find_any_list(value, expected_names)


def _find_usual_list(
    value: JsonObject, expected_names: set[str], is_whole_file: bool
) -> Container | None:
    parents = {"": value} | {
        f"{key}.": value[key] for key in _ENVELOPE_KEYS if isinstance(value.get(key), dict)
    }
    lists = {
        prefix + key: parent[key]
        for prefix, parent in parents.items()
        for key in _LIST_KEYS
        if isinstance(parent.get(key), list)
    }
    if not lists:
        return None
    path = next((path for path, items in lists.items() if items), next(iter(lists)))
    items = lists[path]
    if not is_whole_file and not _select_objects(items) and "id" in map(normalize_name, value):
        return None  # a record that has no text; a page has no id
    # The `message` of a saved response is its status, whichever fields its items have.
    is_response = is_whole_file and len(_select_objects(items)) > 1
    has_own_fields = _count_fields(value, expected_names) > _count_item_fields(
        items, expected_names
    )
    if has_own_fields and not is_response:
        return None
    return Container(f"the list under `{path}`", items)


def _find_any_list(value: JsonObject, expected_names: set[str]) -> Container | None:
    field_counts = {
        key: _count_item_fields(items, expected_names)
        for key, items in value.items()
        if isinstance(items, list) and _select_objects(items)
    }
    if not field_counts:
        return None
    best_key = max(field_counts, key=field_counts.__getitem__)
    if 0 < _count_fields(value, expected_names) >= field_counts[best_key]:
        return None
    post_keys = [
        key
        for key, count in field_counts.items()
        if count == field_counts[best_key] or _count_item_fields(value[key], set(TEXT_COLUMNS))
    ]
    if len(post_keys) > 1:
        raise ValueError(f"several lists hold posts ({', '.join(post_keys)}); keep one per file")
    return Container(f"the list under `{best_key}`", value[best_key])


def _count_fields(value: JsonObject, expected_names: set[str]) -> int:
    """Count the `expected_names` under which `value` has a string."""
    keys = (key for key, field in value.items() if isinstance(field, str))
    return len(expected_names.intersection(map(normalize_name, keys)))


def _count_item_fields(items: list[Any], expected_names: set[str]) -> int:
    keys = set[str]().union(*_select_objects(items))
    return len(expected_names.intersection(map(normalize_name, keys)))


def _select_objects(items: object) -> list[JsonObject]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _iterate_account_messages(account: JsonObject) -> Iterator[Any]:
    """Yield the messages of every chat. They get its name, as their ids are unique only in it."""
    for section in _select_objects([account["chats"], account.get("left_chats")]):
        for chat in _select_objects(section.get("list")):
            for message in _select_objects(chat.get("messages")):
                yield {"chat_name": chat.get("name"), "chat_id": chat.get("id"), **message}


def _iterate_listing_posts(listing: object) -> Iterator[Any]:
    """Yield the posts of a Reddit listing, each followed by the comments in its `replies`."""
    match listing:
        case {"data": {"children": children}}:
            for child in _select_objects(children):
                post = child.get("data", child)
                has_replies = isinstance(post, dict) and isinstance(post.get("replies"), dict)
                replies = post.pop("replies") if has_replies else None
                yield post
                yield from _iterate_listing_posts(replies)


def _is_x_page(page: JsonObject) -> bool:
    first_items = page["data"][:1] if isinstance(page["data"], list) else [page["data"]]
    return not _X_PAGE_KEYS.isdisjoint(page) or any(
        "edit_history_tweet_ids" in item for item in _select_objects(first_items)
    )


def _join_includes(tweets: list[Any], includes: object) -> list[Any]:
    """Add to each tweet its author and the tweets that it references, as `twarc2 flatten` does."""
    if not isinstance(includes, dict):
        return tweets
    users_by_id = {str(user.get("id")): user for user in _select_objects(includes.get("users"))}
    tweets_by_id = {str(item.get("id")): item for item in _select_objects(includes.get("tweets"))}
    for tweet in _select_objects(tweets):
        if author := users_by_id.get(str(tweet.get("author_id"))):
            tweet.setdefault("author", author)
        if references := _select_objects(tweet.get("referenced_tweets")):
            tweet["referenced_tweets"] = [
                reference | tweets_by_id.get(str(reference.get("id")), {})
                for reference in references
            ]
    return tweets

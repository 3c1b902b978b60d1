"""Collect the posts that the model cannot read: by language, or by the error of their row."""

from collections import Counter, defaultdict
from typing import NamedTuple

import pycountry

from crisisflow.serving.repeats import PostGroup, PostGroups, clean_post_text
from crisisflow.serving.scored_posts import ScoredPost, create_excerpt
from crisisflow.text.language import identify_language

_MAX_POST_COUNT = 600  # of all languages, unless each would get fewer than the minimum
_MIN_POSTS_PER_LANGUAGE = 5
_MAX_POSTS_PER_LANGUAGE = 300
_MAX_ERROR_COUNT = 20
_MAX_ERROR_LENGTH = 200
_MAX_LINES_PER_ERROR = 20
_OTHER_ERRORS = "other causes"


class PostList(NamedTuple):
    """The displayed `groups` of the `post_count` posts that have one label or language."""

    name: str
    post_count: int
    groups: list[PostGroup]


class UnreadPosts:
    def __init__(self) -> None:
        self.error_counts = Counter[str]()
        self.lines_by_error: dict[str, list[int]] = defaultdict(list)
        self._groups_by_language = defaultdict[str, PostGroups](
            lambda: PostGroups(_MAX_POSTS_PER_LANGUAGE)
        )

    def add_unsupported_post(self, post: ScoredPost) -> None:
        language = identify_language(clean_post_text(post.text))
        self._groups_by_language[language].add_post(post)

    def add_unscored_post(self, post: ScoredPost) -> None:
        error = create_excerpt(post.error, _MAX_ERROR_LENGTH)
        if error not in self.error_counts and len(self.error_counts) >= _MAX_ERROR_COUNT:
            error = _OTHER_ERRORS
        self.error_counts[error] += 1
        if self.error_counts[error] <= _MAX_LINES_PER_ERROR:
            self.lines_by_error[error].append(post.line)

    def list_languages(self) -> list[PostList]:
        """Return a list for each language, the most frequent first."""
        languages = sorted(self._groups_by_language.items(), key=lambda item: item[1].post_count)
        post_lists = []
        remaining_count = _MAX_POST_COUNT
        # A rare language leaves the rest of its quota to the more frequent ones.
        for index, (code, groups) in enumerate(languages):
            quota = max(_MIN_POSTS_PER_LANGUAGE, remaining_count // (len(languages) - index))
            displayed_groups = groups.list_groups()[:quota]
            remaining_count -= len(displayed_groups)
            name = _get_language_name(code)
            post_lists.append(PostList(name, groups.post_count, displayed_groups))
        return post_lists[::-1]


def _get_language_name(code: str) -> str:
    language = pycountry.languages.get(alpha_2=code) or pycountry.languages.get(alpha_3=code)
    return str(language.name).partition(" (")[0] if language else code

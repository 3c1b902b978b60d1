"""Aggregate a scored feed chunk by chunk, in bounded memory, and render the situation report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from pathlib import Path

import pandas as pd

from crisisflow.config.base import NEGATIVE_CLASS_PREFIX
from crisisflow.files import write_atomically
from crisisflow.heads import split_label_set
from crisisflow.inference.base import Predictor
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.inference.combined import AnyPredictor, CombinedPredictor, find_predictor
from crisisflow.inference.inputs import InputRow
from crisisflow.io.html import load_script, render_template
from crisisflow.serving.repeats import PostGroup, PostGroups
from crisisflow.serving.scored_posts import (
    Place,
    ScoredPost,
    ScoredPostReader,
    create_excerpt,
    format_timestamp,
    get_labels,
)
from crisisflow.serving.situation.basemap import MAP_HEIGHT, MAP_WIDTH
from crisisflow.serving.situation.gallery import DAMAGE, DamageGallery
from crisisflow.serving.situation.map_views import build_map_views
from crisisflow.serving.situation.places import count_aid_types, count_by_place
from crisisflow.serving.situation.timeline import TimelineCounts
from crisisflow.serving.situation.unread import PostList, UnreadPosts

_MAX_COUNTED_REQUESTS = 10_000
_MAX_LISTED_REQUESTS = 1000
_MIN_REQUESTS_PER_FILTER = 3  # listed for each place and aid type, even beyond the maximum
_MAX_URGENT_REPORTS = 300
_MAX_PLACE_COUNT = 200
_MAX_POSTS_PER_LABEL = 30
_REQUESTS_CHART = "requests"
_ALL_REQUESTS_LABEL = "all"
# The totals and the chart of requests already show these targets.
_UNCHARTED_TARGETS = ("relevance", "request", "priority", "aid")


class SituationReport:
    """Pass `add_chunk` as the callback of `job.run`, and then call `write`."""

    def __init__(
        self, job: BatchScoringJob, model: AnyPredictor, load_damage_model: Callable[[], Predictor]
    ) -> None:
        self._feed_name = job.source.name
        self._model = model
        self._reader = ScoredPostReader(model)
        self._chart_targets = [
            target
            for target in dict.fromkeys(["need", "hazard", *model.targets])
            if target not in _UNCHARTED_TARGETS
        ]
        self._totals = Counter[str]()
        self._post_counts_by_place = Counter[Place]()
        self._requests = PostGroups(_MAX_COUNTED_REQUESTS)
        self._urgent_reports = PostGroups(_MAX_URGENT_REPORTS)
        self._other_posts = defaultdict[str, PostGroups](lambda: PostGroups(_MAX_POSTS_PER_LABEL))
        self._timeline_counts = TimelineCounts()
        self._unread_posts = UnreadPosts()
        self._gallery = DamageGallery(job, find_predictor(model, DAMAGE), load_damage_model)

    def add_chunk(self, rows: list[InputRow], results: pd.DataFrame) -> None:
        if isinstance(self._model, CombinedPredictor):
            results = self._model.restore_column_names(results)
        posts = self._reader.read_posts(rows, results)
        labels = {target: get_labels(results, target).tolist() for target in self._chart_targets}
        self._totals["posts"] += len(posts)
        for index, post in enumerate(posts):
            if not post.is_scored:  # it has no error if another model scored its image
                self._unread_posts.add_unscored_post(post._replace(error=post.error or "no text"))
            elif post.is_unsupported_language:
                self._unread_posts.add_unsupported_post(post)
            elif post.is_irrelevant:
                self._totals["irrelevant"] += 1
            else:
                self._add_relevant_post(post)
                for target, cells in labels.items():
                    target_labels = split_label_set(cells[index])
                    self._timeline_counts.add_labels(target, target_labels, post.time)
        self._gallery.add_chunk(posts, results)

    def write(self, path: Path, model_label: str) -> None:
        classes = self._model.classes
        requests = self._requests.list_groups()
        places = count_by_place(requests, self._post_counts_by_place, _MAX_PLACE_COUNT)
        aid_counts = dict(count_aid_types(requests).most_common())
        labels_by_chart = {_REQUESTS_CHART: [_ALL_REQUESTS_LABEL, *aid_counts]}
        labels_by_chart |= {target: classes.get(target, []) for target in self._chart_targets}
        unplaced_requests = [group for group in requests if group.post.place not in places]
        page = render_template(
            "situation.html",
            feed=self._feed_name,
            model=model_label,
            script=load_script("situation/filters.js"),
            totals=self._totals,
            has_text="text" in self._model.input_fields,
            request_source=self._reader.request_source,
            finds_requests="request" in classes.get("request", ()),
            queue=_select_listed_requests(requests, places),
            request_count=len(requests),
            uncounted_post_count=self._requests.count_omitted_posts(),
            urgent_reports=PostList(
                "Urgent reports",
                self._urgent_reports.post_count,
                self._urgent_reports.list_groups(),
            ),
            aid_counts=aid_counts,
            places=places,
            omitted_place_count=len(self._post_counts_by_place) - len(places),
            unplaced_count=len(unplaced_requests),
            unplaced_aid_counts=count_aid_types(unplaced_requests),
            map_views=build_map_views(list(places.values())),
            map_size=(MAP_WIDTH, MAP_HEIGHT),
            timeline=self._timeline_counts.build_timeline(labels_by_chart),
            gallery=self._gallery,
            languages=self._unread_posts.list_languages(),
            unread=self._unread_posts,
            other_posts=self._list_other_posts(),
            create_excerpt=create_excerpt,
            format_timestamp=format_timestamp,
        )
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8", errors="replace")

    def _add_relevant_post(self, post: ScoredPost) -> None:
        self._totals["relevant"] += 1
        if post.place:
            self._post_counts_by_place[post.place] += 1
        if not post.text:
            return
        if post.is_request:
            self._requests.add_post(post)
            labels = (_ALL_REQUESTS_LABEL, *post.aid)
            self._timeline_counts.add_labels(_REQUESTS_CHART, labels, post.time)
        elif post.is_urgent_report:
            self._urgent_reports.add_post(post)
        elif post.label and not post.label.startswith(NEGATIVE_CLASS_PREFIX):
            self._other_posts[post.label].add_post(post)

    def _list_other_posts(self) -> list[PostList]:
        return [
            PostList(label, groups.post_count, groups.list_groups())
            for label in self._model.classes[self._reader.main_target]
            if (groups := self._other_posts.get(label))
        ]


def _select_listed_requests(
    requests: Sequence[PostGroup], places: Container[Place]
) -> list[PostGroup]:
    """Return the first `requests`, and enough others that each filter has a result."""
    listed_counts = Counter[Place | str | None]()
    listed_requests = []
    for index, group in enumerate(requests):
        keys = [group.post.place if group.post.place in places else None, *group.post.aid]
        min_count = min(listed_counts[key] for key in keys)
        if index < _MAX_LISTED_REQUESTS or min_count < _MIN_REQUESTS_PER_FILTER:
            listed_requests.append(group)
            listed_counts.update(keys)
    return listed_requests

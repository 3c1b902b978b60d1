"""Build the posts table from validated raw files. `posts_table` describes its columns."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from crisisflow.config.columns import IMAGE_FIELD, TWEET_ID_COLUMN
from crisisflow.console import log
from crisisflow.data.catalog import EVENT_HAZARD_LABEL, get_event_hazard, normalize_event_name
from crisisflow.data.corpora.base import Corpus
from crisisflow.data.labels import Targets
from crisisflow.data.posts_table import (
    POST_COLUMNS,
    SOURCE_COLUMNS,
    get_label_column,
    list_split_columns,
)
from crisisflow.data.raw_files import RawFile
from crisisflow.heads import join_label_set, split_label_set
from crisisflow.io.timestamps import parse_timestamps

_RAW_TEXT_FIELDS = (
    "id",
    "source",
    "file",
    "event",
    "text",
    "created_at",
    "split",
    "id_column",
    "language",
    "translation",
    "locations",
)

# A workspace may define a target with one of these names and a meaning of its own.
_GENERIC_TARGETS = ("priority", "request", "aid")


def build_posts_table(
    corpus: Corpus, directory: Path, raw_files: list[RawFile], targets: Targets
) -> pd.DataFrame:
    """Return one row per post of `raw_files`, which were read from `directory`."""
    rows = pd.concat([_convert_rows(file, targets) for file in raw_files], ignore_index=True)
    rows = corpus.postprocess(rows, directory)
    label_columns = [get_label_column(target) for target in targets]
    split_columns = list_split_columns(rows.columns)
    target_columns = [*split_columns, *label_columns]

    if corpus.is_user_data:
        image_label_columns = label_columns  # a user's label applies to the post's images too
        sequence_numbers = rows["added"].astype(int)
    else:
        image_label_columns = [_get_image_label_column(target) for target in targets]
        sequence_numbers = pd.Series(0, rows.index)
    images = rows.reindex(columns=[IMAGE_FIELD, *image_label_columns, *split_columns])
    images = images.set_axis(["path", *label_columns, *split_columns], axis=1)
    rows = rows.reindex(columns=[*_RAW_TEXT_FIELDS, *target_columns]).astype("str")
    rows = rows.fillna({"text": ""}).assign(added=sequence_numbers)
    posts = _merge_repeated_rows(rows, label_columns, images)

    has_tweet_id = (posts["id_column"] == TWEET_ID_COLUMN) | (not corpus.is_user_data)
    timestamps = parse_timestamps(posts["created_at"], posts["id"], has_tweet_id)
    for reason, count in timestamps["error"].value_counts().items():
        log.info("%s: %d timestamps are ignored, because %s", corpus.name, count, reason)
    posts = posts.assign(corpus=corpus.name, own=corpus.is_user_data, time=timestamps["time"])
    return posts[[*POST_COLUMNS, *SOURCE_COLUMNS, *target_columns]]


def _get_image_label_column(target: str) -> str:
    return f"image_{get_label_column(target)}"


def _convert_rows(raw_file: RawFile, targets: Targets) -> pd.DataFrame:
    """Return the file's rows with ids, normalized events and a class column per labeled target."""
    path = raw_file.path
    rows = raw_file.rows.drop(columns=list(raw_file.label_map))
    rows = rows.assign(source=raw_file.source, file=path.name)
    line_numbers = rows.index.astype(str).to_series(index=rows.index)
    default_ids = f"{path.parent.name}/{path.name}:" + line_numbers
    rows["id"] = rows.get("id", default_ids).fillna(default_ids)
    if "event" in rows:
        event_names = rows["event"].dropna().unique()
        rows["event"] = rows["event"].map(
            {name: normalize_event_name(name) for name in event_names}
        )
    for target, classes in targets.items():
        if not _is_same_target(raw_file, target, classes):
            continue
        for column, label_columns in _map_labels(raw_file, target).items():
            labels = _combine_label_columns(label_columns, classes)
            if (has_event_hazard := labels == EVENT_HAZARD_LABEL).any():
                events = rows.loc[has_event_hazard, "event"]
                hazards = events.map({event: _infer_hazard(event) for event in events.unique()})
                labels = labels.mask(has_event_hazard, hazards)
            rows[column] = labels
    return rows


def _is_same_target(raw_file: RawFile, target: str, classes: list[str]) -> bool:
    """Test whether the labels that `raw_file` has for `target` fit the workspace's definition."""
    if target not in _GENERIC_TARGETS:
        return True
    file_classes = {
        class_by_target.get(target)
        for classes_by_label in raw_file.label_map.values()
        for class_by_target in classes_by_label.values()
    }
    has_label_sets = "" in file_classes
    return not file_classes.isdisjoint(classes) and (
        target in raw_file.multi_label or not has_label_sets
    )


def _map_labels(raw_file: RawFile, target: str) -> dict[str, list[pd.Series]]:
    """Map each column with labels for `target` to its classes, and group them by output column."""
    label_columns = defaultdict(list)
    for column, classes_by_label in raw_file.label_map.items():
        class_by_label = {
            label: classes[target]
            for label, classes in classes_by_label.items()
            if target in classes
        }
        if class_by_label:
            is_image_label = column in raw_file.image_label_columns
            get_output_column = _get_image_label_column if is_image_label else get_label_column
            cells = raw_file.rows[column]
            if column == target and target in raw_file.multi_label:
                class_by_label = _map_label_sets(cells, class_by_label)
            labels = cells.map(class_by_label)
            label_columns[get_output_column(target)].append(labels)
    return label_columns


def _map_label_sets(cells: pd.Series, class_by_label: Mapping[str, str]) -> dict[str, str]:
    """Map each distinct cell that has only known labels to its multi-label value."""
    classes = [name for name in class_by_label.values() if name]
    labels_by_cell = {cell: split_label_set(cell) for cell in cells.dropna().unique()}
    return {
        cell: join_label_set([class_by_label[label] for label in labels], classes)
        for cell, labels in labels_by_cell.items()
        if all(label in class_by_label for label in labels)
    }


def _combine_label_columns(label_columns: list[pd.Series], classes: list[str]) -> pd.Series:
    """Join a column per label into multi-label values. A row with a null cell is unlabeled."""
    if len(label_columns) == 1:
        return label_columns[0]
    table = pd.concat(label_columns, axis=1)
    values = [join_label_set(set(labels), classes) for labels in table.to_numpy()]
    return pd.Series(values, table.index, dtype="str").where(table.notna().all(axis=1))


def _infer_hazard(event: str) -> str | None:
    hazard = get_event_hazard(event)
    if hazard is None:
        log.info("event name %s has no hazard keyword, so its posts get no hazard label", event)
    return hazard


def _merge_repeated_rows(
    rows: pd.DataFrame, label_columns: list[str], images: pd.DataFrame
) -> pd.DataFrame:
    """Merge the `rows` of each post. `images` has each row's image `path`, labels and splits."""
    # Ids may be row numbers, so rows without text are the same post only within one file.
    textless_files = rows["file"].where(rows["text"] == "")
    keys = ["source", "id", "text", "event", textless_files]
    post_indices = rows.groupby(keys, sort=False, dropna=False).ngroup()
    posts = rows.groupby(post_indices).first()
    is_labeled = rows[label_columns].notna().any(axis=1)
    sequence_numbers = rows["added"].where(is_labeled).groupby(post_indices)
    posts["added"] = sequence_numbers.max().fillna(0).astype(int)
    posts["checked"] = sequence_numbers.nunique() > 1
    for column in label_columns:
        posts[column] = _select_post_labels(rows, post_indices, column)
    posts["photos"] = _collect_post_images(images, post_indices, len(posts))
    return posts.reset_index(drop=True)


def _select_post_labels(rows: pd.DataFrame, post_indices: pd.Series, column: str) -> pd.Series:
    """Return each post's last added label. Ties go to the most frequent, then to the first."""
    votes = rows.groupby([post_indices, column], sort=False)["added"].agg(["max", "size"])
    votes = votes.sort_values(["max", "size"], ascending=False, kind="stable")
    winners = votes.index.to_frame(index=False, name=["post", "label"]).drop_duplicates("post")
    return winners.set_index("post")["label"]


def _collect_post_images(
    images: pd.DataFrame, post_indices: pd.Series, post_count: int
) -> list[list[dict[str, str]]]:
    """Return each post's image records, without null labels. A repeated path keeps its first."""
    records_by_path: list[dict[str, dict[str, str]]] = [{} for _ in range(post_count)]
    images = images.dropna(subset="path")
    for post_index, row in zip(post_indices[images.index], images.to_dict("records"), strict=True):
        record = {str(key): value for key, value in row.items() if pd.notna(value)}
        records_by_path[post_index].setdefault(record["path"], record)
    return [list(records.values()) for records in records_by_path]

"""Write annotation sheets, for unlabeled posts and for suspected label errors."""

import filecmp
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd
from openpyxl import Workbook, load_workbook
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from crisisflow.config.columns import SHEET_COLUMN
from crisisflow.console import log
from crisisflow.data.labels import EMPTY_SET_LABEL
from crisisflow.data.private_posts import is_confidential
from crisisflow.errors import CrisisflowError
from crisisflow.evaluation.ensemble import OUT_OF_FOLD
from crisisflow.files import hash_values, write_atomically
from crisisflow.heads import LABEL_SEPARATOR
from crisisflow.io.columns import find_column, to_text_series
from crisisflow.io.formats import get_format
from crisisflow.io.readers import read_table
from crisisflow.io.writers import write_table

_TEXT_COLUMN_WIDTH = 80
_DEFAULT_COLUMN_WIDTH = 26
_MAX_INLINE_LIST_LENGTH = 255  # Excel's limit, in characters
_MAX_PROMPT_LENGTH = 255  # likewise

type ClassesByTarget = Mapping[str, list[str]]


def validate_sheet_output(path: Path, targets: Collection[str], raw_directory: Path) -> None:
    """Raise if writing a sheet to `path` could overwrite labels that `raw_directory` lacks."""
    get_format(path)  # raises for an unsupported suffix
    if not path.exists() or path.stat().st_size == 0:
        return
    added_paths = raw_directory.glob(f"*/*{path.suffix}")
    if any(filecmp.cmp(path, added_path, shallow=False) for added_path in added_paths):
        return
    if not _is_unlabeled_sheet(path, targets):
        raise CrisisflowError(
            f"{path} may contain labels that were not added. Choose another --output"
        )


def _is_unlabeled_sheet(path: Path, targets: Collection[str]) -> bool:
    try:
        rows = read_table(path, ["text", *targets]).rows
        label_columns = (find_column(rows.columns, [target]) for target in targets)
        has_labels = any(to_text_series(rows[column]).count() for column in label_columns if column)
    except CrisisflowError:
        return False
    return SHEET_COLUMN in rows and not has_labels


def write_sheet(
    posts: pd.DataFrame, classes: ClassesByTarget, path: Path, multi_label: Collection[str] = ()
) -> None:
    """Write `id`, `text`, an empty column for each target, and the other non-empty columns."""
    content = posts[["id", "text"]]
    metadata = posts.drop(columns=["id", "text"]).dropna(axis=1, how="all")
    content_hash = hash_values(content.fillna("").to_numpy().tolist(), list(classes))
    sheet = content.assign(**dict.fromkeys(classes)).join(metadata)
    sheet[SHEET_COLUMN] = f"s{content_hash[:8]}"
    file_format = get_format(path)
    write_table(sheet, path, file_format)
    if file_format == "xlsx":
        _format_workbook(path, list(sheet.columns), classes, multi_label)
    for target in classes:
        if target in multi_label:
            log.info("Column `%s`: %s", target, _describe_label_set(classes[target]))


def _describe_label_set(labels: list[str]) -> str:
    return (
        f"Enter every label that applies, as in {LABEL_SEPARATOR.join(labels[:2])}, or "
        f"{EMPTY_SET_LABEL} if none does. A blank cell is unlabeled."
    )


def _format_workbook(
    path: Path, columns: list[str], classes: ClassesByTarget, multi_label: Collection[str]
) -> None:
    """Set the column styles, and add a drop-down list to each label column."""
    workbook = load_workbook(path)
    sheet = workbook.worksheets[0]
    sheet.freeze_panes = "A2"
    for column_number, name in enumerate(columns, 1):
        letter = get_column_letter(column_number)
        is_text = name == "text"
        width = _TEXT_COLUMN_WIDTH if is_text else _DEFAULT_COLUMN_WIDTH
        sheet.column_dimensions[letter].width = width
        sheet.cell(1, column_number).font = Font(bold=True)
        for cell in sheet[letter]:
            cell.alignment = Alignment(wrap_text=is_text, vertical="top")
        if name in classes:
            validation = _create_validation(
                workbook, classes[name], name in multi_label, f"choices{column_number}"
            )
            validation.add(f"{letter}2:{letter}{max(2, sheet.max_row)}")
            sheet.add_data_validation(validation)
    with write_atomically(path) as temporary_path:
        workbook.save(temporary_path)


def _create_validation(
    workbook: Workbook, labels: list[str], is_multi_label: bool, sheet_title: str
) -> DataValidation:
    """Return a drop-down list. It selects one item, so a multi-label cell accepts any text too."""
    choices = list(dict.fromkeys([*labels, EMPTY_SET_LABEL])) if is_multi_label else labels
    return DataValidation(
        "list",
        formula1=_create_list_formula(workbook, choices, sheet_title),
        allow_blank=True,
        showErrorMessage=not is_multi_label,
        showInputMessage=is_multi_label,
        prompt=_describe_label_set(labels)[:_MAX_PROMPT_LENGTH] if is_multi_label else None,
    )


def _create_list_formula(workbook: Workbook, labels: list[str], sheet_title: str) -> str:
    """Return `labels` as an inline list if they fit one, and else as a range in a hidden sheet."""
    inline_list = ",".join(labels)
    if len(inline_list) <= _MAX_INLINE_LIST_LENGTH and not {",", '"'} & set("".join(labels)):
        return f'"{inline_list}"'
    sheet = workbook.create_sheet(sheet_title)
    sheet.sheet_state = "hidden"
    for label in labels:
        sheet.append([label])
    return f"{sheet.title}!$A$1:$A${len(labels)}"


def find_label_errors(predictions: pd.DataFrame, count: int) -> pd.DataFrame:
    """Return up to `count` posts misclassified out of fold, by ascending probability of the label.

    Labels that a user reviewed or that duplicates outvoted are excluded. So are the posts of a
    confidential corpus, because the sheet would contain their text.
    """
    posts = predictions[predictions["part"] == OUT_OF_FOLD]
    is_user_data = posts.groupby("judged_alike")["own"]
    has_user_duplicate = is_user_data.transform("any") & (is_user_data.transform("size") > 1)
    is_resolved = has_user_duplicate | posts["checked"] | (posts["label"] != posts["train_label"])
    # A prediction for an unsupported language is no evidence against the label.
    posts = posts[(posts["predicted"] != posts["label"]) & ~is_resolved & ~posts["uncovered"]]
    confidential_mask = is_confidential(posts)
    if confidential_mask.any():
        log.info(
            "%d suspected label errors are omitted: the terms of %s keep their text confidential.",
            confidential_mask.sum(),
            ", ".join(posts.loc[confidential_mask, "source"].unique()),
        )
    posts = posts[~confidential_mask].sort_values("label_score", kind="stable")
    return posts.drop_duplicates("judged_alike").head(count)


def build_label_error_sheet(posts: pd.DataFrame, root: Path) -> pd.DataFrame:
    """Select the sheet's columns from `posts`, with image paths resolved against `root`."""
    image_paths = posts["photos"].map(
        lambda images: "|".join(str(root / image["path"]) for image in images)
    )
    return posts[["id", "text"]].assign(
        labelled_as=posts["label"].replace("", EMPTY_SET_LABEL),
        model_says=posts["predicted"].replace("", EMPTY_SET_LABEL),
        image=image_paths.where(image_paths != ""),
        event=posts["event"],
        labelled_in=posts["source"],
    )

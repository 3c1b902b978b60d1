"""Keep posts out of git, with an allow-list in the workspace's `.gitignore`."""

import re
from pathlib import Path, PurePosixPath

from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.files import write_atomically
from crisisflow.io.formats import FORMATS, get_format_suffix
from crisisflow.paths import GITIGNORE, PARAMS_FILE, PIPELINE_FILE
from crisisflow.vcs import run_git

_BEGIN_MARKER = b"# BEGIN crisisflow"
_END_MARKER = b"# END crisisflow"
_TEMPLATE_FILE = Path(__file__).with_name("gitignore_template")
# The deny-list of unversioned workspaces had these lines, in addition to some of the template's.
_OBSOLETE_LINES = {
    b"/mlflow.db*",
    b"/reports/*/report.html",
    b"/reports/*/model_card.md",
    b"/reports/*/verdict.json",
}
_CODE_SUFFIXES = set(".c .cpp .css .go .h .java .js .py .r .rs .sh .sql .ts".split())
# The second title is that of the pages which an earlier crisisflow wrote.
_SITUATION_PAGE = re.compile(
    rb"default-src 'none'.*\s<title>(Situation report: .*|What .* says)</title>"
)


def update_gitignore(root: Path) -> None:
    """Write the managed block. The user's lines follow it, so that they take precedence."""
    path = root / GITIGNORE
    lines = path.read_bytes().splitlines() if path.exists() else []
    block = [_BEGIN_MARKER, *_TEMPLATE_FILE.read_bytes().splitlines(), _END_MARKER]
    if _BEGIN_MARKER in lines and _END_MARKER in lines:
        lines[lines.index(_BEGIN_MARKER) : lines.index(_END_MARKER) + 1] = block
    else:
        if _OBSOLETE_LINES.issubset(lines):
            lines = [line for line in lines if line not in _OBSOLETE_LINES and line not in block]
        lines = [*block, *_build_source_rules(root), *lines]
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"".join(line + b"\n" for line in lines))


def untrack_post_files(root: Path) -> None:
    """Remove files of posts from git's index, as `git add` stages a tracked file's changes.

    The files stay on disk. One that `dvc.yaml` or `params.yaml` names stays tracked.
    """
    config_content = b"".join((root / name).read_bytes() for name in (PIPELINE_FILE, PARAMS_FILE))
    names = [
        name
        for name in _list_tracked_files(root, "--ignored", "--exclude-standard")
        if name.encode() not in config_content and _contains_posts(root / name)
    ]
    if names:
        run_git(root, "update-index", "--force-remove", "--", *names)
        log.info(
            "Git no longer tracks these files of posts, but earlier commits may hold them: %s",
            ", ".join(names),
        )


def _list_tracked_files(root: Path, *options: str) -> list[str]:
    output = run_git(root, "ls-files", "--cached", "-z", *options, check=False)
    return [name for name in output.split("\0") if name]


def _build_source_rules(root: Path) -> list[bytes]:
    """Allow new source files in each directory where git already tracks files of that suffix.

    A wider rule would override `.git/info/exclude` and the user's global excludes.
    """
    paths = map(PurePosixPath, _list_tracked_files(root))
    rules = {
        f"!/{path.with_name('*' + path.suffix)}".encode()
        for path in paths
        if path.suffix.lower() in _CODE_SUFFIXES
    }
    return sorted(rules)


def _contains_posts(path: Path) -> bool:
    """Detect a situation page, or a table with a column of posts."""
    suffix = path.suffix.lower()
    if not path.is_file():
        return False
    if suffix in (".html", ".htm"):
        return bool(_SITUATION_PAGE.search(path.read_bytes()))
    if get_format_suffix(path) not in FORMATS:
        return False

    from crisisflow.config.columns import FieldPaths
    from crisisflow.io.readers import read_table
    from crisisflow.io.record_tables import get_post_columns, list_expected_columns

    try:
        table = read_table(path, list_expected_columns(FieldPaths()))
        chunk = next(table.iterate_chunks())
        if table.description and get_format_suffix(path) == ".txt" and len(chunk.columns) == 1:
            return False  # any text file, such as requirements.txt, reads as one post per line
        is_scored = "error" in chunk and any(name.endswith("_score") for name in chunk)
        columns = get_post_columns(chunk, FieldPaths())
        return is_scored or columns.has_field("text", columns.read_posts(chunk, ["text"]))
    except CrisisflowError:
        return False

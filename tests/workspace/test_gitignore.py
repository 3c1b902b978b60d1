import pytest
from dvc.repo import Repo
from scored_feeds import render_report
from support import SAMPLE_DIRECTORY, KeywordModel, write_file

from crisisflow.data.sources import add_source
from crisisflow.vcs import run_git
from crisisflow.workspace.create import create_workspace
from crisisflow.workspace.gitignore import untrack_post_files, update_gitignore

POST_FILES = [
    "to_label.xlsx",
    "scored.csv",
    "situation.html",
    "feed",
    "dump.unknown",
    "notes.md",
    "inbox/scored/a.jsonl",
    "photos/1.jpg",
    "data/feed.json",
    "data/raw/feed.csv",
    "reports/feed.json",
    "reports/need/scored.csv",
    "export/model.json",
    "export/metrics.json",
]


@pytest.fixture
def root(tmp_path):
    create_workspace(tmp_path)
    return tmp_path


def list_staged_files(root):
    run_git(root, "add", "--all")
    return set(run_git(root, "diff", "--cached", "--name-only").splitlines())


def test_dvc_collects_sources_for_push_and_gc(root):
    add_source(root, "kaggle", [SAMPLE_DIRECTORY / "kaggle"])
    with Repo(str(root)) as repo:
        assert str(root / "data/raw/kaggle") in {output.fs_path for output in repo.index.outs}


def test_git_add_all_stages_pointers_but_no_posts(root):
    add_source(root, "kaggle", [SAMPLE_DIRECTORY / "kaggle"])
    expected = {"data/raw/kaggle.dvc", "dvc.lock", "reports/need/metrics.json"}
    for name in [*POST_FILES, *expected - {"data/raw/kaggle.dvc"}]:
        write_file(root / name, "text\nHelp")
    assert list_staged_files(root) == expected


def test_init_in_a_repository_keeps_its_source_types_and_rules(tmp_path):
    run_git(tmp_path, "init")
    tracked = {"src/app.js", "tests/cases.csv", "docs/index.html", "logo.jpg", ".gitignore"}
    for name in tracked:
        write_file(tmp_path / name, "secret.py")
    run_git(tmp_path, "add", "--all")
    create_workspace(tmp_path)
    for name in [*POST_FILES, "src/new.js", "secret.py"]:
        write_file(tmp_path / name, "text\nHelp")
    staged = list_staged_files(tmp_path)
    assert staged >= {*tracked, "src/new.js", "params.yaml", "dvc.yaml", ".dvc/config"}
    assert staged.isdisjoint([*POST_FILES, "secret.py"])


def test_allow_list_exposes_no_file_that_the_user_excluded(tmp_path):
    run_git(tmp_path, "init")
    write_file(tmp_path / ".git/info/exclude", "secrets.yaml\nprivate/\n")
    excluded = {"secrets.yaml", "private/token.toml", "private/token.py"}
    for name in excluded:
        write_file(tmp_path / name, "secret")
    create_workspace(tmp_path)
    staged = list_staged_files(tmp_path)
    assert "params.yaml" in staged
    assert staged.isdisjoint(excluded)


def test_update_rewrites_the_block_and_keeps_other_lines(root):
    path = root / ".gitignore"
    expected = f"# User comment\n{path.read_text()}!/notes.md\n"
    path.write_text(expected.replace("/build/\n", "/obsolete/\n"))
    update_gitignore(root)
    assert path.read_text() == expected


def test_untrack_post_files_detects_current_and_released_situation_reports(root):
    page = render_report(root, KeywordModel(), {"text": ["Flood"]})
    write_file(root / "current.html", page)
    for name, title in {"released": "What feed.csv says", "other": "Other page"}.items():
        write_file(root / f"{name}.html", page.replace("Situation report: feed.csv", title))
    run_git(root, "add", "--force", "*.html")
    untrack_post_files(root)
    assert run_git(root, "ls-files", "*.html").splitlines() == ["other.html"]

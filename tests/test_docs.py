"""The manual's links, source paths and command reference agree with the repository."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from crisisflow.cli import app

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL_PAGES, ROOT / "crisisflow/sample/README.md"]


def read_prose(page):
    """Return the Markdown of `page` without its fenced code blocks."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def list_relative_links(page):
    links = re.findall(r'(?:\]\(|src=")([^)"\s]+)', read_prose(page))
    return [link for link in links if "://" not in link]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"(?m)^#+ (.+)", read_prose(page))
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def is_resolvable(link, page):
    relative_path, _, anchor = link.partition("#")
    target = page.parent / relative_path if relative_path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


def collect_command_options(group, prefix=""):
    """Map the full name of each command under `group` to the set of its option flags."""
    options = {}
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            options |= collect_command_options(command, f"{prefix}{name} ")
        else:
            flags = (flag for parameter in command.params for flag in parameter.opts)
            options[prefix + name] = {flag for flag in flags if flag.startswith("--")}
    return options


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_and_anchors_resolve(page):
    assert [link for link in list_relative_links(page) if not is_resolvable(link, page)] == []


def test_link_check_rejects_missing_file_and_missing_anchor(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "## 1. The `run` command\n```sh\n# comment\n```\n"
        '[a](#1-the-run-command) [b](page.md#comment) [c](absent.md) <img src="absent.png">\n'
    )
    broken_links = [link for link in list_relative_links(page) if not is_resolvable(link, page)]
    assert broken_links == ["page.md#comment", "absent.md", "absent.png"]


def test_readme_links_to_every_manual_page():
    linked_paths = {ROOT / link for link in list_relative_links(ROOT / "README.md")}
    assert set(MANUAL_PAGES) - linked_paths == set()


def test_python_paths_exist():
    """A path is relative to the repository or to the `crisisflow` package."""
    pages = [page for page in PAGES if page.name != "CHANGELOG.md"]  # it describes past releases
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    paths = set(re.findall(r"(?<=[` ])[\w/]+\.py\b", text))
    assert paths
    bases = (ROOT, ROOT / "crisisflow")
    assert [path for path in paths if not any((base / path).exists() for base in bases)] == []


def test_command_reference_lists_exactly_the_commands_and_options():
    reference = read_prose(ROOT / "docs/commands.md")
    synopses = re.findall(r"(?m)^### `(.+)`\n\n`crisisflow \1(.*)`$", reference)
    documented = {name: set(re.findall(r"--[\w-]+", synopsis)) for name, synopsis in synopses}
    assert documented == collect_command_options(get_command(app))

"""The teachers of a distilled model, and the dependencies that DVC resolves from them."""

import pytest
from dvc.repo import Repo
from support import ROOT, write_file

from crisisflow.config.loading import (
    apply_assignments,
    apply_recipe,
    parse_params,
    read_raw_config,
    write_raw_config,
)
from crisisflow.config.teacher_dependencies import update_teacher_dependencies

TEMPLATE = read_raw_config(ROOT / "params.yaml")


def configure_workspace(root, *assignments):
    write_file(root / "dvc.yaml", (ROOT / "dvc.yaml").read_bytes())
    write_raw_config(root / "params.yaml", apply_assignments(TEMPLATE, assignments))


def list_upstream_models(root):
    """Return the other models whose stages each `teach` and `ship` stage directly depends on."""
    with Repo.init(str(root), no_scm=True, force=True) as repo:
        graph = repo.index.graph
        return {
            stage.name: {upstream.name.partition("@")[2] for upstream in graph[stage]}
            - {"", stage.name.partition("@")[2]}
            for stage in graph
            if stage.name.startswith(("teach@", "ship@"))
        }


@pytest.mark.parametrize("assignments", [[], ["distilled={}"]])
def test_bundled_pipeline_needs_no_update(tmp_path, assignments):
    configure_workspace(tmp_path, *assignments)
    assert not update_teacher_dependencies(tmp_path)


def test_each_student_depends_on_exactly_its_teachers(tmp_path):
    configure_workspace(
        tmp_path,
        "distilled.triage.teachers={aid: null, priority: null, request: null}",
        "distilled.small.teachers={request: request, relevance: relevance}",
    )
    assert update_teacher_dependencies(tmp_path)
    assert not update_teacher_dependencies(tmp_path)
    upstream_models = list_upstream_models(tmp_path)
    for stage in ("teach", "ship"):
        assert upstream_models[f"{stage}@triage"] == {"relevance", "hazard", "need"}
        assert upstream_models[f"{stage}@small"] == {"relevance", "request"}

    write_raw_config(tmp_path / "params.yaml", TEMPLATE)
    assert update_teacher_dependencies(tmp_path)
    assert read_raw_config(tmp_path / "dvc.yaml") == read_raw_config(ROOT / "dvc.yaml")


def test_update_keeps_the_users_dependency(tmp_path):
    configure_workspace(tmp_path, "distilled.triage.teachers.aid=null")
    path = tmp_path / "dvc.yaml"
    line = "        - build/settings/teach@${key}.json\n"
    path.write_text(path.read_text().replace(line, f"{line}        - notes.txt\n"))
    update_teacher_dependencies(tmp_path)
    dependencies = read_raw_config(path)["stages"]["teach"]["do"]["deps"]
    assert "notes.txt" in dependencies
    assert "models/aid" not in dependencies


@pytest.mark.parametrize(
    ("targets", "distilled", "expected"),
    [
        (["relevance", "hazard", "need"], None, [["relevance", "hazard", "need"]]),
        (["relevance", "need"], None, []),
        (["need", "relevance"], {"triage": {"margin": 0.1}}, [["relevance", "need"]]),
    ],
)
def test_recipe_drops_the_teachers_that_it_removes(targets, distilled, expected):
    recipe = {"models": {target: {"target": target} for target in targets}}
    if distilled:
        recipe["distilled"] = distilled
    params = parse_params(apply_recipe(TEMPLATE, recipe))
    assert [list(student.teachers) for student in params.distilled.values()] == expected

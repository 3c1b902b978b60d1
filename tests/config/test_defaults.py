from copy import deepcopy

import pytest
from support import ROOT, load_default_params

from crisisflow.config.defaults import fill_defaults
from crisisflow.config.loading import dump_raw_config, parse_params, read_raw_config

TEMPLATE = read_raw_config(ROOT / "params.yaml")
USER_DEFINED_MAPPINGS = {"models", "multi_task", "targets", "teachers", "label_share", "space"}


def list_key_paths(mapping, prefix=()):
    for key, value in mapping.items():
        yield (*prefix, key)
        if isinstance(value, dict) and key not in USER_DEFINED_MAPPINGS:
            yield from list_key_paths(value, (*prefix, key))


def test_each_missing_key_gets_the_template_value():
    keys_without_default = {"models", "distilled", "triage", "teachers", "space"}
    keys_without_default |= {"multi_task", "multi_label", "test_sources", "balance"}
    paths = [path for path in list_key_paths(TEMPLATE) if path[-1] not in keys_without_default]
    assert len(paths) > 100
    for path in paths:
        config = section = deepcopy(TEMPLATE)
        for key in path[:-1]:
            section = section[key]
        del section[path[-1]]
        assert fill_defaults(config) == TEMPLATE, path


def test_config_with_only_models_is_valid():
    params = parse_params({"models": {"alone": {"target": "need"}}})
    assert params.models["alone"] == load_default_params("models.alone.target=need").models["alone"]
    assert params.distilled == {}


@pytest.mark.parametrize(
    "assignment",
    ["architectures.encoder.space={}", "distilled.triage.student.label_share={}", "distilled={}"],
)
def test_cleared_mapping_stays_empty(assignment):
    value = load_default_params(assignment).model_dump()
    for key in assignment.partition("=")[0].split("."):
        value = value[key]
    assert value == {}


def test_like_takes_precedence_over_defaults():
    params = load_default_params(
        "architectures.tfidf.c=9", "architectures.other={like: tfidf, kind: tfidf}"
    )
    assert params.architectures["other"].c == 9


def test_added_key_keeps_its_template_comment(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text("# Ours.\nvote:\n  rule: mean  # agreed\nsearch: {trials: 1}\n")
    config = fill_defaults(read_raw_config(path))
    dump_raw_config(path, config)
    assert read_raw_config(path) == config
    assert path.read_text().startswith("# Ours.\nvote:\n  rule: mean  # agreed\n")
    assert "holdout_share: 0.1 # the training posts" in path.read_text()

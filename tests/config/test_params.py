import pytest
from support import ROOT, load_default_params

from crisisflow import CrisisflowError
from crisisflow.config.loading import (
    apply_assignments,
    apply_recipe,
    parse_params,
    read_raw_config,
    write_raw_config,
)
from crisisflow.config.stages import build_model_stage_configs


def test_model_overrides_one_key_and_inherits_the_rest():
    models = load_default_params("split.folds=3", "models.need.split.test_share=0.2").models
    assert (models["need"].split.folds, models["need"].split.test_share) == (3, 0.2)
    assert models["hazard"].split.test_share == load_default_params().split.test_share


def test_assignment_logs_models_that_override_the_key(caplog):
    with caplog.at_level("INFO", "crisisflow"):
        load_default_params("split.max_posts_per_event=null")
    assert [message.split()[0] for message in caplog.messages] == [
        "relevance",
        "hazard",
        "need",
        "priority",
        "request",
        "informative",
        "damage",
    ]


@pytest.mark.parametrize("recipe", sorted((ROOT / "recipes").iterdir()), ids=lambda path: path.stem)
def test_recipe_is_valid_and_replaces_models(recipe, tmp_path):
    recipe_config = read_raw_config(recipe)
    path = tmp_path / "params.yaml"
    write_raw_config(path, apply_recipe(read_raw_config(ROOT / "params.yaml"), recipe_config))
    params = parse_params(read_raw_config(path))
    assert bool(params.distilled) == (recipe.stem in ("demo", "gpu", "multilingual"))
    assert list(params.models) == list(recipe_config["models"])


def test_assignment_preserves_comments_and_parses_yaml_1_2_numbers(tmp_path):
    raw_config = read_raw_config(ROOT / "params.yaml")
    path = tmp_path / "params.yaml"
    write_raw_config(
        path, apply_assignments(raw_config, ["architectures.encoder.learning_rate=2e-5"])
    )
    assert parse_params(read_raw_config(path)).architectures["encoder"].learning_rate == 2e-5
    assert path.read_text().count("#") == (ROOT / "params.yaml").read_text().count("#")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("search.trails=3", "Did you mean 'trials'"),
        ("split.folds=many", "split.folds: should be a valid integer, but is 'many'"),
        ("split.test_events=[2019-13-03]", "not valid YAML: month must be"),
        ("architectures.encoder.learning_rate=.inf", "learning_rate: should be a finite number"),
        ("targets.damage=[Severe, mild]", "targets.damage: invalid name 'Severe'"),
        ("targets.damage=[mild, mild]", "targets.damage: duplicate class 'mild'"),
        ("targets.text=[long, short]", "targets.text: 'text' is a reserved column name"),
        ("search.trials=true", "search: 'trials' cannot be true"),
        ("languages=en", "languages: should be a valid list or 'all', but is 'en'"),
        ("split.protocol=groupd", "split.protocol: .* Did you mean 'grouped'"),
        ("architectures.encoder.kind=encodr", "architectures.encoder: .* Did you mean 'encoder'"),
        ("architectures.encoder.epoch=1", "yaml: architectures.encoder: unknown key 'epoch'"),
        ("architectures.new={knd: tfidf}", "architectures.new: 'kind' is missing"),
        ("architectures.new={kind: words}", "architectures.new: 'class_weight' is missing"),
        ("models.nede.seed=1", "Did you mean 'need'"),
        ("models.need.target=needs", "unknown target 'needs'"),
        ("members=[bert]", "'bert' is not defined under `architectures`"),
        ("architectures.encoder.space.epoch=[1, 2]", "Did you mean 'epochs'"),
        ("architectures.encoder.space.learning_rate.low=0", "low > 0"),
        ("architectures.other={like: foto}", "Did you mean 'photo'"),
        ("models.need.vote.rule=or", "needs a two-class target"),
        ("architectures.encoder.space.epochs={low: 3, high: 1}", "low=3.0 and high=1.0"),
        ("architectures.other={like: other}", "'other' also has `like`"),
        ("models.triage={target: need}", "distilled.triage: models.triage has the same name"),
        ("targets.relevance=[not_disaster, disaster]", "must be one positive class, then"),
        ("languages=[en, eng]", "Did you mean 'en'"),
        ("models.need.relabel={not_humanitarain: null}", "Did you mean 'not_humanitarian'"),
        ("models.comparison={target: need}", "reports/comparison is reserved"),
        ("cascades.both={first: relevance, then: need, beside: flat}", "unknown model 'flat'"),
        ("distilled.triage.teachers.need=needs", "Did you mean 'need'"),
        ("distilled.triage.teachers.need=hazard", "must be a text model with target 'need'"),
        ("distilled.triage.teachers.relevance=null", "`relevance` is required"),
        ("distilled.triage.macro_f1=[priorty]", "Did you mean 'priority'"),
        ("targets.request=[not_request, request]", "targets.request must be one positive class"),
        ("distilled.triage.recal=0.9", "Did you mean 'recall'"),
        ("seed", "KEY=VALUE"),
        ("seed=[1", "not valid YAML"),
    ],
)
def test_invalid_assignment_error_names_the_cause(assignment, message):
    with pytest.raises(CrisisflowError, match=message):
        load_default_params(assignment)


@pytest.mark.parametrize(
    ("assignment", "expected_stages"),
    [("vote.rule=majority", {"vote"}), ("search.trials=1", {"tune"}), ("mask.mode=ner", {"mask"})],
)
def test_key_changes_only_the_stage_configs_that_use_it(assignment, expected_stages):
    before, after = (
        build_model_stage_configs(params, "need")
        for params in (load_default_params(), load_default_params(assignment))
    )
    assert {name for name in before if before[name] != after[name]} == expected_stages | {
        "register"
    }


@pytest.mark.parametrize(("post_count", "expected_epochs"), [(40_000, 1), (7000, 2), (300, 4)])
def test_small_training_set_gets_more_epochs(post_count, expected_epochs):
    encoder = load_default_params().models["need"].architectures["encoder"]
    assert encoder.extend_epochs(post_count).epochs == expected_epochs

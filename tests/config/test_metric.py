import pytest
from support import load_default_params

from crisisflow.config.metric import Metric
from crisisflow.config.stages import build_model_stage_configs
from crisisflow.errors import CrisisflowError


@pytest.mark.parametrize(
    "value", ["accuracy", "macro_f1", "recall:not_request", "average_precision:a:b", "recall:-1"]
)
@pytest.mark.parametrize("is_multi_label", [False, True])
def test_metric_round_trips_through_its_key(value, is_multi_label):
    assert str(Metric.from_key(Metric.parse(value).get_key(is_multi_label))) == value


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("metric=macro_f", "metric: unknown metric 'macro_f'. Did you mean 'macro_f1'"),
        ("metric=recall", "'recall' needs a class"),
        ("metric=accuracy:low", "unknown metric 'accuracy:low'"),
        ("models.priority.metric=recall:critcal", "priority.metric: .* Did you mean 'critical'"),
        ("models.aid.metric=average_precision:watr", "Did you mean 'water'"),
        ("metric=recall:critical", "'relevance' has no class 'critical'.* applies to every model"),
    ],
)
def test_invalid_metric_is_rejected_with_a_suggestion(assignment, message):
    with pytest.raises(CrisisflowError, match=message):
        load_default_params(assignment)


def test_models_that_share_an_encoder_search_with_the_same_metrics():
    params = load_default_params("models.priority.metric=recall:critical")
    need, aid, damage = (
        build_model_stage_configs(params, name)["tune"].metrics
        for name in ("need", "aid", "damage")
    )
    assert need == aid
    assert need["priority"] == "recall:critical"
    assert damage == {"damage": "accuracy"}


@pytest.mark.parametrize(
    ("assignments", "expected"),
    [
        ([], 0),
        (["architectures.tfidf.class_weight=0.75"], 0.5),
        (["architectures.tfidf.class_weight=1.0"], 1),
        (["architectures.tfidf.class_weight=1.0", "vote.balance=0"], 0),
        (["architectures.tfidf.class_weight=1.0", "vote.class_bias=false"], 0),
        (["architectures.photo.class_weight=1.0"], 0),  # not a member
    ],
)
def test_class_balance_follows_class_weight(assignments, expected):
    assert load_default_params(*assignments).models["priority"].class_balance == expected

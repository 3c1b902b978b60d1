"""Find the models that train their neural members together, with a head for each model."""

from typing import Any

from crisisflow.config.architectures import NeuralConfig, get_input_fields
from crisisflow.config.schema import ModelConfig, Params

# Each model of a group samples its own posts, and the shared layers train on their union.
_SAMPLING_KEYS = {"max_posts_per_event", "max_posts_per_source", "repeats"}
_SHARED_KEYS = {"seed", "sources", "events", "labels", "split", "mask", "normalise", "search"}


def find_task_group(params: Params, name: str) -> list[str]:
    """Return the multi-task models that are configured like the model `name`, including it.

    The result is empty if there is no other such model.
    """
    settings = _get_shared_settings(params.models[name])
    group = [
        other for other, model in params.models.items() if _get_shared_settings(model) == settings
    ]
    return group if settings and len(group) > 1 else []


def _get_shared_settings(model: ModelConfig) -> dict[str, Any] | None:
    """Return the settings that must be equal within a group, or None if `model` cannot join one."""
    members = model.member_configs
    networks = [member for member in members.values() if isinstance(member, NeuralConfig)]
    # Images and publishers' splits give each target different duplicate groups or test posts.
    has_common_test_set = (
        "photos" not in get_input_fields(members.values()) and model.split.protocol != "official"
    )
    if not (model.multi_task and networks and has_common_test_set):
        return None
    settings = model.model_dump(include=_SHARED_KEYS, exclude={"split": _SAMPLING_KEYS})
    return settings | {"networks": networks, "vote_share": model.vote.reserved_share}

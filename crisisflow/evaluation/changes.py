"""Find what changed between two versions of a model, in their settings and their data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from crisisflow.config.schema import BASELINE, Params
from crisisflow.evaluation.candidate import ChampionRecord

# The sections of `params.yaml` that affect every model, and that no model can override.
_GLOBAL_SECTIONS = {"validation", "clean", "copies"}


@dataclass(frozen=True)
class VersionInputs:
    """What a version was trained from.

    `trained_members` has each member's config as it was saved, after the search. `sources` has each
    source's DVC pointer, and its row counts.
    """

    settings: Mapping[str, Any]
    trained_members: Mapping[str, Any]
    sources: Mapping[str, Mapping[str, Any]]
    record: ChampionRecord


class Change(NamedTuple):
    """A value of the champion and of the challenger. It is None for one that lacks the key."""

    key: str
    old: Any
    new: Any


class PostCounts(NamedTuple):
    """The sizes of two sets of distinct posts, and of their differences."""

    old: int
    new: int
    added: int
    removed: int


@dataclass(frozen=True)
class Changes:
    """`trained_values` are the members' values that changed although their setting did not."""

    settings: list[Change]
    trained_values: list[Change]
    sources: list[Change]
    posts: dict[str, PostCounts]


def get_model_settings(params: Params, name: str) -> dict[str, Any]:
    """Return the settings that apply to the model `name`, after inheritance and overrides."""
    settings = params.model_dump(mode="json", include=_GLOBAL_SECTIONS)
    if name in params.distilled:
        shared_settings = params.model_dump(mode="json", include={"seed", "promotion"})
        return settings | shared_settings | params.distilled[name].model_dump(mode="json")
    model = params.models[name]
    unused_architectures = model.architectures.keys() - {*model.members, BASELINE}
    return (
        settings
        | model.model_dump(mode="json", exclude={"architectures": unused_architectures})
        | {
            "targets": {model.target: params.targets[model.target]},
            "multi_label": model.target in params.multi_label,
        }
    )


def compare_versions(old: VersionInputs, new: VersionInputs) -> Changes:
    settings = _compare_values(
        dict(_flatten_settings(old.settings)), dict(_flatten_settings(new.settings))
    )
    shared_members = old.trained_members.keys() & new.trained_members.keys()
    old_members, new_members = (
        {"architectures": {name: version.trained_members[name] for name in shared_members}}
        for version in (old, new)
    )
    trained_values = _compare_values(
        dict(_flatten_settings(old_members)), dict(_flatten_settings(new_members))
    )
    old_keys = old.record.get_keys_by_role()
    posts = {
        role: PostCounts(
            len(old_keys[role]), len(keys), len(keys - old_keys[role]), len(old_keys[role] - keys)
        )
        for role, keys in new.record.get_keys_by_role().items()
    }
    return Changes(
        settings=settings,
        trained_values=[change for change in trained_values if change not in settings],
        sources=_compare_values(old.sources, new.sources),
        posts=posts,
    )


def _compare_values(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Change]:
    changes = (Change(key, old.get(key), new.get(key)) for key in sorted({*old, *new}))
    return [change for change in changes if change.old != change.new]


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each dotted key, with its value as it is written in YAML."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten_settings(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _format_value(value)


def _format_value(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case list():
            return f"[{', '.join(map(_format_value, value))}]"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)

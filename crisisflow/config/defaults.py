"""Fill the keys that a `params.yaml` lacks with the values from the bundled template."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from crisisflow.config.distillation import DistillationConfig
from crisisflow.config.schema import Params, SharedConfig

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel holds copies of the template files that are in the root of a checkout.
_WHEEL_TEMPLATES = _PACKAGE_DIRECTORY / "templates"
TEMPLATE_DIRECTORY = _WHEEL_TEMPLATES if _WHEEL_TEMPLATES.exists() else _PACKAGE_DIRECTORY.parent
# These name the user's models, and DVC reads them from the file itself.
_KEYS_WITHOUT_DEFAULT = {"models", "teachers"}


def fill_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `config` with a default for each missing key. Comments are kept.

    Mappings whose keys the user chooses, such as `targets` or a search `space`, are not extended.
    """
    config = deepcopy(config)
    template = _load_template()
    _fill_section(config, Params, template)
    _fill_architectures(config["architectures"])
    distilled_models = config.setdefault("distilled", {})
    if isinstance(distilled_models, dict):
        for distilled in distilled_models.values():
            _fill_section(distilled, DistillationConfig, template["distilled"]["triage"])
    return config


def fill_model_defaults(model: Any) -> None:
    """Fill, in place, the keys that `model` still lacks, as in an architecture that it adds."""
    if isinstance(model, dict):
        _fill_section(model, SharedConfig, _load_template())
        _fill_architectures(model["architectures"])


def list_default_targets() -> list[str]:
    return list(_load_template()["targets"])


def get_default_classes(target: str) -> list[str]:
    """Return the template's classes of `target`, which are none if it is not a built-in target."""
    return list(_load_template()["targets"].get(target, ()))


def get_default_split(model_name: str = "") -> dict[str, Any]:
    """Return the template's `split`, with the overrides of the model `model_name` if it has one."""
    template = _load_template()
    return {**template["split"], **template["models"].get(model_name, {}).get("split", {})}


@cache
def _load_template() -> Any:
    return YAML().load(TEMPLATE_DIRECTORY / "params.yaml")


def _fill_section(section: Any, schema: type[BaseModel], template: CommentedMap) -> None:
    if not isinstance(section, dict):
        return  # validation reports it
    for key, field in schema.model_fields.items():
        if key in _KEYS_WITHOUT_DEFAULT or key not in template or not field.is_required():
            continue
        if key not in section:
            _copy_key(key, template, section)
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            _fill_section(section[key], field.annotation, template[key])


def _fill_architectures(architectures: Any) -> None:
    """Add the template's entries, and fill each entry from the template's entry of its `kind`."""
    if not isinstance(architectures, dict):
        return
    templates = _load_template()["architectures"]
    for name in templates:
        if name not in architectures:
            _copy_key(name, templates, architectures)
    for name, entry in architectures.items():
        if not isinstance(entry, dict) or "like" in entry:
            continue
        template = templates.get(str(entry.get("kind", name)), {})
        for key in template:
            if key not in entry and key != "space":
                _copy_key(key, template, entry)


def _copy_key(key: str, template: CommentedMap, section: dict[str, Any]) -> None:
    section[key] = deepcopy(template[key])
    comment = template.ca.items.get(key, [None] * 3)[2]
    # The token also holds the lines between this key and the next.
    end_of_line_comment = comment.value.partition("\n")[0] if comment else ""
    if end_of_line_comment and isinstance(section, CommentedMap) and not section.fa.flow_style():
        section.yaml_add_eol_comment(end_of_line_comment, key, column=0)

"""Format pydantic's validation errors in terms of the keys of `params.yaml`."""

import re
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from crisisflow.errors import format_suggestion

_TYPE_ERROR_PREFIX = "Input should be "


def format_validation_error(error: ValidationError, raw_config: Any) -> str:
    """Return `dotted.key: cause` for the first invalid key of `raw_config`."""
    details = error.errors()
    key = _get_dotted_key(details[0], raw_config)
    # A key with a union type has one error for each member of the union.
    key_details = [detail for detail in details if _get_dotted_key(detail, raw_config) == key]
    cause = _describe_cause(key_details)
    return f"{key}: {cause}" if key else cause


def _get_dotted_key(detail: ErrorDetails, raw_config: Any) -> str:
    """Join the error's location, without the type names that pydantic inserts among the keys."""
    keys = []
    section = raw_config
    for part in detail["loc"]:
        if isinstance(section, dict) and part in section:
            keys.append(str(part))
            section = section[part]
    return ".".join(keys)


def _describe_cause(details: list[ErrorDetails]) -> str:
    detail = details[0]
    value = detail["input"]
    message = detail["msg"]
    match detail["type"]:
        case "missing":
            return f"'{detail['loc'][-1]}' is missing"
        case "string_pattern_mismatch":
            return f"invalid name '{value}'. Start with a-z, then use a-z, 0-9, - and _"
        case "union_tag_not_found":
            return "'kind' is missing"
        case "union_tag_invalid":
            kind = detail["ctx"]["tag"]
            return f"unknown kind '{kind}'. {_suggest_choice(kind, message)}"
        case "literal_error" if len(details) == 1:
            return f"unknown value '{value}'. {_suggest_choice(value, message)}"
    if not message.startswith(_TYPE_ERROR_PREFIX):
        return message.removeprefix("Value error, ")
    expected_types = dict.fromkeys(
        detail["msg"].removeprefix(_TYPE_ERROR_PREFIX).partition(", unable")[0]
        for detail in details
    )
    return f"should be {' or '.join(expected_types)}, but is {value!r}"


def _suggest_choice(value: object, message: str) -> str:
    """Suggest one of the choices that pydantic quotes in `message`."""
    choices = re.findall("'([^']+)'", message.rpartition("tags:")[2])
    return format_suggestion(str(value), choices)

"""The names that a target's classes can have."""

from typing import Annotated

import regex
from pydantic import AfterValidator

# Letters of any script, with their combining marks and joiners. No name is a spreadsheet formula.
_CLASS_NAME = regex.compile(
    r"(?:-(?=\d+(?:\.\d+)?$))?[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d_.,:/+&%()'’?!-]*"
)


def validate_class_name(name: str) -> str:
    """Return `name`, or raise ValueError if it cannot be the name of a class."""
    if name != name.lower() or not _CLASS_NAME.fullmatch(name):
        raise ValueError(
            f"invalid name '{name}'. Start a class with a lower-case letter or a digit, "
            "then use those, - and _"
        )
    return name


ClassName = Annotated[str, AfterValidator(validate_class_name)]

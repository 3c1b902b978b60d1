"""Provide the three functions that the `pyfunc.py` of release 2468683 imports.

MLflow runs that file to load a version. If the process has already imported crisisflow, the file's
imports resolve against this package, not against the copy stored with the version. Importing this
module registers a stub for each old module, which imports the moved function on first access.
"""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType

_MOVED_FUNCTIONS = {
    "crisisflow.loading": {"load_folder": "crisisflow.inference.loading:load_predictor"},
    "crisisflow.photos.references": {
        "from_base64": "crisisflow.io.image_sources:decode_base64_image"
    },
    "crisisflow.tables.columns": {"as_text": "crisisflow.io.columns:to_text_series"},
}


def _import_moved_function(module_name: str, function_name: str) -> object:
    references = _MOVED_FUNCTIONS[module_name]
    if function_name not in references:
        raise AttributeError(f"module {module_name!r} has no attribute {function_name!r}")
    return resolve_name(references[function_name])


def _register_stub_modules() -> None:
    for module_name in _MOVED_FUNCTIONS:
        stub = ModuleType(module_name)
        vars(stub)["__getattr__"] = partial(_import_moved_function, module_name)
        sys.modules[module_name] = stub


_register_stub_modules()

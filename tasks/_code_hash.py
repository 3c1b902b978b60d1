"""Hash the code that a stage can run: the closure of its module's imports."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from crisisflow.files import hash_files, hash_values

_INSTALL_DIRECTORY = Path(__file__).parents[1]
_PACKAGES = ("crisisflow", "tasks")
_DOTTED_REFERENCE = re.compile(r"([\w.]+):\w+")  # the format of `pkgutil.resolve_name`


def hash_import_closure(module: str, root: Path = _INSTALL_DIRECTORY) -> str:
    """Hash `module` and its transitive first-party imports, ignoring comments and docstrings."""
    hashes: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in hashes and (path := _find_module(name, root)):
            hashes[name], imports = _analyze_module(path)
            pending += imports
    return hash_values(hashes)


def _find_module(name: str, root: Path) -> Path | None:
    package, _, submodule = name.partition(".")
    if package not in _PACKAGES or not submodule:
        return None
    path = root.joinpath(*name.split("."))
    return next(filter(Path.is_file, [path.with_suffix(".py"), path / "__init__.py"]), None)


@cache
def _analyze_module(path: Path) -> tuple[str, list[str]]:
    """Return the hash of the module with the data files that it names, and what it imports."""
    tree = _RuntimeCodeFilter().visit(ast.parse(path.read_bytes()))
    code = ast.unparse(tree)
    siblings = (file for file in path.parent.iterdir() if file.is_file() and file.suffix != ".py")
    data_files = [file for file in siblings if f"'{file.stem}" in code]
    return hash_values(code, hash_files(data_files, path.parent)), list(_iterate_imports(tree))


def _iterate_imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(str(module), names):
                yield module
                yield from (f"{module}.{alias.name}" for alias in names)
            case ast.Constant(str(text)) if reference := _DOTTED_REFERENCE.fullmatch(text):
                yield reference[1]


class _RuntimeCodeFilter(ast.NodeTransformer):
    """Removes docstrings and `if TYPE_CHECKING` blocks."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        is_typing_only = isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
        return None if is_typing_only else self.generic_visit(node)

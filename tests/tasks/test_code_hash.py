import pytest
from support import write_file

from tasks._code_hash import hash_import_closure

FILES = {
    "tasks/split.py": "def run():\n    from crisisflow.data import folds\n",
    "crisisflow/data/folds.py": 'TABLE = "crisisflow.linear:Model"\nopen("events.yaml")\n',
    "crisisflow/data/events.yaml": "flood: 1\n",
    "crisisflow/data/unread.yaml": "flood: 1\n",
    "crisisflow/linear.py": "class Model:\n    size = 1\n",
    "crisisflow/unused.py": "size = 1\n",
}


@pytest.mark.parametrize(
    ("path", "content", "changes_hash"),
    [
        ("crisisflow/linear.py", "class Model:\n    size = 2\n", True),
        ("crisisflow/data/events.yaml", "flood: 2\n", True),
        ("crisisflow/linear.py", 'class Model:\n  """Doc."""\n  size = (1)  # note\n', False),
        ("crisisflow/data/unread.yaml", "flood: 2\n", False),
        ("crisisflow/unused.py", "size = 2\n", False),
    ],
)
def test_stage_hash_follows_runtime_imports_only(path, content, changes_hash, tmp_path):
    hashes = set()
    for directory, files in {"before": FILES, "after": FILES | {path: content}}.items():
        for name, text in files.items():
            write_file(tmp_path / directory / name, text)
        hashes.add(hash_import_closure("tasks.split", tmp_path / directory))
    assert len(hashes) == 1 + changes_hash

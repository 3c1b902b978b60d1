"""The context that a stage runs in: its config, its declared paths and its skip reason."""

import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel
from ruamel.yaml import YAML

from crisisflow.files import get_file_state, list_files, read_json, write_json
from crisisflow.paths import PIPELINE_FILE, RAW_DIRECTORY, STAGE_CONFIG_DIRECTORY, ModelPaths

_DISTILLATION_STAGES = ("teach", "distil", "ship", "release")


@dataclass(frozen=True)
class Stage:
    """A stage of `dvc.yaml`. `model_name` is empty for a stage that all models share."""

    name: str
    model_name: str = ""

    @classmethod
    def parse(cls, address: str) -> Self:
        """Parse `STAGE` or `STAGE@MODEL`."""
        name, _, model_name = address.partition("@")
        return cls(name, model_name)

    def __str__(self) -> str:
        return f"{self.name}@{self.model_name}" if self.model_name else self.name

    @property
    def paths(self) -> ModelPaths:
        return ModelPaths(self.model_name)

    @property
    def config_file(self) -> Path:
        """The file in which the `configure` stage wrote this stage's config and code hash."""
        return STAGE_CONFIG_DIRECTORY / f"{self}.json"

    def load_config[ConfigT: BaseModel](self, config_class: type[ConfigT]) -> ConfigT:
        return config_class.model_validate(read_json(self.config_file)["settings"])

    def get_code_hash(self) -> str:
        return str(read_json(self.config_file)["code"])

    def get_skip_reason(self, root: Path = Path()) -> str | None:
        """Return the reason for which the model's first stage skipped it, if it did."""
        first_stage = "teach" if self.name in _DISTILLATION_STAGES else "split"
        if not self.model_name or self.name == first_stage:
            return None
        counts_path = root / self.paths.get_build_path(f"{first_stage}/counts.json")
        counts: dict[str, Any] = read_json(counts_path)
        return counts.get("skipped")

    def skip(self, reason: str) -> None:
        """Write `reason` to every output, because DVC requires all outputs and cannot skip."""
        for output in self._list_outputs():
            path = output if output.suffix else output / "skipped.json"
            write_json(path, {"skipped": reason})

    def clear_outputs(self) -> None:
        """Create the output directories, deleting whatever an orphaned stage left in them."""
        for output in self._list_outputs():
            if output.suffix:
                output.parent.mkdir(parents=True, exist_ok=True)
            else:
                shutil.rmtree(output, ignore_errors=True)
                output.mkdir(parents=True, exist_ok=True)

    def get_input_state(self) -> set[tuple[Path, tuple[int, int]]]:
        """Return the size and mtime of each raw data file that the stage depends on.

        Users can edit those files during a run. All other inputs are written by stages.
        """
        if RAW_DIRECTORY not in self._list_declared_paths("deps"):
            return set()
        return {(file, get_file_state(file)) for file in list_files(RAW_DIRECTORY)}

    def _list_outputs(self) -> list[Path]:
        return self._list_declared_paths("outs", "metrics", "plots")

    def _list_declared_paths(self, *sections: str) -> list[Path]:
        stage_entry = _load_pipeline(Path.cwd())["stages"][self.name]
        definition = stage_entry.get("do", stage_entry)
        entries = [entry for section in sections for entry in definition.get(section, ())]
        # An entry is a path, or a mapping from a path to its options.
        templates = (entry if isinstance(entry, str) else next(iter(entry)) for entry in entries)
        return [Path(template.replace("${key}", self.model_name)) for template in templates]


@cache
def _load_pipeline(root: Path) -> Any:
    return YAML(typ="safe").load(root / PIPELINE_FILE)

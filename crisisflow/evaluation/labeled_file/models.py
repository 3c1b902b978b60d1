"""Describe the models from their manifests, so that a bad file fails before any model loads."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from crisisflow.config.metric import ACCURACY, MACRO_F1
from crisisflow.data.labels import Targets
from crisisflow.errors import CrisisflowError
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.loading import ModelReference
from crisisflow.inference.manifest import is_distilled
from crisisflow.inference.triage_manifest import TriageManifest


@dataclass(frozen=True)
class EvaluatedModel:
    """The dictionaries are keyed by target. Only a multi-label target has `thresholds`."""

    name: str
    reference: ModelReference
    manifest: EnsembleManifest | TriageManifest
    classes: dict[str, list[str]]
    thresholds: dict[str, dict[str, float]]
    primary_metrics: dict[str, str]

    @classmethod
    def from_reference(cls, name: str, reference: ModelReference) -> Self:
        directory = reference.get_directory()
        if is_distilled(directory):
            triage = TriageManifest.load(directory)
            metrics = {
                target: MACRO_F1 if target in triage.class_weights else ACCURACY
                for target in triage.classes
            }
            return cls(name, reference, triage, triage.classes, triage.label_thresholds, metrics)
        manifest = EnsembleManifest.load(directory)
        target = manifest.target
        thresholds = {target: manifest.thresholds} if manifest.is_multi_label else {}
        classes = {target: manifest.classes}
        return cls(name, reference, manifest, classes, thresholds, {target: manifest.metric})


def describe_models(references: Mapping[str, ModelReference]) -> list[EvaluatedModel]:
    """Name each model by its version or, if two have the same, by its key in `references`."""
    labels = [reference.label for reference in references.values()]
    has_unique_labels = len(set(labels)) == len(labels)
    return [
        EvaluatedModel.from_reference(reference.label if has_unique_labels else key, reference)
        for key, reference in references.items()
    ]


def merge_targets(
    models: Iterable[EvaluatedModel], workspace_targets: Targets
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the classes that a file may use by target, and the multi-label targets.

    A model lacks a class that had no training posts. So the target of a registered model also
    accepts the classes in `workspace_targets`.
    """
    targets: dict[str, list[str]] = {}
    is_multi_label: dict[str, bool] = {}
    for model in models:
        for target, classes in model.classes.items():
            has_thresholds = target in model.thresholds
            if is_multi_label.setdefault(target, has_thresholds) != has_thresholds:
                raise CrisisflowError(
                    f"'{target}' is multi-label in only some of the models, so they cannot be "
                    "compared. Evaluate them one at a time"
                )
            configured = [] if model.reference.is_exported else workspace_targets.get(target, [])
            targets[target] = list(dict.fromkeys([*targets.get(target, []), *classes, *configured]))
    return targets, [target for target in targets if is_multi_label[target]]

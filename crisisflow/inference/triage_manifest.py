"""The `model.json` and the directory layout of a distilled model."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from crisisflow.config.preprocessing import Languages
from crisisflow.heads import Heads, create_heads
from crisisflow.inference.manifest import BaseManifest
from crisisflow.models.adapter import Adapter

# The targets that have a meaning beyond their own output columns.
RELEVANCE = "relevance"  # the positive class, then the negative one
REQUEST = "request"  # likewise
PRIORITY = "priority"  # the classes are in ascending order
NEED = "need"

NETWORK_DIRECTORY = "network"
NGRAMS_DIRECTORY = "terms"
ENSEMBLES_DIRECTORY = "ensembles"
# In `NETWORK_DIRECTORY`. It has a masker, n-grams and a network, in the layout of a model.
MULTILINGUAL_DIRECTORY = "multilingual"
# Weight matrices in `NGRAMS_DIRECTORY`, with one row per n-gram.
GATE_FILE = "gate.safetensors"
HEADS_FILE = "heads.safetensors"
# The targets that the gate predicts, and the name of each one's tensor in `GATE_FILE`.
GATE_TENSORS = {RELEVANCE: "table", REQUEST: "request"}
Precision = Literal["int8", "float32"]


class MultilingualRules(BaseModel):
    """The decision rules of the multilingual student, which replace those of `TriageManifest`."""

    # The relevance threshold of each supported language. A post in another one always passes.
    thresholds: dict[str, float] = Field(default_factory=dict)
    request_threshold: float | None = None
    label_thresholds: dict[str, dict[str, float]] = Field(default_factory=dict)
    class_weights: dict[str, list[float]] = Field(default_factory=dict)


class TriageManifest(BaseManifest):
    """A post is admitted if it reaches either gate value, and passes at either threshold."""

    kind: Literal["triage"] = "triage"
    classes: dict[str, list[str]]  # keyed by target; relevance comes first
    threshold: float = 0  # the minimum relevance probability that passes
    request_threshold: float | None = None  # the minimum request probability that passes
    gate: float | None = None  # the gate's minimum relevance probability; None admits every post
    request_gate: float | None = None  # the gate's minimum request probability
    precision: Precision = "int8"
    ensembles: list[str] = Field(default_factory=list)  # targets that use a fallback ensemble
    adapters: dict[str, Adapter] = Field(default_factory=dict)  # keyed by target
    # The threshold of each label, in class order. The keys are the multi-label targets.
    label_thresholds: dict[str, dict[str, float]] = Field(default_factory=dict)
    # By target, the factors that multiply its probabilities before the argmax.
    class_weights: dict[str, list[float]] = Field(default_factory=dict)
    multilingual: MultilingualRules | None = None  # None if there is no multilingual student

    @property
    def supported_languages(self) -> Languages:
        """The languages of either student. `languages` has only those of the first."""
        if self.languages == "all" or not self.multilingual:
            return self.languages
        return [*self.languages, *self.multilingual.thresholds]

    def build_multilingual_manifest(self) -> Self:
        """Return the manifest of the multilingual student, which has no gate and no fallback."""
        assert self.multilingual
        rules = self.multilingual.model_dump()
        threshold = min(rules.pop("thresholds").values(), default=self.threshold)
        rules |= {"threshold": threshold, "gate": None, "request_gate": None, "ensembles": []}
        return self.model_copy(update=rules)

    @property
    def heads_by_target(self) -> dict[str, Heads]:
        return {
            target: create_heads(classes, target in self.label_thresholds)
            for target, classes in self.classes.items()
        }

"""The input of `register_model`. Importing this module imports neither MLflow nor pandas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crisisflow.config.schema import PromotionConfig
    from crisisflow.evaluation.candidate import Candidate
    from crisisflow.evaluation.must_catch import MustCatchPosts
    from crisisflow.evaluation.report import Provenance
    from crisisflow.registry.fingerprint import Fingerprint


@dataclass(frozen=True)
class ChildRun:
    """A trial or a fold, which is logged as a nested MLflow run."""

    name: str
    params: Mapping[str, Any]
    epoch_metrics: list[dict[str, float]]
    tags: dict[str, str]


@dataclass(frozen=True)
class StageUsage:
    """The resources that a stage used. `samples` pairs a Unix time with values by metric name."""

    name: str
    start_time: float
    seconds: float
    samples: Sequence[tuple[float, dict[str, float]]]


@dataclass(frozen=True, kw_only=True)
class RegistrationRequest:
    """A trained model with everything that is needed to log, register and evaluate it.

    `artifacts` are logged with the run. The report, the model card and the promotion decision are
    written to `report_directory`. `usage` has the model's stages that ran since it was last logged.
    """

    candidate: Candidate
    fingerprint: Fingerprint
    provenance: Provenance
    promotion_config: PromotionConfig
    must_catch_posts: MustCatchPosts
    artifacts: Sequence[Path]
    child_runs: Sequence[ChildRun]
    usage: Sequence[StageUsage]
    report_directory: Path

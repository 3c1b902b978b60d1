"""The results of a version's promotion checks. The field names are the keys of `verdict.json`."""

from typing import Literal

from pydantic import BaseModel

REPORT_FILE = "report.html"
CARD_FILE = "model_card.md"
DECISION_FILE = "verdict.json"
REVIEW_FILES = (REPORT_FILE, CARD_FILE, DECISION_FILE)
# `is_only_unimproved` finds the check by this name in stored decisions, so it must not change.
IMPROVEMENT_CHECK = "Is better, by a paired bootstrap"
ACCURACY = "accuracy"
type Outcome = Literal["promoted", "waiting", "held back"]


class Check(BaseModel):
    """`passed` is None if the check does not apply. Only a `binding` check blocks promotion."""

    name: str
    passed: bool | None
    detail: str
    binding: bool = True


class Gain(BaseModel):
    """The `metric` of the challenger (`ours`) and a reference (`theirs`) on the same posts.

    `on` names the subset, and `posts` is its size. `low` and `high` bound the paired 95%
    confidence interval of the difference. One error changes a metric other than accuracy by at
    most about 1 / `support`.
    """

    target: str
    on: str
    posts: int
    ours: float
    theirs: float
    low: float
    high: float
    metric: str = ACCURACY
    support: int | None = None

    @property
    def difference(self) -> float:
        return round(self.ours - self.theirs, 4)

    def __str__(self) -> str:
        prefix = "" if self.metric == ACCURACY else f"{self.metric} "
        return (
            f"{prefix}{self.ours:.3f} against {self.theirs:.3f} on {self.posts:,} {self.on} "
            f"({self.difference:+.3f}; 95% CI {self.low:+.3f} to {self.high:+.3f})"
        )


class PromotionDecision(BaseModel):
    model: str
    version: str
    champion: str | None  # at the time of the decision
    manual: bool
    checks: list[Check]
    overall: list[Gain] = []
    by_class: list[Gain] = []
    by_source: list[Gain] = []
    by_new_event: list[Gain] = []

    @property
    def outcome(self) -> Outcome:
        if self._get_blocking_check_names():
            return "held back"
        return "waiting" if self.manual else "promoted"

    @property
    def is_only_unimproved(self) -> bool:
        """Whether the version was held back only because its gain is not significant."""
        return self._get_blocking_check_names() == {IMPROVEMENT_CHECK}

    @property
    def headline(self) -> str:
        match self.outcome:
            case "waiting":
                result = f"passed, and waits for `crisisflow promote {self.model}`"
            case "promoted" if self.champion:
                result = f"replaced version {self.champion} as champion"
            case "promoted":
                result = "is the first champion"
            case "held back" if self.champion:
                result = f"did not replace version {self.champion}"
            case "held back":
                result = "did not become champion"
        return f"version {self.version} {result}"

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]

    def format_lines(self) -> list[str]:
        failures = [f"- {check.name}: no, {check.detail}" for check in self.failed_checks]
        return [self.headline, *failures]

    def _get_blocking_check_names(self) -> set[str]:
        return {check.name for check in self.failed_checks if check.binding}

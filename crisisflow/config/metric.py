"""A model's primary metric: its name in `params.yaml`, and its key in `metrics.json`."""

from typing import NamedTuple, Self

from crisisflow.errors import format_suggestion

ACCURACY = "accuracy"
MACRO_F1 = "macro_f1"
RECALL = "recall"
AVERAGE_PRECISION = "average_precision"
CLASS_METRICS = (RECALL, AVERAGE_PRECISION)
_CHOICES = (ACCURACY, MACRO_F1, *(f"{name}:CLASS" for name in CLASS_METRICS))


class Metric(NamedTuple):
    """A parsed value of the key `metric`. `label` is the class of one of `CLASS_METRICS`."""

    name: str = ACCURACY
    label: str | None = None

    @classmethod
    def parse(cls, value: str) -> Self:
        """Parse a value such as `recall:critical`. Raise `ValueError` if it names no metric."""
        name, _, label = value.partition(":")
        if name in CLASS_METRICS and label:
            return cls(name, label)
        if name in CLASS_METRICS:
            raise ValueError(f"'{name}' needs a class, as in {name}:CLASS")
        if value in (ACCURACY, MACRO_F1):
            return cls(value)
        raise ValueError(f"unknown metric '{value}'. {format_suggestion(value, _CHOICES)}")

    @classmethod
    def from_key(cls, key: str) -> Self:
        """Invert `get_key`."""
        for name in CLASS_METRICS:
            if key.startswith(f"{name}_"):
                return cls(name, key.removeprefix(f"{name}_"))
        return cls(MACRO_F1 if key == "f1_macro" else ACCURACY)

    def __str__(self) -> str:
        """Invert `parse`."""
        return f"{self.name}:{self.label}" if self.label else self.name

    def get_key(self, is_multi_label: bool) -> str:
        """Return the metric's key in `metrics.json`.

        For a multi-label target, micro F1 replaces accuracy, which would favor predicting no label.
        """
        if self.label:
            return f"{self.name}_{self.label}"
        if self.name == MACRO_F1:
            return "f1_macro"
        return "f1_micro" if is_multi_label else ACCURACY

"""Count a feed's labels by hour, and bin them into charts that share one time axis."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from crisisflow.types import Array

# Post counts keyed by label and hour since the Unix epoch. The hour is None for an undated post.
type HourlyCounts = Counter[tuple[str, int | None]]

_SECONDS_PER_HOUR = 3600
_BIN_NAMES_BY_HOURS = {
    1: "hour", 3: "3 hours", 6: "6 hours", 12: "12 hours", 24: "day",
    168: "week", 720: "30 days", 8760: "year",
}  # fmt: skip
_MAX_BIN_COUNT = 60
_OUTLIER_FRACTION = 0.01  # at each end of the time range
_MAX_SERIES_COUNT = 30


class LabelSeries(NamedTuple):
    label: str
    post_count: int  # includes undated posts
    bin_counts: list[int]


class Timeline(NamedTuple):
    charts: dict[str, list[LabelSeries]]
    bin_edges: list[float]  # seconds since the Unix epoch; empty if no post has a date
    bin_name: str


class TimelineCounts:
    def __init__(self) -> None:
        self._counts_by_chart: dict[str, HourlyCounts] = defaultdict(Counter)

    def add_labels(self, chart_name: str, labels: Iterable[str], time: float | None) -> None:
        hour = None if time is None else int(time // _SECONDS_PER_HOUR)
        for label in labels:
            self._counts_by_chart[chart_name][label, hour] += 1

    def build_timeline(self, labels_by_chart: Mapping[str, Sequence[str]]) -> Timeline:
        """Return the charts that have a count, in the order of `labels_by_chart`."""
        bin_edges, bin_name = _compute_bin_edges(sum(self._counts_by_chart.values(), Counter()))
        charts = {
            name: _build_chart(self._counts_by_chart[name], labels, bin_edges)
            for name, labels in labels_by_chart.items()
            if name in self._counts_by_chart
        }
        return Timeline(charts, (bin_edges * _SECONDS_PER_HOUR).tolist(), bin_name)


def _build_chart(
    counts: HourlyCounts, classes: Sequence[str], bin_edges: Array
) -> list[LabelSeries]:
    """Return a histogram for each label. A post outside `bin_edges` counts in the nearest bin."""
    totals = Counter[str]()
    for (label, _), count in counts.items():
        totals[label] += count
    labels = dict.fromkeys([*classes, *dict(totals.most_common(_MAX_SERIES_COUNT))])
    histograms = {label: np.zeros(max(0, len(bin_edges) - 1), int) for label in labels}
    for (label, hour), count in counts.items():
        if hour is not None and label in histograms:
            histograms[label][np.searchsorted(bin_edges[1:-1], hour, "right")] += count
    return [
        LabelSeries(label, totals[label], histograms[label].tolist())
        for label in labels
        if totals[label]
    ]


def _compute_bin_edges(counts: HourlyCounts) -> tuple[Array, str]:
    """Return the bin edges in hours, and the name of the bin width.

    Outlier dates are excluded from the range, or they would compress the event into one bin.
    """
    dated_counts = [(hour, count) for (_, hour), count in counts.items() if hour is not None]
    if not dated_counts:
        return np.zeros(0, int), ""
    hours, weights = np.transpose(dated_counts)
    quantiles = [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION]
    first_hour, last_hour = np.quantile(hours, quantiles, weights=weights, method="inverted_cdf")
    duration = last_hour - first_hour
    bin_width = min(
        (width for width in _BIN_NAMES_BY_HOURS if duration / width < _MAX_BIN_COUNT),
        default=max(_BIN_NAMES_BY_HOURS),
    )
    start_hour = first_hour - first_hour % min(bin_width, 24)
    bin_edges = np.arange(start_hour, last_hour + bin_width + 1, bin_width)
    return bin_edges, _BIN_NAMES_BY_HOURS[bin_width]

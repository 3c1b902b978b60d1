"""Compute `urgency`, the order in which a person should read a feed, from a post's probabilities.

The weights are fixed, because they state a policy that no corpus has labels for: a request for
help comes before a report of the same priority.
"""

from collections.abc import Collection, Mapping

import numpy as np

from crisisflow.inference.triage_manifest import NEED, PRIORITY, REQUEST
from crisisflow.types import Array

# The urgency of a certainly relevant post, at severity 0 and at severity 1.
_REPORT_URGENCY = (0.03, 0.75)
_REQUEST_URGENCY = (0.6, 1.0)
# Stands in for a missing `priority` head. Any other class has severity 0.
_SEVERITY_BY_NEED = {
    "affected_individuals": 0.6,
    "caution_and_advice": 0.4,
    "infrastructure_damage": 0.4,
    "other_useful_information": 0.15,
    "donations_and_volunteering": 0.1,
}


def list_urgency_targets(targets: Collection[str]) -> list[str]:
    """Return those of `targets` that `compute_urgency` reads. With none, there is no urgency."""
    if PRIORITY in targets:
        return [target for target in (PRIORITY, REQUEST) if target in targets]
    if REQUEST in targets:
        return [target for target in (NEED, REQUEST) if target in targets]
    return []


def compute_urgency(
    relevance: Array, probabilities: Mapping[str, Array], classes: Mapping[str, list[str]]
) -> Array:
    """Return a value from 0 to 1 for each post, given its probability of `relevance`.

    `probabilities` has an array of shape (posts, classes) for each of `list_urgency_targets`.
    A row of zeros, as for a post that the gate rejected, is no request and has severity 0.
    """
    severity = np.zeros_like(relevance)
    if PRIORITY in probabilities:
        severity = probabilities[PRIORITY] @ _compute_priority_severities(len(classes[PRIORITY]))
    elif NEED in probabilities:
        severity = probabilities[NEED] @ [_SEVERITY_BY_NEED.get(name, 0) for name in classes[NEED]]
    report_urgency = relevance * np.interp(severity, (0, 1), _REPORT_URGENCY)
    if REQUEST not in probabilities:
        return np.asarray(report_urgency)
    # A request often names no hazard, so doubt about its relevance lowers it less.
    request_urgency = np.sqrt(relevance) * np.interp(severity, (0, 1), _REQUEST_URGENCY)
    # Squaring the odds keeps the many posts that merely resemble a request in priority order.
    request = probabilities[REQUEST][:, 0]
    request_weight = request**2 / (request**2 + (1 - request) ** 2)
    return np.asarray(report_urgency + request_weight * (request_urgency - report_urgency))


def _compute_priority_severities(class_count: int) -> Array:
    """Map classes in ascending order to 0..1, with the largest step in the middle of the scale."""
    positions = np.linspace(0, 1, class_count)
    return np.asarray(3 * positions**2 - 2 * positions**3)

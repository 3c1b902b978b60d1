import copy

from prefect.utilities.collections import visit_collection

from flows.arguments import ProcessLocal, UntraversedArgument


def test_prefect_does_not_visit_items_of_untraversed_argument():
    visited = []
    visit_collection([["plain"], UntraversedArgument(["wrapped"])], visited.append)
    assert "plain" in visited
    assert "wrapped" not in visited


def test_only_process_local_omits_value_from_serialized_state():
    assert copy.deepcopy(UntraversedArgument([1])).value == [1]
    assert not hasattr(copy.deepcopy(ProcessLocal([1])), "value")

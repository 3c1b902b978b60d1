import pandas as pd
import pytest

from crisisflow import CrisisflowError
from crisisflow.training.distillation.teachers import Teacher
from crisisflow.training.post_keys import join_post_columns

# The id repeats across sources, within a source, and across the images of one post.
POSTS = pd.DataFrame(
    [
        ("kaggle", "1", 10, "a", "public post"),
        ("team", "1", 10, "a", "same id in another source"),
        ("team", "1", 11, "a", "same id in another file"),
        ("crisismmd", "2", 12, "a", "first image"),
        ("crisismmd", "2", 12, "b", "second image"),
        ("team", None, 13, "b", "no id"),
    ],
    columns=["source", "id", "group", "label", "text"],
)


@pytest.mark.parametrize("seed", range(5))
def test_join_is_independent_of_row_order(seed):
    expected = POSTS.sample(frac=1, random_state=seed)
    joined = join_post_columns(expected.drop(columns="text"), POSTS, ["text"])
    pd.testing.assert_frame_equal(joined, expected)


def test_join_matches_equal_keys_in_order_of_occurrence():
    posts = POSTS.assign(label="a")
    joined = join_post_columns(posts.drop(columns="text"), posts, ["text"])
    pd.testing.assert_frame_equal(joined, posts)


def test_join_rejects_prediction_without_post():
    with pytest.raises(CrisisflowError, match="1 of 6 predictions match no post"):
        join_post_columns(POSTS.drop(columns="text"), POSTS[1:], ["text"])


@pytest.mark.parametrize("indices", [[4, 0, 2], []])
def test_teacher_test_set_skips_posts_without_prediction(indices):
    predictions = POSTS.iloc[indices].drop(columns="text")
    predictions = predictions.assign(part="seen", predicted="a", predicted_score=0.9)

    test_set = Teacher(None, POSTS.assign(role="test"), predictions).get_test_set()

    assert list(test_set["text"]) == list(POSTS["text"].iloc[indices])

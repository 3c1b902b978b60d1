import numpy as np
import pandas as pd

from crisisflow.training.out_of_fold import OutOfFoldScores


def test_save_round_trips_non_contiguous_scores(tmp_path):
    posts = pd.DataFrame({"id": range(5)})
    scores = np.random.default_rng(0).random((3, 5, 2, 4)).swapaxes(1, 2)

    OutOfFoldScores(posts, scores, scores[:, :1]).save(tmp_path / "scores")

    loaded = OutOfFoldScores.load(posts, tmp_path / "scores")
    np.testing.assert_array_equal(loaded.members, scores)
    np.testing.assert_array_equal(loaded.baseline, scores[:, :1])

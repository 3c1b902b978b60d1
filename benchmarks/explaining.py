"""Compare the score drop from deleting the top words of `--explain` with that from random words.

Run it in a trained workspace: python benchmarks/explaining.py MODEL [TEST_SET_MODEL]

The posts are from the test set of TEST_SET_MODEL, which defaults to MODEL.
"""

import sys
import time
from random import Random

import pandas as pd

from crisisflow.inference.inputs import InputRow
from crisisflow.inference.loading import load_predictor
from crisisflow.inference.occlusion import list_unique_words, remove_words
from crisisflow.models.multi_label import encode_label_sets
from crisisflow.paths import ModelPaths

POST_COUNT = 300
DELETED_WORD_COUNT = 3


def sample_words(text: str, count: int, rng: Random) -> list[str]:
    """Sample up to `count` words, excluding mentions and links, which cleaning removes."""
    words = [word for word in list_unique_words(text) if not word.startswith(("@", "http"))]
    return rng.sample(words, min(len(words), count))


def main(model_name: str, test_set_model: str) -> None:
    predictor = load_predictor(ModelPaths(model_name).model_directory)
    test_posts = pd.read_parquet(ModelPaths(test_set_model).get_build_path("mask/test.parquet"))
    test_posts = test_posts[test_posts["unseen"]].drop_duplicates("group")
    test_posts = test_posts.sample(POST_COUNT, random_state=0)
    start_time = time.monotonic()
    predictions = predictor.predict(test_posts[["text"]], explain=True)
    print(f"{model_name}: {POST_COUNT / (time.monotonic() - start_time):.0f} posts/s")

    rng = Random(0)
    for target in predictor.targets:
        posts = predictions[predictions[target] != ""].dropna(subset=f"{target}_words")
        if posts.empty:
            continue
        top_words = [cell.split(", ")[:DELETED_WORD_COUNT] for cell in posts[f"{target}_words"]]
        random_words = [
            sample_words(text, len(words), rng)
            for text, words in zip(posts["text"], top_words, strict=True)
        ]
        deletions = {"none": [[]] * len(posts), "top": top_words, "random": random_words}
        class_mask = encode_label_sets(posts[target], predictor.classes[target])
        scores = {}
        for method, deleted_words in deletions.items():
            texts = map(remove_words, posts["text"], deleted_words, strict=True)
            probabilities = predictor.predict_row_proba(list(map(InputRow.from_text, texts)))[
                target
            ]
            scores[method] = probabilities.prod(axis=1, where=class_mask)
        means = pd.DataFrame(scores).dropna().mean().round(3).to_dict()
        print(f"  {target}, {len(posts)} posts, mean score by deleted words: {means}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[-1])
